"""Labelled rows and their splits, whatever kind of input they hold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.arrays import Array, Floats, Ints
from demur.errors import InputError, show
from demur.inputs.table import Table
from demur.schema.base import Label
from demur_training import splits
from demur_training.problem import Problem
from demur_training.targets import (
    Task,
    class_indices,
    find_labels,
    has_label,
    has_targets,
    infer_task,
    target_values,
)


@dataclass(frozen=True)
class Examples:
    table: Table
    """The rows that have a target, less `outliers`."""
    outliers: Table
    """The rows with an OOD label."""
    labels: list[Label] | None
    """None for regression."""
    truth: Array
    """Class indices (rows,), or values (rows, targets)."""
    split: splits.Split
    time: str | None
    notes: list[str]
    """What was inferred, for the summary."""

    @property
    def held_out(self) -> Ints:
        """The rows that the finished model is judged on."""
        return self.split.backtest if len(self.split.backtest) else self.split.calibration

    @property
    def target_scales(self) -> tuple[Floats, Floats]:
        """The centre and the spread of each regression target."""
        trained = self.truth[self.split.train]
        spread = trained.std(axis=0)
        return trained.mean(axis=0), np.where(spread > 0, spread, self.truth.std(axis=0))


class Labelled(NamedTuple):
    table: Table
    outliers: Table
    labels: list[Label] | None
    truth: Array
    notes: list[str]


def read_targets(source: Table, problem: Problem) -> Labelled:
    _check_names(source, problem)
    table, outliers, notes = _usable_rows(source, problem)
    task, hint = infer_task(table, problem.targets, problem.task)
    labels, truth = _read_truth(table, problem.targets, task)
    return Labelled(table, outliers, labels, truth, [*notes, hint] if hint else notes)


def split_rows(
    rows: Labelled, problem: Problem, times: Floats | None, keys: Callable[[], Array]
) -> splits.Split:
    """`keys` hashes each row's inputs, and is called only if the split is at random."""
    groups = splits.row_keys(rows.table, [problem.group], problem.seed) if problem.group else None
    if times is not None:
        return splits.split_in_time(times, groups)
    if groups is None:
        groups = splits.separate_common_rows(keys(), problem.seed)
    if problem.seen_rows:
        return splits.split_unseen(groups, rows.table.lines < problem.seen_rows)
    strata = rows.truth if rows.labels else np.zeros(len(rows.table), np.int64)
    return splits.split_at_random(groups, strata, problem.seed)


def _check_names(table: Table, problem: Problem) -> None:
    if problem.media and list(table.columns) == [problem.column]:
        raise InputError(
            f"{table.source} has no labels. A folder needs one inside for each class, an .npz a y."
        )
    ordering = [name for name in (problem.time, problem.group) if name]
    for name in (*problem.targets, *problem.drop, *problem.keep, *problem.categories, *ordering):
        table.column(name)
    for names in ([*problem.drop, *problem.keep, *problem.categories], ordering):
        for name, count in Counter([*problem.targets, *names]).items():
            if count > 1:
                raise InputError(f"The options name {show(name)} twice. Give it one job.")


def _usable_rows(source: Table, problem: Problem) -> tuple[Table, Table, list[str]]:
    is_outlier = has_label(source, problem.targets[0], problem.ood_labels, required=True)
    labelled = has_targets(source, problem.targets)
    usable = labelled & ~is_outlier
    if usable.sum() < splits.FEWEST_ROWS:
        raise InputError(
            f"{source.source} has {usable.sum()} rows with a target to learn from. "
            f"Training and calibrating take at least {splits.FEWEST_ROWS}."
        )
    notes = [] if labelled.all() else [f"Left out {(~labelled).sum():,} rows without a target."]
    return source if usable.all() else source.take(usable), source.take(is_outlier), notes


def _read_truth(table: Table, targets: list[str], task: Task) -> tuple[list[Label] | None, Array]:
    if task == "classification":
        labels = find_labels(table, targets[0])
        return labels, class_indices(table, targets[0], labels)
    values = target_values(table, targets)
    for name, column in zip(targets, values.T, strict=True):
        if np.ptp(column) == 0:
            raise InputError(
                f"Every row has {column[0]:g} as its {name}: there is nothing to learn."
            )
        if np.count_nonzero(column) > 10 and np.isclose(column[-1], column[:-1].sum(), rtol=1e-4):
            problem = "this is the sum of the rows above. Remove the line of totals."
            raise table.cell_error(name, len(column) - 1, problem)
    return None, values
