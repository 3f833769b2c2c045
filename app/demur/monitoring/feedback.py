"""Real accuracy and coverage, from labels that arrive late. Only sums are kept."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from demur.arrays import Floats
from demur.errors import InputError, show
from demur.inputs.cells import CellError, as_category, as_number
from demur.monitoring.instruments import Sample
from demur.monitoring.tallies import Tallies
from demur.schema.feedback import Outcome
from demur.schema.manifest import Manifest

LARGEST_ERROR = 100
"""Times a target's variance. One absurd row must not swamp a sum for good."""
_LENGTH_TOLERANCE = 32
"""An entry that is only slightly too long is validated, for a more specific error."""
# One note for all versions, so that a version that comes and goes leaves no file behind.
_TOTALS_KEY = "feedback"

type FeedbackTotals = dict[str, list[list[float]]]


def read_feedback_totals(tallies: Tallies) -> FeedbackTotals:
    """Return the sums of `Scorecard.sum_outcomes` so far, by scorecard key."""
    return dict(orjson.loads(tallies.read_note(_TOTALS_KEY) or "{}"))


@dataclass(frozen=True)
class Scorecard:
    """All that judging one version takes, so that it need not still be loaded."""

    name: str
    version: str
    key: str
    targets: list[str]
    variances: list[float] | None
    """None for a classifier."""
    classes: frozenset[str]

    @staticmethod
    def of(name: str, version: str, manifest: Manifest) -> Scorecard:
        head = manifest.head
        variances = [t.scale**2 for t in head.targets] if head.task == "regression" else None
        key = manifest.get_bundle_key(name, version)
        labels = head.labels if head.task == "classification" else []
        classes = frozenset(_spelt(label) or "" for label in labels)
        return Scorecard(name, version, key, head.target_names, variances, classes)

    def check_shapes(self, predictions: list[Any]) -> None:
        """Refuse an entry that is larger than this model's answers, before it is validated."""
        for index, entry in enumerate(predictions):
            for key in Outcome.model_fields if isinstance(entry, dict) else ():
                value, expected = (
                    entry.get(key),
                    self.classes if key == "prediction_set" else self.targets,
                )
                if (
                    isinstance(value, list | dict)
                    and len(value) > len(expected) + _LENGTH_TOLERANCE
                ):
                    raise InputError(
                        f"Row {index}: its `{key}` has {len(value):,} items, which is more than "
                        "this model's answers have.",
                        ("predictions", index, key),
                    )

    def sum_outcomes(self, outcomes: Iterable[Outcome]) -> Floats:
        """Return each target's rows, summed error and covered rows. Shape: (targets, 3)."""
        sums = np.zeros((len(self.targets), 3))
        judge = self._regression if self.variances else self._classification
        for index, outcome in enumerate(outcomes):
            try:
                if outcome.prediction is not None:
                    sums += judge(outcome)
            except CellError as error:
                problem = str(error).replace(", or null if missing", "")
                raise InputError(f"Row {index}: {problem}", ("predictions", index)) from None
        return sums

    def record(self, sums: Floats, tallies: Tallies) -> dict[str, dict[str, float]]:
        """Add `sums` to the totals of all workers, and return each target's figures so far."""
        with tallies.lock():
            totals = read_feedback_totals(tallies)
            totals[self.key] = (sums + totals.get(self.key, 0)).tolist()
            tallies.write_note(_TOTALS_KEY, orjson.dumps(totals).decode())
        figures = {}
        for target, (rows, error_sum, covered) in zip(self.targets, totals[self.key], strict=True):
            mean = error_sum / max(rows, 1)
            quality = {"rmse": math.sqrt(mean)} if self.variances else {"accuracy": 1 - mean}
            figures[target] = {"rows": rows} | (
                quality | {"coverage": covered / rows} if rows else {}
            )
        return figures

    def samples(self, totals: FeedbackTotals) -> Iterator[tuple[str, Sample]]:
        sums = totals.get(self.key) or [[0.0] * 3] * len(self.targets)
        for target, (rows, error_sum, covered) in zip(self.targets, sums, strict=True):
            labels = {"model": self.name, "version": self.version}
            labels |= {"target": target} if self.variances else {}
            for name, total in (
                ("demur_feedback_error", error_sum),
                ("demur_feedback_coverage", covered),
            ):
                yield name, (f"{name}_count", labels, rows)
                yield name, (f"{name}_sum", labels, total)

    def _classification(self, outcome: Outcome) -> list[tuple[float, ...]]:
        if outcome.prediction_set is None:
            raise CellError("a classifier's feedback needs the `prediction_set` that was served.")
        if (label := _spelt(outcome.label)) is None:
            raise CellError("the label is empty. Leave the row out.")
        # A new class is a real mistake of the model's. Another spelling of an old one is not.
        if label not in self.classes and (
            label.casefold() in self._folded or label.isdigit() not in self._digital
        ):
            raise CellError(
                f"the label {show(outcome.label)} is not spelt as the model's classes are: "
                f"{show(sorted(self.classes))}."
            )
        if len(outcome.prediction_set) > len(self.classes):
            raise CellError("its `prediction_set` has more classes than the model.")
        in_set = label in map(_spelt, outcome.prediction_set)
        return [(1, label != _spelt(outcome.prediction), in_set)]

    @cached_property
    def _folded(self) -> set[str]:
        return set(map(str.casefold, self.classes))

    @cached_property
    def _digital(self) -> set[bool]:
        return set(map(str.isdigit, self.classes))

    def _regression(self, outcome: Outcome) -> list[tuple[float, ...]]:
        judged: list[tuple[float, ...]] = []
        for target, variance in zip(self.targets, self.variances or (), strict=True):
            label, prediction = (
                as_number(self._part(outcome, key, target)) for key in ("label", "prediction")
            )
            if math.isnan(label + prediction):
                raise CellError("the label and the prediction must be numbers.")
            low, high = self._part(outcome, "interval", target)
            judged.append(
                (1, min((prediction - label) ** 2, LARGEST_ERROR * variance), low <= label <= high)
            )
        return judged

    def _part(self, outcome: Outcome, key: str, target: str) -> Any:
        value = getattr(outcome, key)
        if isinstance(value, dict):
            value = value.get(target)
        elif len(self.targets) > 1:
            value = None
        if value is None:
            keyed = f", keyed by {show(self.targets)}" if len(self.targets) > 1 else ""
            raise CellError(f"this model's feedback needs `{key}`{keyed}.")
        return value


def _spelt(label: object) -> str | None:
    # A database hands true and false back as 1 and 0.
    category = as_category(label)
    return {"true": "1", "false": "0"}.get(category or "", category)
