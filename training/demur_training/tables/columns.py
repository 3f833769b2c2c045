"""Describe each column by what the training rows hold."""

import math
from collections import Counter

import numpy as np

from demur.arrays import Array, Floats, Ints
from demur.inputs.cells import MISSING_NUMBER, as_category, as_number
from demur.inputs.table import Table
from demur.schema.table import (
    CategoryColumn,
    Column,
    DateColumn,
    Feature,
    IgnoredColumn,
    NumberColumn,
    Rarity,
    TableSchema,
)
from demur_training.tables.roles import Role

COMMON_ROWS = 5
"""A category needs this many rows for an embedding of its own, or to be shown to a caller."""
MAX_COMMON = 10_000


def fit_schema(
    table: Table, rows: Ints, roles: dict[str, Role], excluded: list[str], ungated: list[str]
) -> TableSchema:
    """Describe the columns by the training `rows` alone, so that calibration rows stay fresh."""
    columns: list[Column] = []
    for name, role in roles.items():
        cells, gated = table.column(name)[rows], name not in ungated
        if role.dates and role.kind == "date":
            columns.append(
                DateColumn(name=name, format=role.dates.spelling, parts=role.dates.parts)
            )
        elif role.kind == "category":
            columns.append(_category_column(name, cells, gated))
        elif role.kind == "number" and not np.isnan(cells).all():
            columns.append(_number_column(name, cells, gated))
        else:
            columns.append(IgnoredColumn(name=name, reason=role.reason or "empty in training rows"))
    return TableSchema(columns=columns, excluded=excluded)


def with_rarities_of(schema: TableSchema, table: Table) -> TableSchema:
    """Make an odd cell, such as a missing value, no stranger than it is rare in `table`.

    Otherwise a few calibration rows with one would lift the threshold for every kind of outlier.
    """
    events = {column.name: _odd_cells(column, table) for column in schema.features}
    # If several columns each had their first such cell here, others soon will: in a wide table
    # that is common, though no one column shows it.
    firsts = Counter(
        key
        for column in schema.features
        for key, count in events[column.name].items()
        if count == 1 and getattr(column, key) is None
    )
    columns = list(schema.columns)
    for index, column in enumerate(columns):
        lowered = {}
        for key, own in events.get(column.name, {}).items():
            if count := max(own, firsts[key] if firsts[key] > 1 else 0):
                rarities = getattr(column, key), rarity(count, len(table))
                lowered[key] = min(value for value in rarities if value is not None)
        columns[index] = column.model_copy(update=lowered)
    return schema.model_copy(update={"columns": columns})


def _odd_cells(column: Feature, table: Table) -> dict[str, int]:
    """Count the cells behind each of the column's rarities."""
    cells = table.column(column.name)
    if column.kind == "date":
        return {}
    if column.kind == "category":
        counts = _count(cells)
        unseen = counts.keys() - {None, *column.common, *column.rare}
        return {"missing_rarity": _missing(counts), "unseen_rarity": sum(counts[c] for c in unseen)}
    if cells.dtype == object:
        cells = np.array([as_number(cell) for cell in cells])
    return {
        "missing_rarity": int(np.isnan(cells).sum()),
        "negative_rarity": int((cells < 0).sum()),
        "far_rarity": int(((cells < column.bounds[0]) | (cells > column.bounds[1])).sum()),
    }


def with_every_category(schema: TableSchema, table: Table) -> TableSchema:
    """Add the table's other categories as rare ones, so that none is rejected for being unseen.

    This comes after calibration, which met them as unseen, and only lowers their scores.
    """
    columns = list(schema.columns)
    for index, column in enumerate(columns):
        if column.kind == "category":
            rare = {*_count(table.column(column.name)), *column.rare} - {None, *column.common}
            columns[index] = column.model_copy(update={"rare": sorted(map(str, rare))})
    return schema.model_copy(update={"columns": columns})


def rarity(events: int, rows: int) -> Rarity:
    return math.log(rows / events) if events else None


def _number_column(name: str, cells: Floats, gated: bool) -> NumberColumn:
    known = cells[~np.isnan(cells)]
    # Several rows lie beyond each end, so that neither gives away an extreme.
    tail = min(0.5, max(0.005, COMMON_ROWS / len(known)))
    low, centre, high = np.quantile(known, [tail, 0.5, 1 - tail]).tolist()
    margin = (high - low) / 8 or float(known.std()) or abs(centre) / 8 or 0.125
    width = float(np.ptp(known)) or 8 * margin
    return NumberColumn(
        name=name,
        centre=rounded(centre, margin / 10),
        usual=(rounded(low, margin / 2), rounded(high, margin / 2)),
        margin=float(f"{margin:.2g}"),
        missing_rarity=rarity(len(cells) - len(known), len(cells)),
        bounds=(
            rounded(float(known.min()) - width, width / 10),
            rounded(float(known.max()) + width, width / 10),
        ),
        negative_rarity=0 if known.min() < 0 else None,
        gated=gated,
    )


def rounded(value: float, step: float) -> float:
    """Round to the largest power of ten within `step`."""
    return round(value, -math.floor(math.log10(step))) + 0.0


def _category_column(name: str, cells: Array, gated: bool) -> CategoryColumn:
    counted = _count(cells)
    counts = {category: count for category, count in counted.items() if category is not None}
    ranked = sorted(counts, key=lambda category: (-counts[category], category))
    common = [category for category in ranked[:MAX_COMMON] if counts[category] >= COMMON_ROWS]
    return CategoryColumn(
        name=name,
        common=common,
        rare=sorted(ranked[len(common) :]),
        missing_rarity=rarity(_missing(counted), len(cells)),
        # Good and Turing: a new category turns up about as often as one that was seen just once.
        unseen_rarity=rarity(sum(count == 1 for count in counts.values()), len(cells)),
        gated=gated,
    )


def _missing(counts: Counter[str | None]) -> int:
    """`NA` may be a real category, but whoever loads the file with pandas will send null for it."""
    return sum(n for cell, n in counts.items() if cell is None or cell in MISSING_NUMBER)


def _count(cells: Array) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[as_category(cell)] += count
    return counts
