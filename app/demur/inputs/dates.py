"""The spellings of dates, and what one cell in any of them means."""

import re
from collections import defaultdict
from datetime import UTC, date, datetime, time
from functools import cache
from itertools import product
from numbers import Real

from demur.errors import show
from demur.inputs.cells import MISSING_NUMBER, CellError, as_category, is_nan

_DAYS = [
    mark.join(order).replace("%Y", year)
    for order, mark, year in product(
        (("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%d", "%b", "%Y")), "/.- ", ("%Y", "%y")
    )
] + ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
SPELLINGS = [None, *_DAYS, *map(" ".join, product(_DAYS, CLOCKS)), *CLOCKS]
"""None is ISO 8601."""

OTHER_ORDER = "has day and month in the other order than the training data had"

_EXAMPLE = datetime(2024, 1, 31, 18, 30)
_SWAP = str.maketrans("dm", "md")
_MILLISECONDS = re.compile(r"[0-9]{13}|[3-9][0-9]{11}")


def read_as(text: str, spelling: str | None) -> datetime | None:
    """Return the moment if the text is ISO 8601 or has this `strptime` spelling."""
    # fromisoformat would take any ninth digit for the T.
    if len(text) > 8 and text.isdigit():
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        try:
            return datetime.strptime(text, spelling or "%Y-%m-%d")
        except ValueError:
            return None


def as_date(cell: object, spelling: str | None) -> datetime | None:
    """Return the moment, or None if missing. Any other spelling is read if it is beyond doubt."""
    if cell is None or is_nan(cell):
        return None
    if isinstance(cell, datetime):
        return cell
    if isinstance(cell, time):
        return datetime.combine(date.min, cell)
    if isinstance(cell, date):
        return datetime.combine(cell, time())
    if isinstance(cell, list | dict):
        raise CellError(f"{show(cell)} is not a date. Send a string, or null if missing.")
    # A file whose dates are spelt 20240131 yields numbers.
    text = as_category(cell) if isinstance(cell, Real) else str(cell).strip()
    if text is None or text in MISSING_NUMBER:
        return None
    if moment := read_as(text, spelling):
        return moment
    if _MILLISECONDS.fullmatch(text):  # As pandas writes dates in JSON.
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    example = _EXAMPLE.strftime(spelling or "%Y-%m-%d")
    if spelling and {"d", "m"} <= set(spelling) and read_as(text, spelling.translate(_SWAP)):
        raise CellError(f"{show(cell)} {OTHER_ORDER}. Write it like {example!r}.")
    others = _by_shape(spelling in CLOCKS).get(_shape(text[:50]), ())
    readings = {moment for other in others if (moment := read_as(text, other))}
    if len(readings) == 1:
        return readings.pop()
    cause = "could have its day and month swapped" if readings else "is not a date"
    raise CellError(f"{show(cell)} {cause}. Write it like {example!r}, or null if missing.")


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", text))


@cache
def _by_shape(is_clock: bool) -> dict[str, list[str]]:
    """Trying every spelling on each cell would take milliseconds."""
    found = defaultdict(list)
    for spelling in SPELLINGS:
        # Beside a month in digits, a year of two digits could as well be the day.
        if (
            spelling
            and (spelling in CLOCKS) == is_clock
            and not ("%y" in spelling and "%m" in spelling)
        ):
            found[_shape(_EXAMPLE.strftime(spelling))].append(spelling)
    return dict(found)
