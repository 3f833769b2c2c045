"""Put a reference's questions to encoded rows. Training measures the reference with this too."""

from collections import defaultdict
from typing import Any

import numpy as np

from demur.arrays import Array, Bools, Floats
from demur.schema.drift import Probe


def same(rows: Floats, others: Floats) -> Bools:
    equal: Bools = (rows == others) | (np.isnan(rows) & np.isnan(others))
    return equal


def steps(rows: Floats, others: Floats, spans: Floats) -> Floats:
    """Return the mean step from `others` to `rows` in each column, where a span or more is 1."""
    with np.errstate(over="ignore"):
        sizes = np.minimum(np.abs(rows - others) / spans, 1)
    mean: Floats = np.fmax(sizes, 0).mean(axis=0)
    return mean


class Probes:
    def __init__(self, probes: list[Probe]) -> None:
        by_kind = defaultdict(list)
        for index, probe in enumerate(probes):
            by_kind["ramp" if probe.kind in ("higher", "lower") else probe.kind].append(index)
        self._count = len(probes)
        self._groups: list[tuple[Any, ...]] = [
            (
                kind,
                np.array(places),
                np.array([probes[i].slot for i in places]),
                *np.array([(probes[i].start, probes[i].end) for i in places], np.float32).T[
                    :, :, None
                ],
            )
            for kind, places in by_kind.items()
        ]

    def answers(self, cells: Floats, before: Floats) -> Floats:
        """`before` holds each row's predecessor. Shape: (probes, rows)."""
        columns = np.ascontiguousarray(cells.T)
        answers = np.empty((self._count, len(cells)), np.float32)
        for kind, places, slots, start, end in self._groups:
            answers[places] = _answer(
                kind, columns[slots], before.T[slots] if kind == "repeats" else start, end
            )
        return answers


def _answer(kind: str, values: Floats, start: Floats, end: Floats) -> Array:
    match kind:
        case "ramp":
            # fmax makes a missing value 0.
            with np.errstate(over="ignore"):
                return np.minimum(np.fmax((values - start) / (end - start), 0), 1)
        case "above":
            return values > start
        case "below":
            return values < start
        case "missing":
            return np.isnan(values)
        case "other":
            return (values < 1) | (values > start)
    return np.asarray(values == start)
