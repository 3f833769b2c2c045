"""What every encoder does, and what those share that take one value for a row."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from demur.arrays import Array, Floats
from demur.errors import InputError, TooLargeError, show
from demur.inputs.cells import CellError
from demur.inputs.dates import OTHER_ORDER
from demur.inputs.table import Table
from demur.schema.requests import MAX_ROWS


class ExpensiveRowsError(Exception):
    """A request's rows cost far more than their size said. `rows` replaces them, with that cost."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows


type Rows = Sequence[Any] | Array
type Blame = Callable[[int, str], None]
"""Raises for a bad row, or notes its problem and lets the encoding go on."""
type Problems = dict[int, str] | None

_REQUEST_BYTES = 64 * 2**20
_CHUNK_BYTES = 16 * 2**20


class Encoder(ABC):
    """Raw rows to the array that a graph takes. Its first axis is the row."""

    max_rows = MAX_ROWS
    """How many rows one request may hold."""
    has_hidden_cost = False
    """Whether encoding a request may raise ExpensiveRowsError."""
    chunk_rows = 2**16

    @abstractmethod
    def encode_rows(self, rows: Rows, *, from_request: bool = False) -> Array:
        """A request is held to a limit of pixels, and to JSON, which has no NaN."""

    @abstractmethod
    def encode_table(self, table: Table, problems: Problems = None) -> Array:
        """Encode the model's columns. Given `problems`, a bad row is noted there, by position."""

    @abstractmethod
    def cells(self, inputs: Array) -> Floats:
        """Return what scoring needs to know of encoded rows. Shape: (rows, cells)."""

    def check_row_count(self, row_count: int) -> None:
        if row_count > self.max_rows:
            raise TooLargeError(
                f"A request to this model holds at most {self.max_rows:,} rows. "
                "Send them in several.",
                ("inputs",),
            )

    def work(self, rows: Rows) -> float:
        """Return a quick measure of what the rows will cost, in this model's own units."""
        return len(rows)

    def estimate_decode_seconds(self, rows: Rows) -> float:
        """Return the known cost of decompressing the rows, which `work` leaves out."""
        return 0

    def encode_chunks(self, table: Table) -> Iterator[Array]:
        """Encode a table in parts, if whole it might not fit in memory."""
        yield self.encode_table(table)


class ValueEncoder(Encoder):
    """For rows that are one value each, such as an image. `row` is the type of an encoded one."""

    def __init__(self, column: str, row: np.dtype[Any]) -> None:
        self._column = column
        self._row = row
        self.max_rows = max(1, min(MAX_ROWS, _REQUEST_BYTES // row.itemsize))
        self.chunk_rows = max(1, min(2048, _CHUNK_BYTES // row.itemsize))

    @abstractmethod
    def _read(self, value: Any) -> Any:
        """Return one encoded row, or raise CellError."""

    def encode_rows(self, rows: Rows, *, from_request: bool = False) -> Array:
        require_rows(rows)
        return self._encode(rows, len(rows), raise_row_error)

    def encode_table(self, table: Table, problems: Problems = None) -> Array:
        blame = partial(in_table(table, problems), self._column)
        return self._encode(self._values(table), len(table), blame)

    def encode_chunks(self, table: Table) -> Iterator[Array]:
        rows = self.chunk_rows
        for chunk in np.array_split(np.arange(len(table)), math.ceil(len(table) / rows) or 1):
            yield self.encode_table(table.take(chunk))

    def cells(self, inputs: Array) -> Floats:
        hashes = np.array([zlib.crc32(row.tobytes()) for row in inputs], np.uint32)
        return hashes.view(np.uint16).reshape(-1, 2).astype(np.float32)

    def _values(self, table: Table) -> Iterable[Any]:
        return table.column(self._column)

    def _encode(self, values: Iterable[Any], count: int, blame: Blame) -> Array:
        encoded = np.zeros(count, self._row)
        for index, value in enumerate(values):
            try:
                encoded[index] = self._read(value)
            except CellError as error:
                blame(index, str(error))
        return encoded


def in_table(table: Table, problems: Problems) -> Callable[[str, int, str], None]:
    def blame(column: str, row: int, problem: str) -> None:
        # One such date casts doubt on all the others, which would be misread without a word.
        if problems is None or OTHER_ORDER in problem:
            raise table.cell_error(column, row, problem) from None
        problems.setdefault(row, f"Column {show(column)}: {problem}")

    return blame


def require_rows(rows: object) -> None:
    """Refuse a lone row or a data frame, whose column names would be taken for rows."""
    if type(rows) is list:
        return
    if isinstance(rows, str | bytes | Mapping) or hasattr(rows, "columns") or not _is_sized(rows):
        raise InputError(
            f"Expected a list of rows, not a {type(rows).__name__}. Put a single row in "
            "brackets; from a pandas frame, pass frame.to_dict('records')."
        )


def _is_sized(rows: object) -> bool:
    return hasattr(rows, "__len__")


def raise_row_error(row: int, problem: str) -> None:
    raise InputError(f"Row {row}: {problem}", ("inputs", row)) from None
