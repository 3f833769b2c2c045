"""Table rows to the float32 matrix that a graph takes.

A number is centred, a category becomes its code and a date its calendar parts. NaN is missing.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np

from demur.arrays import Array, Floats
from demur.errors import InputError, show, suggest
from demur.inputs.cells import (
    LARGEST_NUMBER,
    MISSING_NUMBER,
    CellError,
    MissingValues,
    as_category,
    as_number,
    column_name,
    is_nan,
)
from demur.inputs.dates import as_date
from demur.inputs.encoder import Blame, Encoder, Problems, Rows, in_table, require_rows
from demur.inputs.files.column_types import is_number
from demur.inputs.table import Table
from demur.schema.table import (
    RARE_CODE,
    UNSEEN_CODE,
    CalendarPart,
    CategoryColumn,
    DateColumn,
    TableSchema,
)

type Row = Mapping[str, Any] | Sequence[Any] | Array
type Cells = Sequence[Any] | Array

_NO_DOUBT = 1e30

CALENDAR: dict[CalendarPart, Callable[[datetime], float]] = {
    "year": lambda moment: moment.year,
    "month": lambda moment: moment.month,
    "weekday": lambda moment: moment.weekday(),
    "hour": lambda moment: moment.hour + moment.minute / 60,
}


class ColumnRows(Sequence[Row]):
    """Rows that are stored as one array for each column name."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, index: Any) -> Any:
        return {name: cells[index] for name, cells in self.arrays.items()}


class TableEncoder(Encoder):
    def __init__(self, schema: TableSchema) -> None:
        self._schema = schema
        self._features = schema.features
        self._missing = MissingValues(schema.missing)
        self._names = [column.name for column in self._features]
        self._allowed = {column.name for column in schema.columns} | set(schema.excluded)
        self._by_name = _picker(self._names)
        self._positions = [i for i, column in enumerate(schema.columns) if column.kind != "ignored"]
        self._by_position = _picker(self._positions)
        slots = schema.slots
        self.width = len(slots)
        self._slot_names = [column.name for column in slots]
        self._numbers = [i for i, column in enumerate(self._features) if column.kind == "number"]
        self._number_slots = np.flatnonzero([column.kind == "number" for column in slots])
        self._centres = np.array([column.centre for column in slots if column.kind == "number"])
        self._others = [
            (
                index,
                [slot for slot, owner in enumerate(slots) if owner is column],
                _category_reader(column) if column.kind == "category" else _date_reader(column),
            )
            for index, column in enumerate(self._features)
            if column.kind != "number"
        ]

    def encode_rows(self, rows: Rows, *, from_request: bool = False) -> Floats:
        require_rows(rows)
        if isinstance(rows, ColumnRows):
            return self._encode(self.select_features(rows.arrays, 0), _in_request)
        if (
            isinstance(rows, np.ndarray)
            and rows.shape[1:] == (len(self._schema.columns),)
            and rows.dtype.kind in "fiub"
        ):
            return self._encode(list(rows.T[self._positions]), _in_request)
        picked = self._pick_alike(rows) or [
            self.select_features(row, i) for i, row in enumerate(rows)
        ]
        if not self._others and not self._missing:
            numbers = _plain_numbers(picked, len(self._names))
            # NaN fails the comparison too.
            if (
                numbers is not None
                and np.abs(numbers := numbers - self._centres).max(initial=0) < _NO_DOUBT
            ):
                return numbers.astype(np.float32)
        columns = list(zip(*picked, strict=True)) or [()] * len(self._names)
        encoded = self._encode(columns, _in_request)
        if from_request:
            for slot in np.flatnonzero(np.isnan(encoded).any(axis=0)):
                name = self._slot_names[slot]
                cells = columns[self._names.index(name)]
                _read_column(cells, _refuse_nan, partial(_in_request, name))
        return encoded

    def encode_table(self, table: Table, problems: Problems = None) -> Floats:
        return self._encode([table.column(name) for name in self._names], in_table(table, problems))

    def cells(self, inputs: Array) -> Floats:
        return inputs

    def _pick_alike(self, rows: Rows) -> list[tuple[Any, ...]] | None:
        """Pick all rows at once, if they are all lists, or all objects of just the features."""
        kinds = set(map(type, rows))
        if kinds == {list} and set(map(len, rows)) == {len(self._schema.columns)}:
            return list(map(self._by_position, rows))
        if kinds == {dict} and set(map(len, rows)) == {len(self._names)}:
            with suppress(KeyError):
                return list(map(self._by_name, rows))
        return None

    def select_features(self, row: Row, index: int) -> tuple[Any, ...]:
        """Return the row's cells in the order of the features."""
        if isinstance(row, dict | Mapping):
            if len(row) > (max_keys := len(self._allowed) + 1):  # One of so many is unknown.
                row = dict(islice(row.items(), max_keys))
            if row.keys() - self._allowed:
                named = {column_name(str(key)): cell for key, cell in row.items()}
                row = named if len(named) == len(row) else row
            if unknown := row.keys() - self._allowed:
                name = min(map(str, unknown))
                hint = suggest(name, [n for n in self._names if n not in row] or self._names)
                raise _error(name, index, f"the model has no such column. {hint}")
            try:
                return self._by_name(row)
            except KeyError as absent:
                remedy = "is absent. Send it, as null if its value is missing."
                raise _error(absent.args[0], index, remedy) from None
        is_array = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)
        if is_array and len(row) == len(self._schema.columns):
            return self._by_position(row)
        names = [column.name for column in self._schema.columns]
        raise InputError(
            f"Row {index} {f'has {len(row)} values' if is_array else f'is {show(row)}'}. A row is "
            f"an object by column name, or an array of {len(names)} values: {show(names)}.",
            ("inputs", index),
        )

    def _encode(self, columns: Sequence[Cells], blame: Callable[[str, int, str], None]) -> Floats:
        if missing := self._missing:
            columns = [
                missing.blanked(cells)
                if isinstance(cells, np.ndarray) and cells.dtype.kind not in "iub"
                else [None if cell in missing else cell for cell in _to_list(cells)]
                for cells in columns
            ]
        encoded = np.empty((len(columns[0]), self.width), np.float32)
        if self._numbers:
            numbers = _plain_numbers([columns[i] for i in self._numbers], len(encoded))
            if numbers is None or ((numbers > LARGEST_NUMBER) | (numbers < -LARGEST_NUMBER)).any():
                numbers = np.array(
                    [
                        _read_column(columns[i], as_number, partial(blame, self._names[i]))
                        for i in self._numbers
                    ]
                )
            # In place, since a binary request's byte has become eight.
            numbers -= self._centres[:, None]
            encoded[:, self._number_slots] = numbers.clip(
                -LARGEST_NUMBER, LARGEST_NUMBER, numbers
            ).T
        for index, slots, read in self._others:
            values = _read_column(columns[index], read, partial(blame, self._names[index]))
            encoded[:, slots] = np.array(values, np.float32).reshape(-1, len(slots))
        return encoded


def _picker(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    # With one key, itemgetter returns the bare item.
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


def _in_request(column: str, row: int, problem: str) -> None:
    raise _error(column, row, problem) from None


def _error(column: str, row: int, problem: str) -> InputError:
    return InputError(f"Row {row}, column {show(column)}: {problem}", ("inputs", row, column[:200]))


def _plain_numbers(lines: Sequence[Cells], length: int) -> Floats | None:
    """Convert rows or columns of one length in one call, or return None if a cell needs a look."""
    try:
        if lines and isinstance(lines[0], np.ndarray):
            numbers = np.array(lines, np.float64)
        else:
            numbers = np.fromiter(chain.from_iterable(lines), np.float64, len(lines) * length)
    except TypeError, ValueError, OverflowError:
        return None
    return numbers.reshape(len(lines), length) if numbers.size == len(lines) * length else None


def _to_list(cells: Cells) -> Sequence[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _read_column(cells: Cells, read: Callable[[Any], Any], blame: Blame) -> list[Any]:
    values: list[Any] = []
    remaining = iter(_to_list(cells))
    while len(values) < len(cells):
        try:
            values.extend(map(read, remaining))
        except CellError as error:
            blame(len(values), str(error))
            values.append(read(None))
    return values


def _refuse_nan(cell: object) -> None:
    if is_nan(cell):
        raise CellError("NaN is not JSON. Send null for a missing value.")


def _category_reader(column: CategoryColumn) -> Callable[[Any], float]:
    codes: dict[str | None, float] = dict.fromkeys(column.rare, RARE_CODE)
    codes |= {category: code for code, category in enumerate(column.common, RARE_CODE + 1)}
    if codes.keys() <= {"true", "false"}:
        codes |= {str(int(word == "true")): code for word, code in codes.items()}
    # A month that was 03 in the file is 3 once pandas has read it.
    unpadded = {text: text.lstrip("0") or "0" for text in codes if text and text.isdigit()}
    if len(set(unpadded.values())) == len(unpadded):
        codes |= {short: codes[text] for text, short in unpadded.items()}
    # Among booleans or numbers, training read NA as missing.
    if all(text in ("true", "false") or is_number(text or "") for text in codes):
        codes |= dict.fromkeys(MISSING_NUMBER, math.nan)
    codes[None] = math.nan

    def read(cell: Any) -> float:
        if type(cell) is str and cell in codes:
            return codes[cell]
        return codes.get(as_category(cell), UNSEEN_CODE)

    return read


def _date_reader(column: DateColumn) -> Callable[[Any], list[float]]:
    def read(cell: Any) -> list[float]:
        moment = as_date(cell, column.format)
        return [CALENDAR[part](moment) if moment else math.nan for part in column.parts]

    # Dates repeat, and take ten microseconds each.
    cached = lru_cache(4096)(read)
    return lambda cell: cached(cell) if type(cell) is str and len(cell) < 50 else read(cell)
