"""Convert nested lists to an array, in time and memory proportional to their cells."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, cast

import numpy as np

from demur.arrays import Array
from demur.errors import show
from demur.inputs.cells import CellError

_MAX_DIMENSIONS = 32


def get_nested_shape(value: Any) -> tuple[int, ...]:
    """Return the shape that the first element at each depth implies, without reading the rest."""
    shape: list[int] = []
    while isinstance(value, list | tuple) and len(shape) < _MAX_DIMENSIONS:
        shape.append(len(value))
        value = value[0] if value else None
    return (*shape, *getattr(value, "shape", ()))


def flatten_cells(value: Any, shape: tuple[int, ...]) -> Sequence[Any]:
    """Return the cells in row-major order, once every array is seen to have its part of `shape`."""
    cells = value
    for length in shape[1:]:
        is_nested = all(map(_is_array_type, set(map(type, cells))))
        if not is_nested or set(map(len, cells)) != {length}:
            raise CellError("its arrays differ in length.")
        cells = list(chain.from_iterable(cells))
    return cast(Sequence[Any], cells)


def _is_array_type(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes | dict)


def read_number_array(value: Any) -> Array:
    """Return booleans or numbers. Those of a list are float32, the precision of a graph's input."""
    if isinstance(value, list | tuple):
        cells = flatten_cells(value, shape := get_nested_shape(value))
        # Not np.array, which pads every cell to the length of the longest string among them.
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.frombuffer(array("f", cells), np.float32).reshape(shape)
            return numbers.astype(bool) if all(type(cell) is bool for cell in cells) else numbers
    elif not isinstance(value, str | bytes) and np.asarray(value).dtype.kind in "buif":
        return np.asarray(value)
    raise CellError(f"{show(value)} holds something else than numbers.")
