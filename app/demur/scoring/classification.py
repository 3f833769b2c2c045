"""DAPPr's α to probabilities, a prediction set and uncertainty."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from demur.arrays import Bools, Floats, Ints, Outputs
from demur.schema.base import label_key
from demur.schema.manifest import Classifier
from demur.schema.options import Policy
from demur.scoring.conformal import SCORE_TOLERANCE, class_thresholds
from demur.scoring.strangeness import support


@dataclass
class ClassAnswer:
    """Shapes: (rows, classes) for the first two, (rows, 1) for the last two, else (rows,)."""

    probabilities: Floats
    in_set: Bools
    predicted: Ints
    evidence: Floats
    aleatoric: Floats
    epistemic: Floats


def calibrated_probabilities(alpha: Floats, temperature: float, floor: float) -> Floats:
    """Return (α − 1 + floor) ^ (1 / temperature), normalised. With both at 1 it is α / α₀."""
    weights = alpha + (floor - 1)
    weights = (weights / weights.max(axis=1, keepdims=True)) ** (1 / temperature)
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


class ClassScorer:
    withheld = ("prediction", "probabilities", "prediction_set")

    def __init__(self, head: Classifier) -> None:
        self._head = head
        self._labels = np.array(head.labels, object)
        self._keys = np.array([label_key(label) for label in head.labels], object)
        calibration: list[Floats] = [np.array(own) for own in head.calibration]
        self._thresholds = lru_cache(16)(
            lambda coverage: class_thresholds(calibration, coverage) * (1 - SCORE_TOLERANCE)
        )

    def answer(self, outputs: Outputs, score: Floats, policy: Policy) -> ClassAnswer:
        """Aleatoric is 1 − max α / α₀. Epistemic is K / α′₀, with α′ = 1 + support · (α − 1)."""
        head = self._head
        alpha = outputs["alpha"].astype(np.float64)
        rows, classes = alpha.shape
        probabilities = calibrated_probabilities(alpha, head.temperature, head.floor)
        if policy.threshold is None:
            predicted = alpha.argmax(axis=1)
        else:
            predicted = (probabilities[:, 1] >= policy.threshold).astype(np.intp)
        in_set = probabilities >= self._thresholds(policy.coverage)
        in_set[np.arange(rows), predicted] = True
        evidence = alpha.sum(axis=1)
        share = support(score) if head.damped else 1
        return ClassAnswer(
            probabilities,
            in_set,
            predicted,
            evidence,
            aleatoric=(1 - alpha.max(axis=1) / evidence)[:, None],
            epistemic=(classes / (classes + share * (evidence - classes)))[:, None],
        )

    def rows(self, answer: ClassAnswer, policy: Policy) -> list[dict[str, Any]]:
        """Lay the answer out a row at a time, with classes from the likeliest down."""
        order = (-answer.probabilities).argsort(axis=1, kind="stable")
        row_index = np.arange(len(order))[:, None]
        top = order[:, : min(policy.top_k, order.shape[1])]
        members = self._labels[order[answer.in_set[row_index, order]]].tolist()
        ends = answer.in_set.sum(axis=1).cumsum().tolist()
        return [
            {
                "prediction": label,
                "probabilities": probabilities,
                "prediction_set": members[start:end],
                "uncertainty": {
                    "aleatoric": aleatoric,
                    "epistemic": epistemic,
                    "evidence": evidence,
                },
            }
            for label, probabilities, start, end, aleatoric, epistemic, evidence in zip(
                self._labels[answer.predicted].tolist(),
                map(
                    dict,
                    map(
                        zip,
                        self._keys[top].tolist(),
                        answer.probabilities[row_index, top].tolist(),
                        strict=True,
                    ),
                ),
                [0, *ends[:-1]],
                ends,
                answer.aleatoric[:, 0].tolist(),
                answer.epistemic[:, 0].tolist(),
                answer.evidence.tolist(),
                strict=True,
            )
        ]
