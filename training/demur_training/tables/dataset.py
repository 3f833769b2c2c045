"""A table made ready to learn from: its schema, encoded rows, targets and splits."""

from dataclasses import dataclass

import numpy as np

from demur.arrays import Floats
from demur.errors import InputError, show
from demur.inputs.table import Table
from demur.inputs.table_encoder import TableEncoder
from demur.schema.table import TableSchema
from demur_training import splits
from demur_training.examples import Examples, read_targets, split_rows
from demur_training.problem import Problem
from demur_training.tables.columns import fit_schema, with_every_category, with_rarities_of
from demur_training.tables.notes import (
    column_notes,
    label_notes,
    spelling_notes,
    split_notes,
    value_notes,
)
from demur_training.tables.roles import Role, infer_role
from demur_training.tables.time_order import infer_time_column, read_times, time_counters

MAX_FEATURES = 2_000


@dataclass(frozen=True)
class Dataset(Examples):
    schema: TableSchema
    roles: dict[str, Role]
    inputs: Floats

    @property
    def cells(self) -> Floats:
        return self.inputs


def prepare(source: Table, problem: Problem) -> Dataset:
    labelled = read_targets(source, problem)
    table, outliers, labels, truth, notes = labelled
    excluded = [*problem.targets, *problem.drop]
    roles = {name: _role(table, name, problem) for name in table.columns if name not in excluded}
    features = _feature_names(roles)
    time = problem.time or (infer_time_column(roles) if problem.infer_time else None)
    times = read_times(table, time, roles) if time else None
    counters = time_counters(table, roles, time, times)

    split = split_rows(
        labelled, problem, times, lambda: splits.row_keys(table, features, problem.seed)
    )

    schema = fit_schema(table, split.train, roles, excluded, counters)
    schema = schema.model_copy(update={"missing": problem.missing})
    schema = with_rarities_of(schema, table.take(np.r_[split.validation, split.calibration]))
    if not any(column.gated for column in schema.features):
        raise InputError(
            "Every input only tells the time, which leaves nothing to judge a row by. "
            "Add a column that describes the row."
        )
    notes += [*column_notes(schema), *split_notes(problem, time, roles)]
    notes += value_notes(
        table, features if labels else [*features, *problem.targets], problem.targets
    )
    texts = {
        c.name: c.common + c.rare
        for c in with_every_category(schema, table).features
        if c.kind == "category"
    }
    if labels:
        notes += label_notes(labels, truth[split.train])
        texts[problem.targets[0]] = [str(label) for label in labels]
    notes += spelling_notes(texts)
    inputs = TableEncoder(schema).encode_table(table)
    return Dataset(table, outliers, labels, truth, split, time, notes, schema, roles, inputs)


def _role(table: Table, name: str, problem: Problem) -> Role:
    if name == problem.group:
        return Role("ignored", "the group")
    if name in problem.categories:
        return Role("category")
    return infer_role(table, name, keep=name in problem.keep)


def _feature_names(roles: dict[str, Role]) -> list[str]:
    features = [name for name, role in roles.items() if role.kind != "ignored"]
    if not features:
        ignored = "".join(f" {show(name)} is {role.reason}." for name, role in roles.items())
        raise InputError(f"No column is left to learn from.{ignored} --keep COL uses one anyway.")
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"{len(features):,} input columns are too many; the limit is {MAX_FEATURES:,}."
        )
    return features
