"""Order rows in time, and find the columns that only count it."""

import re

import numpy as np

from demur.arrays import Floats
from demur.errors import InputError, show
from demur.inputs.table import Table
from demur_training.tables.dates import find_dates
from demur_training.tables.roles import Role

_FEWEST_MOMENTS = 10
_SECONDS_A_MONTH = 30.44 * 86_400
_NAMED_AS_TIME = re.compile(r"(?i:time|date|epoch|created|updated|(^|_)(ts|at)$)|[a-z]At$")


def infer_time_column(roles: dict[str, Role]) -> str | None:
    """Return the only date column, if it is complete and varied enough to split by."""
    dated = {name: r.dates for name, r in roles.items() if r.dates and not r.dates.is_clock}
    if len(dated) != 1:
        return None
    [(name, dates)] = dated.items()
    usable = not np.isnan(dates.seconds).any() and len(np.unique(dates.seconds)) >= _FEWEST_MOMENTS
    return name if usable else None


def read_times(table: Table, name: str, roles: dict[str, Role]) -> Floats:
    """Return seconds for a column of dates, and the values themselves for one of numbers."""
    dates = roles[name].dates if name in roles else find_dates(table, name)
    times = dates.seconds if dates else table.column(name)
    if times.dtype == object:
        raise InputError(f"--time needs dates or numbers, but {show(name)} holds {show(times[0])}.")
    if (missing := np.flatnonzero(np.isnan(times))).size:
        raise table.cell_error(name, int(missing[0]), "--time needs a value in every row.")
    return times


def time_counters(
    table: Table, roles: dict[str, Role], time: str | None, times: Floats | None
) -> list[str]:
    """Name the columns whose future values will be new only because time has passed."""
    found = [
        name
        for name, role in roles.items()
        if role.kind == "number" and _is_timestamp(name, table.column(name))
    ]
    if times is None:
        return found
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    is_dated = time in roles and roles[time].kind == "date"
    for name, role in roles.items():
        if role.kind in ("number", "category") and name not in found:
            cells = table.column(name)[order]
            known = cells != "" if cells.dtype == object else ~np.isnan(cells)
            changes = np.flatnonzero(cells[known][1:] != cells[known][:-1]) + 1
            if (role.kind == "number" and _counts(np.diff(cells[known])[changes - 1])) or (
                is_dated and _follows_the_calendar(ordered[known][changes])
            ):
                found.append(name)
    return found


def _counts(steps: Floats) -> bool:
    """Whether a number only ever goes one way. A setting changed once or twice does not."""
    is_monotone = (steps > 0).all() or (steps < 0).all()
    return bool(
        len(steps) and is_monotone and (len(steps) >= _FEWEST_MOMENTS or (steps == 1).all())
    )


def _follows_the_calendar(changed_at: Floats) -> bool:
    """Whether a value changes each month, quarter, half or year."""
    months = np.diff(changed_at) / _SECONDS_A_MONTH
    return any(
        len(months) and (np.abs(months / period - 1) < 0.25).all() for period in (1, 3, 6, 12)
    )


def _is_timestamp(name: str, numbers: Floats) -> bool:
    """Whether the column holds Unix times since 1985, in any unit, or a spreadsheet's dates."""
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    is_named = bool(_NAMED_AS_TIME.search(name))
    if any(low >= 5e8 * unit and high <= 5e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return is_named or bool((np.diff(numbers) >= 0).all())
    return is_named and bool(low >= 30_000 and high <= 60_000)
