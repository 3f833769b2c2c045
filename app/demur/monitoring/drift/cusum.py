"""A bank of CUSUM tests (Page 1954), each for a rise in the mean of a signal that lies in 0 to 1.

A signal with mean μ and variance v counts as μ(1 − μ)/v coin tosses a row, and one whose rows
depend on each other as less than one. Each is tested against several raised odds at once.
"""

import numpy as np

from demur.arrays import Bools, Floats

BLOCK_ROWS = 16
_ODDS = np.array([1.5, 2.5, 8, 60])[:, None]
_ROWS_TO_FALSE_ALARM = 4e6
"""For one test whose true mean is at its bound. Few are, so a whole bank keeps to a million."""
_FAINTEST = 0.002
"""A test that gains less a row would take thousands of rows to fire, and as many to clear."""
_RECOVERED = 10.0
_HOLD_ROWS = 128
_LEAK = 0.1


def upper_bound(mean: Floats, tosses: Floats, z: float) -> Floats:
    """Return Wilson's bound on a rate that was measured on so many tosses."""
    slack = z * z / tosses
    bound: Floats = (mean + slack / 2 + np.sqrt(slack * mean * (1 - mean) + slack**2 / 4)) / (
        1 + slack
    )
    return bound


class CusumBank:
    """Its state is one array that the caller owns, so that processes can share it."""

    def __init__(self, null: Floats, tosses: Floats) -> None:
        """`null` is the highest mean that counts as normal. Shapes: (signals,)."""
        null = null.clip(1e-6, 1 - 1e-6)
        self._gain = tosses * np.log(_ODDS)
        # The log of E exp(gain · signal), for the worst signal of this variance (Bennett 1962).
        many, few = np.maximum(tosses, 1), np.minimum(tosses, 1)
        floor, tilt = null * (1 - 1 / many), many * np.log(_ODDS)
        top = (null - floor) / (1 - floor)
        self._cost = few * np.log((1 - top) * np.exp(tilt * floor) + top * np.exp(tilt))
        loss = self._cost - null * self._gain
        # The mean run to a false alarm is at least exp(threshold) / loss.
        self._threshold = np.log(_ROWS_TO_FALSE_ALARM * np.maximum(loss, _FAINTEST))
        self._threshold[loss < _FAINTEST] = np.inf
        self._signals = np.arange(len(null))
        self.size = (2 * len(_ODDS) + 2) * len(null)

    def attach(self, state: Floats) -> None:
        parts = state.reshape(-1, len(self._signals))
        self._sums, self._peaks = np.split(parts[:-2], 2)
        self._hold, self.evidence = parts[-2:]

    @property
    def alarms(self) -> Bools:
        return np.asarray(self._hold > 0)

    def update(self, answers: Floats, trust: Floats) -> None:
        """Take `answers` (signals, rows). Where `trust` (signals,) is under 1, evidence fades."""
        rows = answers.shape[1]
        starts = np.arange(0, rows, BLOCK_ROWS)
        hits = np.add.reduceat(answers, starts, axis=1).T.cumsum(axis=0)[:, None]
        seen = np.minimum(starts + BLOCK_ROWS, rows)[:, None, None]
        cost = trust * self._cost + (1 - trust) * _LEAK
        walk = hits * (trust * self._gain) - seen * cost
        sums = walk - np.minimum(np.minimum.accumulate(walk), -self._sums)
        self._sums[:] = sums[-1]
        highest = sums.max(axis=0)
        self._hold -= np.minimum(self._hold, rows)
        if (crossed := highest > self._threshold).any() or self._peaks.any():
            self._follow_episodes(highest, crossed)

    def _follow_episodes(self, highest: Floats, crossed: Bools) -> None:
        """An episode ends once the odds that fitted it best have clearly stopped fitting."""
        np.maximum(self._peaks, highest * crossed, out=self._peaks)
        best = self._peaks.argmax(axis=0), self._signals
        peak = self._peaks[best]
        self._hold[peak > 0] = _HOLD_ROWS
        np.copyto(self.evidence, peak, where=peak > 0)
        ended = (peak > 0) & (self._sums[best] <= np.maximum(peak - _RECOVERED, 0))
        self._sums[:, ended] = self._peaks[:, ended] = 0
