"""Images to uint8 of shape (rows, height, width, channels). The graph does the scaling."""

import math
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from time import thread_time
from typing import Any

import numpy as np
from PIL import Image

from demur.arrays import Array
from demur.inputs.cells import CellError
from demur.inputs.encoder import ExpensiveRowsError, Rows, ValueEncoder, raise_row_error
from demur.inputs.pictures import MAX_PIXELS, decode_base64, open_picture, pixels
from demur.inputs.table import Table
from demur.schema.media import ImageSchema

MAX_REQUEST_PIXELS = 4 * MAX_PIXELS
"""A blank image compresses a thousandfold, so the size of a body does not bound the work."""
_SECONDS_PER_PIXEL = 1e-8
_BUDGET_SECONDS, _BUDGET_SECONDS_PER_ROW = 0.02, 5e-4


class _MeasuredImages(list[Any]):
    """A request's images, with an estimate of the time to decode them."""

    def __init__(self, rows: Iterable[Any], decode_seconds: float) -> None:
        super().__init__(rows)
        self.decode_seconds = decode_seconds


class ImageEncoder(ValueEncoder):
    has_hidden_cost = True

    def __init__(self, schema: ImageSchema) -> None:
        super().__init__(schema.column, np.dtype((np.uint8, schema.shape)))
        self._shape = schema.shape

    def encode_rows(self, rows: Rows, *, from_request: bool = False) -> Array:
        if not from_request or isinstance(rows, np.ndarray):
            return super().encode_rows(rows)
        if isinstance(rows, _MeasuredImages):
            return self._encode_within(rows, math.inf)
        row_seconds = _BUDGET_SECONDS_PER_ROW + math.prod(self._shape) * _SECONDS_PER_PIXEL
        return self._encode_within(rows, _BUDGET_SECONDS + len(rows) * row_seconds)

    def estimate_decode_seconds(self, rows: Rows) -> float:
        return rows.decode_seconds if isinstance(rows, _MeasuredImages) else 0

    def _encode_within(self, rows: Rows, budget_seconds: float) -> Array:
        """Raise ExpensiveRowsError if decoding the files would take over `budget_seconds`.

        Headers give the cost of pixels in advance. Other costs, such as that of compressed
        metadata, show only in the CPU time.
        """
        encoded, sources = np.zeros(len(rows), self._row), list(rows)
        pixel_count, spent_seconds, skipped_seconds = 0, 0.0, 0.0
        for index, source in enumerate(sources):
            try:
                if isinstance(source, str):
                    source = sources[index] = decode_base64(source)
                if not isinstance(source, bytes):  # The size of the body bounds its cost.
                    encoded[index] = self._read(source)
                    continue
                started = thread_time()
                with open_picture(source) as picture:
                    pixel_count += (own_pixels := picture.width * picture.height)
                    _check_pixel_count(pixel_count)
                    if pixel_count * _SECONDS_PER_PIXEL > budget_seconds:
                        skipped_seconds += own_pixels * _SECONDS_PER_PIXEL
                    else:
                        encoded[index] = pixels(picture, self._shape)
                spent_seconds += thread_time() - started
            except CellError as error:
                raise_row_error(index, str(error))
            if spent_seconds > budget_seconds:
                break
        if skipped_seconds or spent_seconds > budget_seconds:
            seconds = (spent_seconds + skipped_seconds) * len(rows) / (index + 1)
            raise ExpensiveRowsError(_MeasuredImages(sources, seconds))
        return encoded

    def _read(self, value: Any) -> Array:
        if self._is_ready(value):
            return np.atleast_3d(np.asarray(value))
        if isinstance(value, Image.Image):  # A caller's own image must not be shrunk in place.
            return pixels(value.copy(), self._shape)
        with open_picture(value) as picture:
            return pixels(picture, self._shape)

    def _is_ready(self, value: Any) -> bool:
        is_pixels = isinstance(value, np.ndarray) and value.dtype == np.uint8
        return is_pixels and (*value.shape, 1)[:3] == self._shape and value.ndim <= 3

    def _values(self, table: Table) -> Iterable[Any]:
        return image_sources(table, self._column)


def _check_pixel_count(pixel_count: int) -> None:
    if pixel_count > MAX_REQUEST_PIXELS:
        raise CellError(
            f"a request's images hold at most {MAX_REQUEST_PIXELS:,} pixels together. "
            "Send them in several."
        )


def image_sources(table: Table, column: str) -> list[Any]:
    """Return each row's image. Text is a path, which starts from the table's own folder."""
    folder = Path(table.source).parent
    sources: list[Any] = table.column(column).tolist()
    for row, cell in enumerate(sources):
        if isinstance(cell, str):
            sources[row] = folder / PureWindowsPath(cell).as_posix() if cell.strip() else None
    return sources
