"""Decide whether a file's column holds numbers, and how they are spelt."""

import re
import sys

import numpy as np

from demur.arrays import Array
from demur.errors import show
from demur.inputs.cells import MISSING_NUMBER, CellError
from demur.inputs.files.chunks import Decimals
from demur.inputs.table import Table

_GROUP_MARKS = " \u00a0\u202f'\u2019"
_DECIMAL_POINT = re.compile(
    rf"[-+]?([1-9]\d{{0,2}}([,{_GROUP_MARKS}]\d{{3}})+|\d*)(\.\d+)?([eE][-+]?\d+)?"
)
_DECIMAL_COMMA = re.compile(
    rf"[-+]?([1-9]\d{{0,2}}([.{_GROUP_MARKS}]\d{{3}})+|\d*)(,\d+)?([eE][-+]?\d+)?"
)
_SPELLINGS = {
    "point": (_DECIMAL_POINT, str.maketrans("", "", "," + _GROUP_MARKS)),
    "comma": (_DECIMAL_COMMA, str.maketrans(",", ".", "." + _GROUP_MARKS)),
}
_MANTISSA = re.compile(r"[-+]?[.,]?\d")
_MAYBE_COMMA = ("comma", "either")
_EXACT_DIGITS = 2.0**53


def typed_column(cells: Array, name: str, table: Table, decimals: Decimals) -> Array:
    """Return float64 if every cell is a number or missing, and else the strings."""
    present = np.ones(len(cells), bool)
    short = np.flatnonzero(np.strings.str_len(cells) <= max(map(len, MISSING_NUMBER)))
    present[short] = [cell not in MISSING_NUMBER for cell in cells[short].tolist()]
    if present.any() or (cells == "").all():
        values = _numbers(cells[present], name, table, decimals, np.flatnonzero(present))
        if values is not None:
            numbers = np.full(len(cells), np.nan)
            numbers[present] = values
            return numbers
    texts = np.array([sys.intern(cell) for cell in cells.tolist()], object)
    if {text.lower() for text in set(texts[present])} <= {"true", "false"}:
        texts[~present] = ""  # Beside booleans, NA cannot be a category.
    return texts


def is_number(text: str) -> bool:
    """Whether the text is a number in any spelling that `typed_column` reads."""
    return bool(_readings(text))


def lone_number(text: str, decimals: Decimals) -> float | str:
    """Read a cell without the rest of its column. Text that is no number stays as it is."""
    readings = _readings(text)
    if len(set(readings.values())) < 2:
        return next(iter(readings.values()), text)
    if decimals in readings or (decimals is None and "," not in text):
        return readings[decimals or "point"]
    raise CellError(f"{show(text)} could be {readings['point']:.10g} or {readings['comma']:.10g}")


def _readings(text: str) -> dict[str, float]:
    text = text.replace("\u2212", "-")
    return {
        mark: float(text.translate(translation))
        for mark, (pattern, translation) in _SPELLINGS.items()
        if pattern.fullmatch(text) and _MANTISSA.match(text)
    }


def _numbers(
    cells: Array, name: str, table: Table, decimals: Decimals, rows: Array
) -> Array | None:
    try:
        values = cells.astype(np.float64)
    except ValueError:
        values = None
    # Where the comma may be decimal, 1.234 may be a thousand.
    if values is None or (decimals in _MAYBE_COMMA and (np.strings.find(cells, ".") > 0).any()):
        respelt = _respelt(cells, name, table, decimals, rows)
        values = values if respelt is None else respelt
    return None if values is None or _are_codes(cells, values) else values


def _respelt(
    cells: Array, name: str, table: Table, decimals: Decimals, rows: Array
) -> Array | None:
    """Read numbers with a decimal comma or grouped digits, unless that takes a guess."""
    texts = [text.replace("\u2212", "-") for text in cells.tolist()]
    readings = {
        mark: np.array([text.translate(translation) for text in texts], float)
        for mark, (pattern, translation) in _SPELLINGS.items()
        if all(map(pattern.fullmatch, texts)) and all(map(_MANTISSA.match, texts))
    }
    if len(readings) == 2 and decimals not in readings:
        for row in np.flatnonzero(readings["point"] != readings["comma"]):
            try:
                lone_number(texts[row], "either")
            except CellError as error:
                remedy = "Save the file with commas between cells and no thousands marks."
                raise table.cell_error(name, rows[row], f"{error}. {remedy}") from None
    return readings.get(decimals or "", next(iter(readings.values()), None))


def _are_codes(cells: Array, values: Array) -> bool:
    """Whether reading the cells as numbers would change them: 007, 1_2 or a 19-digit key."""
    if (np.strings.find(cells, "_") >= 0).any():
        return True
    if not np.strings.isdigit(cells).all():
        return False
    padded = np.strings.startswith(cells, "0") & (np.strings.str_len(cells) > 1)
    return bool(padded.any() or (values > _EXACT_DIGITS).any())
