"""Read a folder of images, or an `.npz`, as a table with a column of images and one of targets."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from demur.arrays import Array
from demur.errors import InputError, show
from demur.inputs.table import Table

_NOT_IMAGES = {".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".xmp", ".db", ".ini", ".yaml"}
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def read_image_folder(folder: Path, column: str, target: str) -> Table:
    """Each folder inside is a class. Images outside those have no label."""
    try:
        paths = sorted(_files(folder))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not paths:
        raise InputError(f"{folder} holds no images. Put them in a folder for each class.")
    places = [path.relative_to(folder).parts for path in paths]
    labels = [unicodedata.normalize("NFC", place[0]) if place[1:] else "" for place in places]
    if (names := {label.lower() for label in labels} - {""}) and names <= _SPLIT_NAMES:
        raise InputError(
            f"{folder} holds {show(sorted(names))}, which are splits and not classes. "
            f"Name one of them, such as {folder / max(labels)}."
        )
    columns = {column: objects(paths)} | ({target: objects(labels)} if names else {})
    return Table(str(folder), columns, np.arange(len(paths)), "image")


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for path in (Path(root, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() not in _NOT_IMAGES:
                yield path


def read_npz(path: Path, column: str, targets: list[str], *, images: bool = True) -> Table:
    """Read `x` and, if it is there, `y`."""
    try:
        with zipfile.ZipFile(path), np.load(path) as arrays:
            if "x" not in arrays:
                raise InputError(
                    f"{path} holds {show(list(arrays))}. Save it by np.savez(path, x=..., y=...)."
                )
            x, y = arrays["x"], arrays.get("y")
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path} as an .npz of plain arrays: {cause}.") from None
    return table_of_arrays(str(path), column, as_images(x, str(path)) if images else x, targets, y)


def as_images(x: Array, source: str) -> Array:
    """Bring the usual layouts and ranges to (rows, height, width, channels) of 0 to 255."""
    if x.ndim not in (3, 4) or x.dtype.kind not in "buif" or not x.size:
        raise InputError(
            f"{source}: x is {x.dtype} of the shape {x.shape}. Images are numbers of the shape "
            "(rows, height, width) or (rows, height, width, channels)."
        )
    if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3]:
        x = x.transpose(0, 2, 3, 1)
    if x.dtype == np.uint16 and x.max() > 255:
        return (x >> 8).astype(np.uint8)
    if x.dtype.kind in "bf" and 0 <= x.min() <= x.max() <= 1:
        return np.asarray((x * np.float32(255)).round(), np.uint8)
    return x


def table_of_arrays(
    source: str, column: str, x: Iterable[Any], targets: list[str], y: Array | None
) -> Table:
    columns = {column: objects(list(x))}
    rows = len(columns[column])
    return Table(source, columns | target_columns(source, targets, y, rows), np.arange(rows), "row")


def target_columns(source: str, names: list[str], y: Array | None, rows: int) -> dict[str, Array]:
    if y is None:
        return {}
    if y.shape not in ((rows,) * (len(names) == 1) or None, (rows, len(names))):
        raise InputError(
            f"{source}: x has {rows:,} rows, and y the shape {y.shape}. Give y "
            f"{len(names)} value for each row; for one-hot labels, that is y.argmax(axis=1)."
        )
    return {
        name: values.astype(np.float64) if y.dtype.kind in "uif" else objects(map(_text, values))
        for name, values in zip(names, y.reshape(rows, -1).T, strict=True)
    }


def _text(label: Any) -> str:
    if label is None or label != label:
        return ""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def objects(values: Iterable[Any]) -> Array:
    """Return one object for each value, which `np.array` would not do for arrays."""
    return np.fromiter(values, object)
