"""`demur calibrate`: new thresholds on the old weights, as a new version."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from demur.arrays import Array
from demur.bundle.layout import versions
from demur.bundle.reader import find_bundle, read_bundle
from demur.errors import InputError
from demur.inputs.files.chunks import ReadOptions
from demur.inputs.files.reading import AS_IT_IS, read_data_for
from demur.inputs.table import Table
from demur.predictor import Predictor
from demur.schema.manifest import Manifest
from demur_training import findings, summary
from demur_training.calibration import calibrated
from demur_training.drift_reference import drift_reference
from demur_training.overlap import overlaps
from demur_training.quality import evaluate, labelled_rows, summarise
from demur_training.service_status import get_service_status
from demur_training.tables.columns import with_rarities_of
from demur_training.workflows.publishing import amended, knowing_categories, publish

_FEWEST_CALIBRATION_ROWS = 20
_MOST_CALIBRATION_ROWS = 50_000


def recalibrate(path: Path, data: Path, options: ReadOptions = AS_IT_IS) -> Path:
    """Return the folder of the new version. Without a target column, only the gate is renewed."""
    folder = find_bundle(path).resolve()
    siblings = versions(folder.parent)
    if folder not in siblings:
        raise InputError(f"Move {folder} to models/NAME/1, so that it can have a next version.")
    if folder != siblings[0]:
        summary.say(
            f"The new version has version {folder.name}'s weights, and not those of the newest, "
            f"{siblings[0].name}."
        )
    bundle = read_bundle(folder)
    old, predictor = bundle.manifest, Predictor(bundle, device="cpu")
    table, truth = _calibration_rows(old, read_data_for(old, data, options))
    measured = predictor.measure_table(table)
    if overlaps(old.training.fingerprint, measured.cells):
        raise InputError(
            f"{table.source} holds rows that this model was trained on, which would set thresholds "
            "that fresh rows cannot meet. Calibrate on rows that it has not seen."
        )
    flagged = predictor.decider.decide(*measured, old.policy).is_ood.mean()

    schema = old.inputs
    if schema.kind == "table":
        schema = with_rarities_of(schema, table)
    fresh = {"inputs": schema, "drift": drift_reference(schema, measured.cells)}
    manifest = calibrated(old.model_copy(update=fresh), *measured, truth)
    bundle = knowing_categories(replace(bundle, manifest=manifest), table)
    if truth is None:
        written = publish(folder.parent, bundle, None)
        summary.say("The file has no target, so only the OOD gate is new; sets and intervals stay.")
        summary.print_lines(findings.limits(manifest))
    else:
        renewed = Predictor(bundle, device="cpu")
        # A table's new categories have changed how it is encoded.
        evaluation = evaluate(renewed, table, measured=None if schema.kind == "table" else measured)
        quality = summarise(evaluation, "calibration")
        written = publish(folder.parent, amended(bundle, quality=quality), evaluation)
        before = summarise(evaluate(predictor, table, measured=measured), "evaluation")
        summary.print_quality(evaluation, quality, (folder.name, before))
    summary.say(
        f"Version {folder.name} flagged {flagged:.1%} of these {len(table):,} rows. "
        f"They now count as normal.\nWrote {written}"
    )
    if status := get_service_status(written):
        summary.say(status.reason)
    return written


def _calibration_rows(manifest: Manifest, table: Table) -> tuple[Table, Array | None]:
    """Return the rows to calibrate on, and their targets if the table has that column."""
    truth = None
    if len(table) > _MOST_CALIBRATION_ROWS:
        chosen = np.random.default_rng(0).permutation(len(table))[:_MOST_CALIBRATION_ROWS]
        table = table.take(np.sort(chosen))
    columns = {name.casefold() for name in table.columns}
    if any(name.casefold() in columns for name in manifest.head.target_names):
        known, _, truth = labelled_rows(manifest, table)
        table = table.take(known)
    if len(table) < _FEWEST_CALIBRATION_ROWS:
        raise InputError(
            f"{table.source} has {len(table)} usable rows, and calibration takes at least "
            f"{_FEWEST_CALIBRATION_ROWS}. If its rows have no labels, remove the target column."
        )
    return table, truth
