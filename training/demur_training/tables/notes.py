"""What training inferred about a table, and what the user should look at, in words."""

import unicodedata
from collections import defaultdict

import numpy as np

from demur.arrays import Array
from demur.errors import show
from demur.inputs.cells import MISSING_NUMBER
from demur.inputs.table import Table
from demur.schema.base import Label
from demur.schema.table import TableSchema
from demur_training.problem import Problem
from demur_training.tables.roles import Role

_MOST_OF_THE_VARIANCE = 0.8


def column_notes(schema: TableSchema) -> list[str]:
    notes = []
    for column in schema.columns:
        if column.kind == "ignored":
            notes.append(f"Dropped {column.name}: {column.reason}.")
        elif column.kind == "date":
            notes.append(
                f"{column.name} is a date ({column.format or 'ISO 8601'}), used as "
                f"{', '.join(column.parts)}. No row is flagged for it."
            )
        elif not column.gated:
            notes.append(
                f"{column.name} only counts time. It is used, but no row is flagged for it."
            )
    if any(column.kind == "ignored" and " id" in column.reason for column in schema.columns):
        notes.append("To use a dropped column anyway, pass --keep COL.")
    return notes


def split_notes(problem: Problem, time: str | None, roles: dict[str, Role]) -> list[str]:
    notes = []
    if not time and problem.infer_time and any(role.kind == "date" for role in roles.values()):
        notes.append(
            "Split at random, since no single, complete date column orders the rows. "
            "If they have an order, pass --time COL."
        )
    if time:
        undo = "" if problem.time else " If order does not matter, pass --no-time."
        notes.append(
            f"Split in order of {time}: trained on the earliest rows, calibrated on late ones and "
            f"backtested on the latest.{undo}"
        )
    if problem.group:
        notes.append(
            f"Rows with the same {problem.group} stay in one split. They are alike, so the flag "
            "rate and coverage of new groups vary more than the row count suggests."
        )
    return notes


def label_notes(labels: list[Label], trained: Array) -> list[str]:
    notes = []
    counts = np.bincount(trained, minlength=len(labels))
    if scarce := [label for label, count in zip(labels, counts, strict=True) if count < 10]:
        notes.append(
            f"These classes have under 10 training rows: {show(scarce)}. They are seldom predicted "
            "and, being hard to rule out, may stand in many prediction sets."
        )
    if blanks := [label for label in labels if label in MISSING_NUMBER]:
        notes.append(
            f"{show(blanks)} is taken as a class. If it means no label, empty those cells."
        )
    return notes


def spelling_notes(values_by_column: dict[str, list[str]]) -> list[str]:
    """Point out values that may be one value, typed in two ways. Only the user can know."""
    notes = []
    for name, values in values_by_column.items():
        spellings = defaultdict(list)
        for value in values:
            spellings[unicodedata.normalize("NFKC", value).casefold().rstrip(".")].append(value)
        if alike := [group for group in spellings.values() if len(group) > 1]:
            notes.append(
                f"{name} has values that differ only in case or form, and they are kept apart: "
                f"{show(alike)}. If they mean the same, spell them alike and train again."
            )
    return notes


def value_notes(table: Table, names: list[str], targets: list[str]) -> list[str]:
    """Point out numbers that are more likely a code or a slip than a measurement."""
    notes = []
    for name in names:
        cells = table.column(name)
        if cells.dtype == object:
            continue
        lowest = np.nanmin(cells)
        is_lowest = cells == lowest
        if lowest <= -99 and is_lowest.sum() >= 5 and not (cells[~is_lowest] < lowest / 2).any():
            notes.append(
                f"{name} is {lowest:g} in {is_lowest.sum():,} rows, far from all else, and that is "
                f"learned as a real value. If it means missing, pass --na {lowest:g}."
            )
        if name in targets:
            squares = np.square(cells - cells.mean())
            if squares.max() > _MOST_OF_THE_VARIANCE * squares.sum():
                row = squares.argmax()
                notes.append(
                    f"Line {table.lines[row]} has {cells[row]:g} as its {name}, which outweighs "
                    "all other rows. If it is a slip, remove it and train again."
                )
    return notes
