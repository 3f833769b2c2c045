"""The drift state of one version of one model, in constant memory."""

import time
from collections.abc import Callable
from typing import get_args

import numpy as np

from demur.arrays import Floats
from demur.monitoring.drift.columns import steps
from demur.monitoring.drift.cusum import CusumBank
from demur.monitoring.drift.signals import Signals
from demur.schema.drift import DriftState
from demur.schema.manifest import Manifest

WARM_UP_ROWS = 64
STATES: tuple[DriftState, ...] = get_args(DriftState)

_CHUNK_ROWS = 512
_RECENT_ROWS = 128
_INDEPENDENT, _IN_RUNS = 0.7, 0.55
"""Steps between neighbours, as a share of those between unrelated rows."""
_UNIFORM_STEP = 1 / 3


class Detector:
    """`allocate` returns the zeroed array, of so many numbers, that holds all of its state."""

    def __init__(self, manifest: Manifest, allocate: Callable[[int], Floats] = np.zeros) -> None:
        self._watched = Signals(manifest)
        self.signals = signals = self._watched.all
        self._bank = CusumBank(*np.array([(s.null, s.tosses) for s in signals]).T)
        self._is_gross = np.array([not signal.is_fine for signal in signals])
        self._pages = np.array([isinstance(signal.about, str) for signal in signals])
        reference = manifest.drift
        self._slots = list(reference.spans) if reference else []
        self._spans = np.array(list(reference.spans.values()) if reference else [], np.float32)
        self._usual_steps = np.array(
            reference.steps if reference and self._slots else [_UNIFORM_STEP]
        )
        sizes = np.cumsum([4, len(self._usual_steps), len(signals), self._bank.size])
        self._status, self._steps, self.recent, tests = np.split(allocate(sizes[-1]), sizes[:-1])
        self._bank.attach(tests)
        self._last: list[Floats] = []

    @property
    def rows(self) -> int:
        return int(self._status[0])

    @property
    def state(self) -> DriftState:
        return STATES[int(self._status[1])]

    @property
    def since(self) -> float:
        return float(self._status[2])

    @property
    def rows_in_state(self) -> int:
        return self.rows - int(self._status[3])

    @property
    def trust(self) -> float:
        """1 while rows look independent of each other, and 0 while they come in runs."""
        found, usual = self._steps.sum(), self._usual_steps.sum()
        if len(self._steps) > 1:
            # One column that has frozen is a fault in that column, not a run.
            stillest = (self._usual_steps - self._steps).argmax()
            found, usual = found - self._steps[stillest], usual - self._usual_steps[stillest]
        share = found / usual if usual > 0 and self.rows else 1
        return float(min(1, max(0, (share - _IN_RUNS) / (_INDEPENDENT - _IN_RUNS))))

    def alarmed(self) -> list[int]:
        """Return the signals that are in alarm, the one with the most evidence first."""
        found = np.flatnonzero(self._bank.alarms & (self.rows >= WARM_UP_ROWS))
        return sorted(map(int, found), key=lambda index: -self._bank.evidence[index])

    def observe(self, cells: Floats, p_values: Floats, epistemic: Floats) -> None:
        """Take rows in order of arrival. Shapes: (rows, cells), (rows,), (rows, targets)."""
        given = [cells, p_values, epistemic]
        for start in range(0, len(cells), _CHUNK_ROWS):
            chunk = [values[start : start + _CHUNK_ROWS] for values in given]
            last = self._last or [np.full_like(values[:1], np.nan) for values in chunk]
            self._last = [values[-1:].copy() for values in chunk]
            self._update(*map(np.concatenate, zip(last, chunk, strict=True)))

    def _update(self, cells: Floats, p_values: Floats, epistemic: Floats) -> None:
        rows = len(cells) - 1
        self._status[0] += rows
        weight = max(rows / self.rows, 1 - (1 - 1 / _RECENT_ROWS) ** rows)
        # Without columns, the p-values show whether rows come in runs.
        values = cells[:, self._slots] if self._slots else p_values[:, None]
        found = steps(values[1:], values[:-1], self._spans if self._slots else np.ones(1))
        self._steps += weight * (found - self._steps)
        answers = self._watched.answers(cells, p_values, epistemic)
        self.recent += weight * (answers.mean(axis=1) - self.recent)
        trust = self.trust if self.rows >= WARM_UP_ROWS / 4 else 0
        self._bank.update(answers, np.maximum(self._is_gross, trust))
        alarms = self._bank.alarms
        state: DriftState = (
            "drifting" if alarms[self._pages].any() else "warning" if alarms.any() else "ok"
        )
        if self.rows >= WARM_UP_ROWS and state != self.state:
            self._status[1:] = STATES.index(state), time.time(), self.rows
