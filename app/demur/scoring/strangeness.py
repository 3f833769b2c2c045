"""One score for how unlike the training data a row is. Larger means stranger."""

import math

import numpy as np

from demur.arrays import Floats, Ints, Outputs
from demur.schema.manifest import Gate, InputSchema, Scale
from demur.schema.table import UNSEEN_CODE
from demur.scoring.rarity import NEVER, row_rarity

EDGE = math.log(20)
"""The score that a twentieth of normal rows exceed."""

_FAR = 1e100
_AT_MEDIAN = math.log(2)
_A_SPREAD = EDGE - _AT_MEDIAN


class TotalSurprise:
    """Adds each distance's −log survival, by an exponential through its median and 95th centile.

    Each stops at 0, so that being very usual in one respect cannot hide being strange in another.
    """

    def __init__(self, scales: dict[str, Scale]) -> None:
        self._names = list(scales)
        medians, spreads = np.array([(scale.median, scale.spread) for scale in scales.values()]).T
        self._slopes = _A_SPREAD / spreads
        self._zeros = (medians - _AT_MEDIAN / self._slopes)[:, None]

    def __call__(self, outputs: Outputs) -> Floats:
        distances = np.array([outputs[name] for name in self._names], np.float64)
        total: Floats = self._slopes @ np.maximum(distances - self._zeros, 0)
        return total


def category_positions(codes: Floats) -> Ints:
    """Return where encoded categories stand in a list of allowances."""
    return np.fmax(codes - (UNSEEN_CODE - 1), 0).astype(np.intp)


class Allowances:
    """Keeps a category that training saw from being strange in itself."""

    def __init__(self, by_column: dict[str, list[float]], schema: InputSchema) -> None:
        names = [column.name for column in schema.slots] if schema.kind == "table" else []
        self._slots = [names.index(name) for name in by_column]
        self._offsets = np.cumsum([0, *map(len, by_column.values())])[:-1]
        self._logs = np.array([log for logs in by_column.values() for log in logs])

    def applied(self, total: Floats, cells: Floats) -> Floats:
        if not self._slots:
            return total
        logs = self._logs[category_positions(cells[:, self._slots]) + self._offsets]
        allowed: Floats = total * np.exp(-logs.sum(axis=1))
        return allowed


class StrangenessScorer:
    def __init__(self, gate: Gate, schema: InputSchema) -> None:
        self._total = TotalSurprise(gate.distances)
        # What no row ever had is stranger than the strangest calibration row.
        self._rarity = row_rarity(schema, max([NEVER - 1, *gate.calibration[-1:]]) + 1)
        self._allowances = Allowances(gate.allowances, schema)
        # A straight tail lets a gross outlier outrank any rare cell among the calibration rows.
        self._knots = np.array([*gate.knots, gate.knots[-1] + _FAR])
        self._surprises = np.array(
            [*gate.surprises, gate.surprises[-1] + _FAR * _A_SPREAD / gate.spread]
        )

    def __call__(self, cells: Floats, outputs: Outputs) -> Floats:
        """Return about −log of the share of normal rows that are stranger.

        A row is as strange as the stranger of its distances and its rarest cell.
        """
        total = self._allowances.applied(self._total(outputs), cells)
        score: Floats = np.maximum(
            np.interp(total, self._knots, self._surprises), self._rarity(cells)
        )
        return score


def support(score: Floats) -> Floats:
    """Return 1 for nineteen normal rows in twenty, falling to 0 away from the data."""
    share: Floats = np.exp(np.minimum(EDGE - score, 0))
    return share
