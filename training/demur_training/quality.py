"""Judge a bundle on labelled rows, through the code that serves."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from demur.arrays import Array, Bools, Floats, Measured
from demur.errors import InputError
from demur.inputs.table import Table
from demur.predictor import Predictor
from demur.schema.base import label_key
from demur.schema.manifest import Manifest, Quality
from demur.scoring.classification import ClassAnswer
from demur.scoring.conformal import smallest_level
from demur.scoring.decision import Decision
from demur_training.targets import (
    UNKNOWN_CLASS,
    class_indices,
    has_label,
    has_targets,
    target_values,
)

LEVELS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
CALIBRATION_BINS = 15
_OVERFLAGGED = 3
_BY_CHANCE = 0.02


@dataclass(frozen=True)
class Evaluation:
    manifest: Manifest
    decision: Decision
    """On the rows that have a target that the model knows."""
    truth: Array
    outliers: Decision | None
    """On the rows that are known to be out of distribution."""
    left_out: int
    """How many rows had no target."""

    @property
    def errors(self) -> Floats:
        """1 for a wrong class, or the squared error of each target. Shape: (rows, targets)."""
        answer = self.decision.answer
        if isinstance(answer, ClassAnswer):
            return np.asarray(answer.predicted != self.truth, float)[:, None]
        return np.asarray(np.square(answer.mean - self.truth))

    @property
    def covered(self) -> Bools:
        """Whether the set or interval holds the truth. Shape: (rows, targets)."""
        answer = self.decision.answer
        if isinstance(answer, ClassAnswer):
            return np.take_along_axis(answer.in_set, self.truth[:, None], axis=1)
        return (answer.low <= self.truth) & (self.truth <= answer.high)

    @property
    def levels(self) -> list[float]:
        """The usual OOD levels that the calibration set supports, and the default one."""
        lowest = smallest_level(len(self.manifest.gate.calibration))
        return sorted({self.manifest.policy.ood_level, *(x for x in LEVELS if x >= lowest)})


@dataclass(frozen=True)
class Group:
    """The rows of one class or one category."""

    name: str
    rows: int
    flagged: dict[float, int]
    """By OOD level."""
    coverage: float


def labelled_rows(manifest: Manifest, table: Table) -> tuple[Bools, Bools, Array]:
    """Mark the rows with a known target and those with a foreign label, and read the targets."""
    head = manifest.head
    foreign = has_label(table, head.target_names[0], manifest.training.ood_labels)
    known = has_targets(table, head.target_names) & ~foreign
    if head.task == "regression":
        return known, foreign, target_values(table.take(known), head.target_names)
    truth = class_indices(table, head.target, head.labels)
    foreign |= known & (truth == UNKNOWN_CLASS)
    return known & ~foreign, foreign, truth[known & ~foreign]


def evaluate(
    predictor: Predictor,
    table: Table,
    outliers: Table | None = None,
    measured: Measured | None = None,
) -> Evaluation:
    """Rows of `table` with a label that the model lacks count among the outliers.

    `measured` spares running the graph on `table`, where that has been done.
    """
    manifest = predictor.manifest
    known, foreign, truth = labelled_rows(manifest, table)
    if not known.any():
        targets = " and ".join(manifest.head.target_names)
        raise InputError(f"No row of {table.source} has a value of {targets} that the model knows.")
    measured = measured or predictor.measure_table(table)
    strange = measured.take(foreign)
    if outliers:
        strange = Measured.join([strange, predictor.measure_table(outliers)])
    decide = predictor.decider.decide
    return Evaluation(
        manifest,
        decide(*measured.take(known), manifest.policy),
        truth,
        decide(*strange, manifest.policy) if len(strange.cells) else None,
        int((~known & ~foreign).sum()),
    )


def summarise(evaluation: Evaluation, measured_on: str) -> Quality:
    """Return the figures over all rows, the flagged ones included."""
    answer, truth = evaluation.decision.answer, evaluation.truth
    error, coverage = evaluation.errors.mean(axis=0), evaluation.covered.mean(axis=0)
    if isinstance(answer, ClassAnswer):
        counts, confidence, accuracy = reliability(evaluation)
        own = answer.probabilities[np.arange(len(truth)), truth]
        figures = {
            "accuracy": 1 - error,
            "log_loss": -np.log(own.clip(1e-15)).mean(keepdims=True),
            "calibration_error": [np.average(np.abs(confidence - accuracy), weights=counts)],
            "coverage": coverage,
            "set_size": [answer.in_set.sum(axis=1).mean()],
        }
    else:
        figures = {
            "rmse": np.sqrt(error),
            "r2": 1 - error / np.maximum(truth.var(axis=0), np.finfo(np.float32).tiny),
            "coverage": coverage,
            "interval_width": (answer.high - answer.low).mean(axis=0),
        }
    return Quality(
        rows=len(truth),
        measured_on=measured_on,
        flag_rate=evaluation.decision.is_ood.mean(),
        targets={
            target: {name: float(values[index]) for name, values in figures.items()}
            for index, target in enumerate(evaluation.manifest.head.target_names)
        },
    )


def reliability(evaluation: Evaluation) -> tuple[Array, Floats, Floats]:
    """Return the rows, mean confidence and accuracy of each confidence bin that has any rows."""
    assert isinstance(evaluation.decision.answer, ClassAnswer)
    confidence = evaluation.decision.answer.probabilities.max(axis=1)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    _, position, counts = np.unique(bins, return_inverse=True, return_counts=True)
    correct = 1 - evaluation.errors[:, 0]
    return (
        counts,
        np.bincount(position, confidence) / counts,
        np.bincount(position, correct) / counts,
    )


def class_groups(evaluation: Evaluation) -> list[Group]:
    head = evaluation.manifest.head
    if head.task != "classification":
        return []
    names = [f"{head.target} = {label_key(label)}" for label in head.labels]
    return _groups(evaluation, names, evaluation.truth)


def category_groups(evaluation: Evaluation) -> list[Group]:
    schema, groups = evaluation.manifest.inputs, []
    for slot, column in enumerate(schema.slots if schema.kind == "table" else []):
        if column.kind == "category":
            names = [f"{column.name} = {name}" for name in ("(rare categories)", *column.common)]
            codes = np.nan_to_num(evaluation.decision.cells[:, slot], nan=-1).astype(int)
            groups += _groups(evaluation, names, codes)
    return groups


def overflagged(evaluation: Evaluation) -> list[Group]:
    """Return the groups flagged at over three times a level, and more than chance explains."""

    def is_excessive(group: Group, level: float) -> bool:
        flagged = group.flagged.get(level, 0)
        unlikely = flagged > 1 and bdtrc(flagged - 1, group.rows, level) < _BY_CHANCE / max(
            1, len(groups) / 100
        )
        return bool(unlikely and flagged > _OVERFLAGGED * level * group.rows)

    levels = {evaluation.manifest.policy.ood_level, 0.05}
    groups = class_groups(evaluation) + category_groups(evaluation)
    return [group for group in groups if any(is_excessive(group, level) for level in levels)]


def _groups(evaluation: Evaluation, names: list[str], codes: Array) -> list[Group]:
    def tally(values: Array) -> Array:
        return np.bincount(codes[codes >= 0], values[codes >= 0], len(names))

    rows, covered = tally(np.ones(len(codes))), tally(evaluation.covered.mean(axis=1))
    flagged = {level: tally(evaluation.decision.p_value <= level) for level in evaluation.levels}
    return [
        Group(
            name,
            int(rows[i]),
            {level: int(f[i]) for level, f in flagged.items()},
            covered[i] / rows[i],
        )
        for i, name in enumerate(names)
        if rows[i]
    ]
