"""The tables, and the ways in which each is split into rows to learn from and rows to judge by."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from demur.inputs.files.reading import read_table
from demur.inputs.table import Table
from demur_training.problem import Problem
from demur_training.splits import row_keys, separate_common_rows
from demur_training.tables.dataset import Dataset, prepare
from demur_training.targets import categories, class_indices, target_values

CLASSIFICATION = {
    "adult": "income",
    "electricity": "class",
    "letter_recognition": "letter",
    "dry_bean": "Class",
    "mammography": "calcification",
    "pendigits": "digit",
    "digits": "digit",
    "yeast": "site",
    "mice_protein": "class",
}
REGRESSION = {
    "california_housing": "median_house_value",
    "bike_sharing_hourly": "cnt",
    "power_plant": "power_output",
    "wine_quality": "quality",
    "concrete": "compressive_strength",
    "energy_efficiency": "heating_load",
}
TARGETS = CLASSIFICATION | REGRESSION
MANY_CLASSES = ("letter_recognition", "dry_bean", "pendigits", "digits", "yeast", "mice_protein")
SHIFTS = ("first feature", "second feature", "cluster")
_NOT_INPUTS = ("cooling_load", "mouse", "sequence")
_OOD_ROWS = 2_000
_TEST_SEED = 2027


@dataclass(frozen=True)
class Case:
    table: str
    kind: str
    """`random`, `unseen classes`, or one of `SHIFTS`."""
    seed: int


@dataclass(frozen=True)
class Trial:
    """What every method is given for one case."""

    problem: Problem
    dataset: Dataset
    test: Table
    truth: np.ndarray
    outliers: dict[str, Table]
    target_scale: float


def all_cases(tables: list[str], seeds: int) -> list[Case]:
    def kinds(table: str) -> list[str]:
        if table in REGRESSION:
            return ["random", *SHIFTS]
        return ["random", "unseen classes"] if table in MANY_CLASSES else ["random"]

    return [Case(t, kind, seed) for seed in range(seeds) for t in tables for kind in kinds(t)]


@cache
def load(folder: Path, name: str) -> Table:
    if name == "digits":
        pixels, digit = load_digits(return_X_y=True)
        columns = {f"pixel{i}": column for i, column in enumerate(pixels.T)}
        return Table(name, columns | {"digit": digit.astype(float)}, np.arange(len(digit)))
    table = read_table(folder / f"{name}.csv")
    columns = {key: cells for key, cells in table.columns.items() if key not in _NOT_INPUTS}
    return Table(name, columns, table.lines)


def build_trial(folder: Path, case: Case, develop: bool) -> Trial:
    """One fixed fifth of each table is for testing.

    With `develop`, that fifth is left out altogether, and other rows, classes and shifts judge.
    """
    table, target = load(folder, case.table), TARGETS[case.table]
    inputs = [name for name in table.columns if name != target]
    generator = np.random.default_rng([case.seed, develop])
    real = row_keys(table, inputs, 0)
    scale = table.column(target).std() if case.table in REGRESSION else 1.0
    is_test = _a_fifth(table, inputs, _TEST_SEED)
    if develop:
        table = table.take(~is_test)
        is_test = _a_fifth(table, inputs, case.seed)

    outliers = {}
    if case.kind in SHIFTS:
        is_test = _shifted(table, target, case.kind, develop)
    elif case.kind == "unseen classes":
        labels = categories(table, target)
        classes = sorted(set(labels))
        unseen = np.isin(labels, generator.choice(classes, round(len(classes) / 5), replace=False))
        outliers["unseen classes"] = table.take(
            generator.permutation(np.flatnonzero(unseen))[:_OOD_ROWS]
        )
        table, is_test = table.take(~unseen), is_test[~unseen]
    test = table.take(is_test)
    if case.kind == "random":
        sample = test.take(generator.permutation(len(test))[:_OOD_ROWS])
        for name, made in _corruptions(sample, inputs, generator).items():
            outliers[name] = made.take(~np.isin(row_keys(made, inputs, 0), real))

    task = "regression" if case.table in REGRESSION else "classification"
    # The test rows are not the latest ones, so the rest is not split by time either.
    problem = Problem([target], task, infer_time=False, seed=case.seed)
    dataset = prepare(table.take(~is_test), problem)
    if dataset.labels:
        truth = class_indices(test, target, dataset.labels)
    else:
        truth = target_values(test, [target])[:, 0]
    return Trial(problem, dataset, test, truth, outliers, scale)


def _a_fifth(table: Table, inputs: list[str], seed: int) -> np.ndarray:
    """Choose a fifth of the rows, keeping copies together."""
    chosen = np.zeros(len(table), bool)
    chosen[np.random.default_rng(seed).permutation(len(table))[: len(table) // 5]] = True
    keys = separate_common_rows(row_keys(table, inputs, 0), 0)
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    return chosen[first][unit]


def _numeric(table: Table, names: list[str]) -> tuple[list[str], np.ndarray]:
    names = [name for name in names if table.column(name).dtype != object]
    return names, np.column_stack([table.column(name) for name in names])


def _shifted(table: Table, target: str, kind: str, develop: bool) -> np.ndarray:
    _, values = _numeric(table, [name for name in table.columns if name != target])
    values = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    if kind == "cluster" and not develop:
        cluster = KMeans(2, n_init=4, random_state=0).fit_predict(values)
        return cluster == np.bincount(cluster).argmin()
    truth = table.column(target)
    ranked = np.argsort(-np.abs((truth - truth.mean()) @ values))
    feature = values[:, ranked[SHIFTS.index(kind)]]
    if develop and kind != "cluster":
        feature = -feature
    top = feature >= np.quantile(feature, 0.8)
    return top if top.mean() < 0.6 else feature > np.quantile(feature, 0.8)


def _corruptions(
    table: Table, inputs: list[str], generator: np.random.Generator
) -> dict[str, Table]:
    names, values = _numeric(table, inputs)
    rows = np.arange(len(table))

    def with_values(changed: np.ndarray) -> Table:
        return Table(table.source, table.columns | dict(zip(names, changed.T, strict=True)), rows)

    one_cell = values.copy()
    non_zero = np.where(np.nan_to_num(values) != 0, generator.random(values.shape), -1).argmax(1)
    one_cell[rows, non_zero] *= 100
    swapped = values.copy()
    first, second = generator.random(values.shape).argsort(axis=1).T[:2]
    swapped[rows, first], swapped[rows, second] = values[rows, second], values[rows, first]
    shuffled = {name: generator.permutation(cells) for name, cells in table.columns.items()}
    return {
        "one cell ×100": with_values(one_cell),
        "row ×10": with_values(values * 10),
        "shuffled columns": Table(table.source, shuffled, rows),
        "two columns swapped": with_values(swapped),
    }
