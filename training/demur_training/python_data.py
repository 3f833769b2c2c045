"""Arrays, tensors, frames and lists from Python, as the table that a file would have given."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import issparse

from demur.arrays import Array
from demur.errors import InputError, show
from demur.inputs.cells import as_category, column_name
from demur.inputs.files.chunks import checked_names
from demur.inputs.files.images import as_images, objects
from demur.inputs.table import Table

SOURCE = "x"


class Inputs(NamedTuple):
    table: Table
    media: Literal["image", "text", "tensor"] | None


def as_array(values: Any) -> Array:
    if issparse(values):
        raise InputError("A sparse matrix cannot be used. Pass its toarray().")
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError("The rows differ in shape. Make them all alike.") from None


def read_inputs(x: Any, *, for_network: bool) -> Inputs:
    """Strings are texts, uint8 pictures are images, and the rest is a table or a tensor."""
    if hasattr(x, "columns") and not for_network:
        columns = {name: _column(as_array(x[key])) for name, key in frame_columns(x).items()}
        return Inputs(_table(columns), None)
    is_texts = isinstance(x, list | tuple) and len(x) > 0 and isinstance(x[0], str)
    # As one array, every text would take the room of the longest.
    array = objects(x) if is_texts else as_array(x)
    if array.ndim == 1 and array.dtype.kind in "OUT" and not for_network:
        texts = (cell if isinstance(cell, str) else as_category(cell) or "" for cell in array)
        return Inputs(_table({SOURCE: objects(map(str, texts))}), "text")
    if array.ndim < 2 or (for_network and array.dtype.kind not in "buif"):
        raise InputError(
            f"x is {array.dtype} of the shape {array.shape}. It must be numbers of the shape "
            "(rows, ...); for a single feature, pass x.reshape(-1, 1)."
        )
    if array.ndim > 2 and (array.dtype == np.uint8 or not for_network):
        return Inputs(_table({SOURCE: objects(as_images(array, SOURCE))}), "image")
    if for_network:
        return Inputs(_table({SOURCE: objects(array)}), "tensor")
    return Inputs(_table({f"x{i}": _column(cells) for i, cells in enumerate(array.T)}), None)


def frame_columns(frame: Any) -> dict[str, Any]:
    """Return a frame's keys, by the names that a file's header would have given them."""
    keys = list(getattr(frame, "columns", ()))
    return dict(zip(checked_names(list(map(str, keys)), "The frame"), keys, strict=True))


def in_order(x: Any, names: list[str]) -> Any:
    """A network takes columns by position, so put a frame's in the order of `names`."""
    if not names or not (keys := frame_columns(x)):
        return x
    if absent := [name for name in names if name not in keys]:
        raise InputError(f"The frame lacks the columns {show(absent)}.")
    return x[[keys[name] for name in names]]


def target_names(y: Any) -> list[str]:
    if hasattr(y, "columns"):
        return list(frame_columns(y))
    shape = as_array(y).shape
    if len(shape) == 2 and shape[1] > 1:
        return [f"y{index}" for index in range(shape[1])]
    return [column_name(name) if isinstance(name := getattr(y, "name", None), str) else "y"]


def _table(columns: dict[str, Array]) -> Table:
    return Table(SOURCE, columns, np.arange(len(next(iter(columns.values()), ()))), "row")


def _column(cells: Array) -> Array:
    if cells.dtype.kind in "uif":
        return cells.astype(np.float64)
    if cells.dtype.kind == "M":
        return objects(
            "" if text == "NaT" else text for text in np.datetime_as_string(cells, "s").tolist()
        )
    values = cells.tolist()
    spelt = [
        as_category(cell) if not hasattr(cell, "isoformat") else cell.isoformat() for cell in values
    ]
    if not any(isinstance(cell, str | bool) or hasattr(cell, "isoformat") for cell in values):
        return np.array([np.nan if text is None else float(text) for text in spelt])
    return objects(text or "" for text in spelt)
