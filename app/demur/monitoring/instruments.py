"""Counters and histograms that are slices of one array.

prometheus-client observes one value a call, which would cost more than the graph.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client.utils import floatToGoString

from demur.arrays import Floats
from demur.monitoring.tallies import Tallies

type Labels = dict[str, str]
type Sample = tuple[str, Labels, float]


def gauge(name: str, labels: Labels, value: float) -> tuple[str, Sample]:
    return name, (name, labels, value)


class Instrument:
    values: Floats

    def __init__(self, name: str, labels: Labels, size: int) -> None:
        self.name, self.labels, self.size = name, labels, size

    def attach(self, values: Floats) -> None:
        self.values = values
        # A memoryview takes single numbers three times as fast as an array does.
        self._cells = values.data.cast("B").cast("d")

    def samples(self, totals: Floats) -> Iterator[Sample]:
        raise NotImplementedError


class Counter(Instrument):
    def __init__(self, name: str, labels: Labels) -> None:
        super().__init__(name, labels, 1)

    def add(self, amount: float = 1) -> None:
        self._cells[0] += amount

    def samples(self, totals: Floats) -> Iterator[Sample]:
        yield f"{self.name}_total", self.labels, totals[0]


class Summary(Instrument):
    def __init__(self, name: str, labels: Labels) -> None:
        super().__init__(name, labels, 2)

    def observe_all(self, values: Floats) -> None:
        self.values += (len(values), float(values.sum()))

    def samples(self, totals: Floats) -> Iterator[Sample]:
        yield f"{self.name}_count", self.labels, totals[0]
        yield f"{self.name}_sum", self.labels, totals[1]


class Histogram(Instrument):
    """Each bucket's own count, then that of larger values, then the sum."""

    def __init__(self, name: str, labels: Labels, bounds: Sequence[float]) -> None:
        super().__init__(name, labels, len(bounds) + 2)
        self._bounds, self._array = list(bounds), np.array(bounds)

    def observe(self, value: float) -> None:
        self._cells[bisect_left(self._bounds, value)] += 1
        self._cells[-1] += value

    def observe_all(self, values: Floats) -> None:
        # One absurd row must not swamp the sum for good.
        self.values += np.bincount(self._array.searchsorted(values), minlength=self.size)
        self._cells[-1] += float(np.minimum(values, self._bounds[-1]).sum())

    def samples(self, totals: Floats) -> Iterator[Sample]:
        counts = totals[:-1].cumsum().tolist()
        for bound, count in zip([*self._bounds, np.inf], counts, strict=True):
            le = floatToGoString(bound)  # type: ignore[no-untyped-call]
            yield f"{self.name}_bucket", self.labels | {"le": le}, count
        yield f"{self.name}_count", self.labels, counts[-1]
        yield f"{self.name}_sum", self.labels, totals[-1]


class Board:
    """Lays instruments out in one of the `tallies`, and reads their totals back."""

    def __init__(self, tallies: Tallies, key: str, instruments: list[Instrument]) -> None:
        self._tallies, self._key, self._instruments = tallies, key, instruments
        ends = np.cumsum([instrument.size for instrument in instruments])
        self._splits = ends[:-1]
        parts = np.split(tallies.own(key, ends[-1]), self._splits)
        for instrument, values in zip(instruments, parts, strict=True):
            instrument.attach(values)

    def samples(self) -> Iterator[tuple[str, Sample]]:
        """Yield each sample with the name of its family."""
        totals = np.split(self._tallies.total(self._key), self._splits)
        for instrument, own in zip(self._instruments, totals, strict=True):
            for sample in instrument.samples(own):
                yield instrument.name, sample
