"""Read the target columns: what task they pose, and their values as numbers."""

import re
from typing import Literal

import numpy as np

from demur.arrays import Array, Bools, Floats, Ints
from demur.errors import InputError, show, suggest
from demur.inputs.cells import CellError, as_category, as_number
from demur.inputs.table import Table
from demur.schema.base import Label, label_key
from demur_training.tables.roles import refuse_spoilt_numbers, require_finite

type Task = Literal["classification", "regression"]

MAX_CLASSES = 2_000
UNKNOWN_CLASS = -1
_FEW_VALUES = 20


def categories(table: Table, name: str) -> Array:
    """Return each row's category in its one spelling, or None."""
    cells = table.column(name)
    if cells.dtype != object:
        require_finite(table, name)
    return np.array([as_category(cell) for cell in cells.tolist()], object)


def has_targets(table: Table, targets: list[str]) -> Bools:
    present = np.ones(len(table), bool)
    for name in targets:
        cells = table.column(name)
        present &= categories(table, name) != None if cells.dtype == object else ~np.isnan(cells)  # noqa: E711
    return present


def has_label(table: Table, target: str, labels: list[str], *, required: bool = False) -> Bools:
    """Mark the rows with any of the labels. If `required`, a label with no row is an error."""
    found = np.zeros(len(table), bool)
    for label in labels:
        spelt = categories(table, target)
        matches = spelt == as_category(label)
        if required and not matches.any():
            known = [category for category in dict.fromkeys(spelt) if category][:MAX_CLASSES]
            raise InputError(f"No row has {show(label)} as its {target}. {suggest(label, known)}")
        found |= matches
    return found


def infer_task(table: Table, targets: list[str], asked: Task | None) -> tuple[Task, str]:
    """Return the task and, where the choice may surprise, a note on it."""
    first = table.column(targets[0])
    if len(targets) > 1:
        if asked == "classification":
            raise InputError("A classifier has one --target. Train a model for each.")
        return "regression", ""
    if asked:
        return asked, ""
    if first.dtype == object:
        refuse_spoilt_numbers(table, targets[0])
        return "classification", ""
    distinct = len(np.unique(first))
    if distinct <= 2:
        return "classification", ""
    hint = (
        f"{targets[0]} has only {distinct} values, and is treated as a quantity. "
        "If they are classes, pass --task classification."
    )
    return "regression", hint if distinct <= _FEW_VALUES else ""


def array_task(table: Table, targets: list[str]) -> Task | None:
    """Beside arrays of images, whole numbers that often repeat are classes, as is the custom."""
    if len(targets) > 1 or targets[0] not in table.columns:
        return None
    if (values := table.column(targets[0])).dtype == object:
        return None
    repeat = len(np.unique(values)) <= len(values) / 5
    return "classification" if repeat and (values[~np.isnan(values)] % 1 == 0).all() else None


def find_labels(table: Table, name: str) -> list[Label]:
    """Return the classes in order, with the type and spelling that they have in the file."""
    found = sorted(set(categories(table, name)))
    if len(found) < 2:
        raise InputError(
            f"Every usable row has {show(found[0])} as its {name}: there is nothing to learn."
        )
    if len(found) > min(MAX_CLASSES, len(table) / 2):
        raise InputError(
            f"{show(name)} has {len(found):,} classes in {len(table):,} rows, such as "
            f"{show(found[:3])}. The limit is {MAX_CLASSES:,}, with two rows a class on average. "
            "Is it the right --target?"
        )
    if found == ["false", "true"]:
        return [False, True]
    if table.column(name).dtype != object:
        return sorted(int(text) if re.fullmatch(r"-?\d+", text) else float(text) for text in found)
    spelling = {as_category(cell): cell for cell in dict.fromkeys(table.column(name).tolist())}
    return [spelling[category] for category in found]


def class_indices(table: Table, name: str, labels: list[Label]) -> Ints:
    """Return each row's position in `labels`, or `UNKNOWN_CLASS`."""
    index = {as_category(label_key(label)): position for position, label in enumerate(labels)}
    if labels == [False, True]:  # Equally true of [0, 1]: a file may spell them either way.
        index |= {"0": 0, "1": 1, "false": 0, "true": 1}
    return np.array([index.get(text, UNKNOWN_CLASS) for text in categories(table, name)], np.int64)


def target_values(table: Table, targets: list[str]) -> Floats:
    """Return the numbers to regress on. Shape: (rows, targets)."""
    for name in targets:
        cells = table.column(name)
        if cells.dtype != object:
            require_finite(table, name)
            continue
        for row, cell in enumerate(cells):
            try:
                as_number(cell)
            except CellError:
                problem = f"{show(cell)} is not a number, which a regression target must be."
                raise table.cell_error(name, row, problem) from None
    return np.column_stack([table.column(name).astype(np.float64) for name in targets])
