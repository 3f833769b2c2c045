"""Other detectors, on each column of numbers, with an alarm when any column has one.

Each gets its most sensitive setting that raises no alarm in 200,000 normal rows, which is a laxer
budget than demur's million. None has to put up with a negligible shift.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from evidently.legacy.calculations.stattests import wasserstein_stat_test
from evidently.legacy.core import ColumnType
from river.drift import ADWIN

from benchmarks.drift.independent import LONGEST_DELAY, World
from benchmarks.drift.models import numbers

_NORMAL_ROWS = 200_000
_LEAD_ROWS = 2_000


def _windows(stream: np.ndarray, window: int, step: int, start: int):
    return (
        (end, stream[end - window : end])
        for end in range(max(window, start + step), len(stream) + 1, step)
    )


def _largest_ks(reference: np.ndarray, stream: np.ndarray, window: int) -> float:
    ordered = np.sort(reference, axis=0)
    return max(_ks(ordered, rows) for _, rows in _windows(stream, window, window // 4, 0))


def _ks(ordered: np.ndarray, window: np.ndarray) -> float:
    """The two-sample statistic of the worst column, against a reference that is sorted."""
    return max(
        np.abs(
            known.searchsorted(seen, side) / len(known) - seen.searchsorted(seen, side) / len(seen)
        ).max()
        for known, seen in zip(ordered.T, np.sort(window, axis=0).T, strict=True)
        for side in ("left", "right")
    )


def _ks_alarm(ordered: np.ndarray, window: int, limit: float, stream: np.ndarray, start: int):
    found = _windows(stream, window, window // 4, start)
    return next((end for end, rows in found if _ks(ordered, rows) > limit), np.inf)


def _evidently_alarm(reference: np.ndarray, window: int, stream: np.ndarray, start: int):
    """Its default test for numbers beyond 1,000 reference rows, at its default threshold."""
    for end, rows in _windows(stream, window, window // 4, start):
        for known, seen in zip(reference.T, rows.T, strict=True):
            if wasserstein_stat_test(
                pd.Series(known), pd.Series(seen), ColumnType.Numerical, None
            ).drifted:
                return end
    return np.inf


def _adwin_alarm(reference: np.ndarray, delta: float, stream: np.ndarray, start: int):
    # On ranks, since its bound assumes values from 0 to 1.
    first = np.inf
    for known, values in zip(np.sort(reference, axis=0).T, stream.T, strict=True):
        detector = ADWIN(delta=delta, clock=8)
        for index, value in enumerate((known.searchsorted(values) / len(known)).tolist()):
            detector.update(value)
            if index >= first or (index >= start and detector.drift_detected):
                first = min(first, index + 1)
                break
    return first


def tuned_peers(
    world: World, reference: np.ndarray
) -> dict[str, Callable[[np.ndarray, int], float]]:
    """Return, for each peer, what gives its delay on a shifted population's cells and a seed."""
    names = [column.name for column in world.predictor.manifest.inputs.slots]
    slots = [names.index(name) for name in numbers(world.predictor)]

    def drawn(cells: np.ndarray, rows: int, seed: int) -> np.ndarray:
        chosen = np.random.default_rng([seed, rows]).integers(len(cells), size=rows)
        return np.nan_to_num(cells[chosen][:, slots])

    def delay(alarm, cells: np.ndarray, seed: int) -> float:
        lead = drawn(
            world.normal.cells,
            8 * _LEAD_ROWS if alarm.func is _evidently_alarm else _LEAD_ROWS,
            seed,
        )
        return alarm(np.r_[lead, drawn(cells, LONGEST_DELAY, seed)], len(lead)) - len(lead)

    def first_quiet(candidates):
        return next((alarm for alarm in candidates if alarm(normal, 0) == np.inf), None)

    reference, normal = (
        np.nan_to_num(reference[:, slots]),
        drawn(world.normal.cells, _NORMAL_ROWS, 0),
    )
    alarms = {
        f"KS {window}": partial(
            _ks_alarm, np.sort(reference, axis=0), window, _largest_ks(reference, normal, window)
        )
        for window in (32, 256, 1024)
    }
    alarms["Evidently"] = first_quiet(
        partial(_evidently_alarm, reference, w) for w in (2000, 4000, 8000, 16000)
    )
    alarms["ADWIN"] = first_quiet(
        partial(_adwin_alarm, reference, d) for d in (1, 0.1, 0.01, 0.002, 1e-4)
    )
    return {name: partial(delay, alarm) for name, alarm in alarms.items() if alarm}
