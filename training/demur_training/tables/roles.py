"""Decide what each column is: a number, a category, a date, or nothing to learn from."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.arrays import Floats
from demur.errors import InputError, show
from demur.inputs.cells import MISSING_NUMBER, MISSING_TEXT, CellError, as_number
from demur.inputs.table import Table
from demur_training.tables.dates import Dates, find_dates

_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^index$|^unnamed: )|[a-z]I[dD]$")
_NAMED_AS_POSTCODE = re.compile(r"(^|[\W_])(zip|postal|post)[ _]?code$|^zip$", re.IGNORECASE)
_NUMBER_WITH_UNIT = re.compile(r"[-+(]?[$€£¥] ?[-+]?[\d.,]+\)?|[-+]?[\d.,]+ ?[%$€£¥]")
_MOSTLY_UNIQUE = 0.5
_MOSTLY_NUMBERS = 0.9
_MANY_VALUES = 20
_WORDS_IN_FREE_TEXT = 5


@dataclass(frozen=True)
class Role:
    kind: Literal["number", "category", "date", "ignored"]
    reason: str = ""
    """Why the column is ignored."""
    dates: Dates | None = None


def infer_role(table: Table, name: str, *, keep: bool = False) -> Role:
    """With `keep`, the column is never taken for an id, free text, or spoilt numbers or dates."""
    cells = table.column(name)
    try:
        dates = find_dates(table, name)
    except InputError:
        if not keep:
            raise
        dates = None
    if dates:
        return Role("date", dates=dates) if dates.parts else Role("ignored", "a single date")
    if cells.dtype == object:
        counts = Counter(cell for cell in cells.tolist() if cell not in MISSING_TEXT)
        if not counts:
            return Role("ignored", "empty")
        if keep:
            return Role("category")
        refuse_spoilt_numbers(table, name)
        return _text_role(counts)
    known = cells[~np.isnan(cells)]
    if not known.size:
        return Role("ignored", "empty")
    require_finite(table, name)
    return Role("number") if keep else _number_role(name, known)


def require_finite(table: Table, name: str) -> None:
    cells = table.column(name)
    row = int(np.argmax(np.nan_to_num(np.abs(cells))))
    try:
        as_number(float(cells[row]))
    except CellError:
        problem = f"{cells[row]} is too large. Mend or empty the cell."
        raise table.cell_error(name, row, problem) from None


def refuse_spoilt_numbers(table: Table, name: str) -> None:
    """Stop at a column of numbers that a stray word or a unit has turned into text."""
    cells = table.column(name).tolist()
    counts = Counter(cell for cell in cells if cell not in MISSING_NUMBER)
    words = [text for text in counts if not _is_number(text)]
    if not words:
        return
    if len(counts) > _MANY_VALUES and all(map(_NUMBER_WITH_UNIT.fullmatch, words)):
        problem = f"{show(words[0])} is a number with a unit. Save the column as plain numbers."
    elif sum(counts[word] for word in words) <= (1 - _MOSTLY_NUMBERS) * counts.total() and (
        len(counts) - len(words) > _MANY_VALUES or counts[words[0]] == len(words) == 1
    ):
        problem = (
            f"{show(words[0])} is not a number, and nearly all else here is. Mend or empty such "
            "cells or, if these are codes, pass --keep to read the column as categories."
        )
    else:
        return
    raise table.cell_error(name, cells.index(words[0]), problem)


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d\.?([eE][-+]?\d+)?", text) is not None


def _text_role(counts: Counter[str]) -> Role:
    words = sum(text.count(" ") + 1 for text in counts) / len(counts)
    seen_once = sum(count == 1 for count in counts.values()) / counts.total()
    if len(counts) > _MANY_VALUES:
        if words >= _WORDS_IN_FREE_TEXT and seen_once > 0.1:
            return Role("ignored", "free text")
        if len(counts) > _MOSTLY_UNIQUE * counts.total():
            return Role("ignored", "an id or free text: its values seldom repeat")
    return Role("category")


def _number_role(name: str, known: Floats) -> Role:
    if (known % 1 != 0).any():
        return Role("number")
    rows, distinct = len(known), len(np.unique(known))
    if _NAMED_AS_POSTCODE.search(name):
        return Role("category")
    if _NAMED_AS_ID.search(name):
        # A repeated id, such as a shop's, has no order but may well have meaning.
        is_unique = distinct > _MOSTLY_UNIQUE * rows
        return Role("ignored", "a row id") if is_unique else Role("category")
    # Measurements this dense would often coincide; a counter never does.
    expected_ties = rows**2 / (2 * (np.ptp(known) + 1))
    return (
        Role("ignored", "a row id") if distinct == rows and expected_ties > 15 else Role("number")
    )
