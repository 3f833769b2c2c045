"""What one cell means, whether it came from a file, from JSON or from Python."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real

import numpy as np

from demur.arrays import Array
from demur.errors import show

MISSING_TEXT = frozenset({"", "?"})
"""Spellings of a missing value in any column. `NA` and `None` can be real categories."""
MISSING_NUMBER = MISSING_TEXT | {
    spelling
    for word in ("NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NaT", "Null", "None", "\\N", "-", ".")
    for spelling in (word, word.lower(), word.upper())
}
"""Spellings of a missing number or date."""
LARGEST_NUMBER = float(np.finfo(np.float32).max)

_PLAIN_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})\.\d+")


class CellError(ValueError):
    """A cell does not suit its column. Whoever knows the row and the column adds them."""


def is_nan(cell: object) -> bool:
    """Whether the cell is one of numpy's or pandas' own missing values."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return type(cell).__name__ in ("NAType", "NaTType")


def as_number(cell: object) -> float:
    """Return the cell's value, or NaN if it is missing."""
    if cell is None or is_nan(cell) or (isinstance(cell, str) and cell.strip() in MISSING_NUMBER):
        return math.nan
    try:
        number = float(cell)  # type: ignore[arg-type]
    except OverflowError:
        number = math.inf
    except TypeError, ValueError:
        raise CellError(f"{show(cell)} is not a number. Send one, or null if missing.") from None
    # Every spelling of NaN that float() reads, such as C's "-nan", is missing too.
    if abs(number) > LARGEST_NUMBER:
        raise CellError(
            f"{show(cell)} is not within ±{LARGEST_NUMBER:.1e}. "
            "Send a finite number, or null if missing."
        )
    return number


def as_category(cell: object) -> str | None:
    """Return the cell's one spelling, or None if it is missing: 3, 3.0 and "3" all give "3"."""
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", cell.strip())
        if text in MISSING_TEXT:
            return None
        if _PLAIN_DECIMAL.fullmatch(text) and float(text).is_integer():
            return text.partition(".")[0]
        return text.lower() if text.lower() in ("true", "false") else text
    if cell is None or is_nan(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, Integral):
        return str(cell)
    if isinstance(cell, Real):
        number = as_number(cell)
        return str(int(number)) if number.is_integer() else repr(number)
    raise CellError(f"{show(cell)} is not a category. Send a string, or null if missing.")


def column_name(name: str) -> str:
    """Return a name's one spelling, without stray spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


class MissingValues:
    """What a user says means missing. -200, -200.0 and "-200" are one value."""

    def __init__(self, spellings: Sequence[str]) -> None:
        self._texts = {text.strip() for text in spellings}
        self._texts |= {category for text in spellings if (category := as_category(text))}
        self._numbers = []
        for text in spellings:
            with suppress(CellError):
                self._numbers.append(as_number(text))

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __contains__(self, cell: object) -> bool:
        if isinstance(cell, str):
            return as_category(cell) in self._texts
        return isinstance(cell, Real) and not isinstance(cell, bool) and cell in self._numbers

    def blanked(self, cells: Array) -> Array:
        """Return a table's column with these values made missing."""
        if not self:
            return cells
        if cells.dtype.kind in "fiub":
            return np.where(np.isin(cells, self._numbers), np.nan, cells)
        return np.where([cell in self for cell in cells.tolist()], "", cells)
