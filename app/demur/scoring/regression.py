"""The VIDS head's moments to a prediction, an interval and variances."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from demur.arrays import Floats, Outputs
from demur.schema.manifest import Regressor
from demur.schema.options import Policy
from demur.scoring.conformal import SCORE_TOLERANCE, rank
from demur.scoring.strangeness import EDGE


class Moments(NamedTuple):
    """In the targets' own units. Shapes: (rows, targets)."""

    mean: Floats
    aleatoric: Floats
    epistemic: Floats


@dataclass
class RegressionAnswer:
    """In the targets' own units. Shapes: (rows, targets)."""

    mean: Floats
    aleatoric: Floats
    epistemic: Floats
    low: Floats
    high: Floats


class RegressionScorer:
    withheld = ("prediction", "interval")

    def __init__(self, head: Regressor) -> None:
        self._head = head
        targets = head.targets
        self._names = head.target_names
        self._centre = np.array([target.centre for target in targets])
        self._scale = np.array([target.scale for target in targets])
        self._lowest = np.array([0 if target.non_negative else -np.inf for target in targets])
        self._noise_scale = np.array([target.noise_scale for target in targets])
        self._noise_power = np.array([target.noise_power for target in targets])
        self._calibration = np.array([target.calibration for target in targets])

    def moments(self, outputs: Outputs, score: Floats) -> Moments:
        aleatoric = self._noise_scale * outputs["noise"] ** self._noise_power
        epistemic = outputs["variance"].astype(np.float64)
        if growth := self._head.growth:
            remoteness = outputs["remoteness"].astype(np.float64)[:, None]
            distance = np.maximum(remoteness - growth.start, 0)
            share = growth.inflation * distance / (distance + growth.onset)
            epistemic += share * (aleatoric + epistemic) + outputs["trend"] ** 2
            epistemic += distance**2 / (1 + distance / growth.bend)
        if self._head.damped:
            # Strangeness that distance misses, such as an unseen category, must raise it too.
            epistemic += outputs["variance"] * np.maximum(score - EDGE, 0)[:, None]
        return Moments(
            np.maximum(outputs["prediction"] * self._scale + self._centre, self._lowest),
            aleatoric * self._scale**2,
            epistemic * self._scale**2,
        )

    def answer(self, outputs: Outputs, score: Floats, policy: Policy) -> RegressionAnswer:
        mean, aleatoric, epistemic = self.moments(outputs, score)
        quantile = self._calibration[:, rank(self._calibration.shape[1], policy.coverage) - 1]
        reach = quantile * (1 + SCORE_TOLERANCE) * np.sqrt(aleatoric + epistemic)
        low = np.maximum(mean - reach, self._lowest)
        return RegressionAnswer(mean, aleatoric, epistemic, low, mean + reach)

    def rows(self, answer: RegressionAnswer, policy: Policy) -> list[dict[str, Any]]:
        fields = (
            answer.mean,
            np.stack([answer.low, answer.high], axis=2),
            answer.aleatoric,
            answer.epistemic,
            answer.aleatoric + answer.epistemic,
        )
        return [
            {
                "prediction": mean,
                "interval": interval,
                "uncertainty": {"aleatoric": aleatoric, "epistemic": epistemic, "total": total},
            }
            for mean, interval, aleatoric, epistemic, total in zip(
                *map(self._by_target, fields), strict=True
            )
        ]

    def _by_target(self, values: Floats) -> list[Any]:
        if len(self._names) == 1:
            return list(values[:, 0].tolist())
        return [dict(zip(self._names, row, strict=True)) for row in values.tolist()]
