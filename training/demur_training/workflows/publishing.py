"""Name a model's folder, finish a bundle and write it there."""

import os
import re
from dataclasses import replace
from pathlib import Path

from demur.bundle.layout import NAME_PATTERN
from demur.bundle.reader import Bundle
from demur.bundle.writer import write_bundle
from demur.errors import InputError, show
from demur.inputs.table import Table
from demur_training.quality import Evaluation
from demur_training.report.page import render_report
from demur_training.tables.columns import with_every_category


def model_name(name: str | None, data: Path) -> str:
    if name is None:
        stem = Path(Path(os.path.normpath(data.absolute())).name.removesuffix(".gz")).stem
        return re.sub(r"[^A-Za-z0-9_.-]+", "_", stem).strip("_.-")[:64] or "model"
    return _checked_name(name)


def model_folder(folder: Path) -> Path:
    """Return `folder` if a model can be written there. Fail now, not after the training."""
    _checked_name(folder.name)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"{existing} is not a folder that can be written to. Choose another --out."
        )
    return folder


def publish(folder: Path, bundle: Bundle, evaluation: Evaluation | None) -> Path:
    report = render_report(folder.name, bundle.manifest, bundle.manifest.quality, evaluation)
    return write_bundle(folder, bundle, report)


def knowing_categories(bundle: Bundle, table: Table) -> Bundle:
    schema = bundle.manifest.inputs
    if schema.kind != "table":
        return bundle
    return amended(bundle, inputs=with_every_category(schema, table))


def amended(bundle: Bundle, **fields: object) -> Bundle:
    return replace(bundle, manifest=bundle.manifest.model_copy(update=fields))


def _checked_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"The model's name, {show(name)}, must be up to 64 letters, digits, dots, dashes and "
            "underscores, and start with a letter or a digit."
        )
    return name
