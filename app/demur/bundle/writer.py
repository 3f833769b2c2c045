"""Publish a bundle as a model's next version, whole or not at all."""

import errno
import os
import shutil
import uuid
from pathlib import Path

import orjson

from demur.bundle.layout import GRAPH, MANIFEST, REPORT, TOKENIZER, versions
from demur.bundle.reader import Bundle, digest, manifest_digest
from demur.errors import BundleError
from demur.schema.manifest import FORMAT_VERSION


def write_bundle(model_folder: Path, bundle: Bundle, report: str) -> Path:
    """Write to a hidden folder, rename it to the next free version, and return that."""
    files = {GRAPH: bundle.graph, REPORT: report.encode()}
    if bundle.tokenizer:
        files[TOKENIZER] = bundle.tokenizer
    fields = bundle.manifest.model_dump(mode="json") | {"format_version": FORMAT_VERSION}
    fields["files"] = {name: digest(content) for name, content in files.items()}
    fields["checksum"] = manifest_digest(fields)
    files[MANIFEST] = orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)

    # Not mkdtemp: its mode 0700 would lock out a service that runs as another user.
    staging = model_folder / f".writing-{uuid.uuid4().hex}"
    try:
        staging.mkdir(parents=True)
        for name, content in files.items():
            with (staging / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        return _rename_to_next_version(staging)
    except OSError as error:
        raise BundleError(f"Cannot write a bundle in {model_folder}: {error.strerror}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _rename_to_next_version(staging: Path) -> Path:
    while True:
        existing = versions(staging.parent)
        try:
            return staging.rename(
                staging.with_name(str(int(existing[0].name) + 1 if existing else 1))
            )
        except OSError as error:
            # Another run took that number first.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
