"""Recognise a column of dates, and how it spells them."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from demur.arrays import Array, Floats
from demur.errors import show
from demur.inputs.cells import MISSING_NUMBER
from demur.inputs.dates import CLOCKS, SPELLINGS, read_as
from demur.inputs.table import Table
from demur.inputs.table_encoder import CALENDAR
from demur.schema.table import CalendarPart

_NAMED_AS_DATE = re.compile(r"date|day|(^|[^a-z])dt($|[^a-z])", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1)
_SAMPLE = 50
_MOSTLY = 0.9


@dataclass(frozen=True)
class Dates:
    spelling: str | None
    parts: list[CalendarPart]
    """The calendar parts that vary."""
    seconds: Floats
    """Each row's moment, NaN if it is missing."""

    @property
    def is_clock(self) -> bool:
        return self.spelling in CLOCKS


def find_dates(table: Table, name: str) -> Dates | None:
    """Return the column's dates, or None if it holds something else."""
    cells = table.column(name)
    if cells.dtype != object and not _holds_compact_dates(name, cells):
        return None
    listed = (cells if cells.dtype == object else _as_text(cells)).tolist()
    distinct = [cell for cell in dict.fromkeys(listed) if cell not in MISSING_NUMBER]
    sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
    # Eight digits pass for ISO 8601, but with no such name they are more likely a code.
    if not sample or (cells.dtype == object and all(map(str.isdigit, sample))):
        return None
    readings = {}
    for spelling in _likeliest_spellings(sample):
        readings[spelling] = {text: read_as(text, spelling) for text in distinct}
    if not readings:
        return None
    spelling = max(readings, key=lambda s: sum(map(bool, readings[s].values())))
    moments = readings[spelling]
    for text, moment in moments.items():
        if moment is None:
            problem = f"{show(text)} is not spelt like the column's other dates. Mend or empty it."
            raise table.cell_error(name, listed.index(text), problem)
    for rival in readings.values():
        if all(rival.values()) and rival != moments:
            text = next(text for text in distinct if rival[text] != moments[text])
            raise table.cell_error(
                name,
                listed.index(text),
                f"day and month could be swapped in {show(text)} and in every other date. "
                "Write them as 2024-01-31, or pass --keep if they are not dates.",
            )
    known = {text: moment for text, moment in moments.items() if moment}
    parts = [part for part, read in CALENDAR.items() if len(set(map(read, known.values()))) > 1]
    seconds = {text: _seconds(moment) for text, moment in known.items()}
    return Dates(spelling, parts, np.array([seconds.get(text, np.nan) for text in listed]))


def _holds_compact_dates(name: str, numbers: Floats) -> bool:
    known = numbers[~np.isnan(numbers)]
    in_range = (known >= 1900_01_01) & (known <= 2199_12_31) & (known == known.round())
    return bool(_NAMED_AS_DATE.search(name) and in_range.all())


def _as_text(numbers: Floats) -> Array:
    return np.where(np.isnan(numbers), "", np.nan_to_num(numbers).astype(np.int64).astype(str))


def _likeliest_spellings(sample: list[str]) -> list[str | None]:
    """Return the spellings that read most of the sample, or ISO 8601 alone if it does."""
    if sum(any(map(str.isdigit, text)) for text in sample) < _MOSTLY * len(sample):
        return []
    counts = {}
    for spelling in SPELLINGS:
        if any(read_as(text, spelling) for text in sample[:3]):
            counts[spelling] = sum(read_as(text, spelling) is not None for text in sample)
    best = max(counts.values(), default=0)
    if best < _MOSTLY * len(sample):
        return []
    return [None] if counts.get(None) == best else [s for s, n in counts.items() if n == best]


def _seconds(moment: datetime) -> float:
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
