"""Nested arrays to the float32 tensor that a user's own network takes."""

from typing import Any

import numpy as np

from demur.arrays import Array
from demur.inputs.cells import LARGEST_NUMBER, CellError
from demur.inputs.encoder import ValueEncoder
from demur.inputs.nested_arrays import get_nested_shape, read_number_array
from demur.schema.media import TensorSchema


class TensorEncoder(ValueEncoder):
    def __init__(self, schema: TensorSchema) -> None:
        super().__init__(schema.column, np.dtype((np.float32, schema.shape)))
        self._shape = schema.shape

    def _read(self, value: Any) -> Array:
        try:
            self._check_shape(get_nested_shape(value) or self._shape)
            array = read_number_array(value)
            self._check_shape(array.shape)
        except CellError as error:
            expected = f"A row is an array of numbers of the shape {self._shape}."
            raise CellError(f"{error} {expected}") from None
        if not -LARGEST_NUMBER <= float(array.min()) <= float(array.max()) <= LARGEST_NUMBER:
            raise CellError(f"every value must be a number within ±{LARGEST_NUMBER:.1e}.")
        return array

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._shape:
            raise CellError(f"it has the shape {shape}.")
