"""Open a bundle and check that it is whole."""

import hashlib
import stat
from dataclasses import dataclass
from pathlib import Path

import orjson
from pydantic import ValidationError

from demur.bundle.layout import GRAPH, MANIFEST, TOKENIZER, versions
from demur.errors import BundleError
from demur.schema.manifest import FORMAT_VERSION, Manifest

_REMEDY = "Copy the whole bundle again, or train it afresh."


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes
    tokenizer: bytes = b""
    """Only a text model has one."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest_digest(fields: dict[str, object]) -> str:
    """Hash a manifest's values, so that a changed threshold shows and a changed layout does not."""
    return digest(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS))


def find_bundle(path: Path) -> Path:
    """Return `path` if it is one version, or the newest version of the model there."""
    if (path / MANIFEST).exists() or (path / GRAPH).exists():
        return path
    if found := versions(path):
        return found[0]
    raise BundleError(
        f"There is no bundle at {path}. Name a model's folder, such as models/NAME, or one of its "
        "versions. `demur train` writes them."
    )


def read_manifest(folder: Path) -> Manifest:
    return _parse(_read(folder / MANIFEST), folder / MANIFEST)


def read_bundle(folder: Path) -> Bundle:
    manifest = read_manifest(folder)
    graph = _verified(folder / GRAPH, manifest)
    is_text = manifest.inputs.kind == "text"
    return Bundle(manifest, graph, _verified(folder / TOKENIZER, manifest) if is_text else b"")


def _read(path: Path) -> bytes:
    try:
        # Opening a named pipe would block for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise BundleError(f"{path} is not a regular file. {_REMEDY}")
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"Cannot read {path}: {error.strerror}. {_REMEDY}") from error


def _verified(path: Path, manifest: Manifest) -> bytes:
    content = _read(path)
    if (found := digest(content)) != (expected := manifest.files.get(path.name, "none")):
        raise BundleError(
            f"{path} does not match its manifest: SHA-256 is {found[:12]}, "
            f"expected {expected[:12]}. {_REMEDY}"
        )
    return content


def _parse(content: bytes, path: Path) -> Manifest:
    try:
        fields = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise BundleError(f"{path} is not valid JSON: {error}. {_REMEDY}") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        raise BundleError(f"{path} is not a demur manifest: it has no format_version. {_REMEDY}")
    if fields["format_version"] > FORMAT_VERSION:
        raise BundleError(
            f"{path} has format version {fields['format_version']}, and this demur reads up to "
            f"{FORMAT_VERSION}. Upgrade demur."
        )
    if fields.pop("checksum", None) != manifest_digest(fields):
        raise BundleError(f"{path} was changed or damaged after it was written. {_REMEDY}")
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise BundleError(f"{path} is invalid at {place}: {problem['msg']}. {_REMEDY}") from None
