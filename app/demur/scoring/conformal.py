"""Split conformal ranks: the p-values of the gate, and the thresholds of sets and intervals."""

import math

import numpy as np

from demur.arrays import Floats

SCORE_TOLERANCE = 1e-3
"""Scores move a little with batch size and device. Within this, they count as tied."""

_ROUNDING = 1e-9


def p_values(scores: Floats, calibration: Floats) -> Floats:
    """Return (1 + calibration scores at least as large) / (n + 1).

    For a row exchangeable with the calibration rows, P(p ≤ a) ≤ a. `calibration` is ascending.
    """
    smaller = calibration.searchsorted(scores - SCORE_TOLERANCE)
    return (len(calibration) + 1 - smaller) / (len(calibration) + 1)


def rank(rows: int, coverage: float) -> int:
    """Return which smallest of `rows` scores bounds a new one with probability `coverage`.

    Counts from 1, and exceeds `rows` when they are too few to promise that much.
    """
    return max(1, math.ceil((rows + 1) * coverage - _ROUNDING))


def smallest_level(rows: int) -> float:
    """Return the lowest OOD level, to two digits, at which so many rows can flag anything."""
    unit = 10.0 ** (math.floor(math.log10(1 / (rows + 1))) - 1)
    return round(math.ceil(1 / (rows + 1) / unit - _ROUNDING) * unit, 12)


def largest_coverage(rows: int) -> float:
    return round(1 - smallest_level(rows), 12)


def class_thresholds(calibration: list[Floats], coverage: float) -> Floats:
    """Return the probability from which each class enters a prediction set.

    Each class is ranked on its own rows, so that rare ones are covered too. Classes with too few
    rows are pooled. If the pool is still too small, it takes the laxer of its own lowest
    probability and the threshold of all rows together.
    """

    def threshold(probabilities: Floats) -> float:
        index = len(probabilities) - rank(len(probabilities), coverage)
        return float(np.sort(probabilities)[index]) if index >= 0 else math.nan

    thresholds = np.array([threshold(own) for own in calibration])
    if (small := np.isnan(thresholds)).any():
        pool = np.concatenate([calibration[index] for index in np.flatnonzero(small)])
        pooled = threshold(pool)
        if math.isnan(pooled):
            pooled = pool.min(initial=threshold(np.concatenate(calibration)))
        thresholds[small] = pooled
    return thresholds
