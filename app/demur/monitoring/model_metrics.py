"""What one version of one model has answered, and how long that took."""

from collections.abc import Iterator

import numpy as np

from demur.arrays import Floats
from demur.errors import CAUSES
from demur.logs import log_failure
from demur.monitoring.drift.monitor import DriftMonitor
from demur.monitoring.feedback import LARGEST_ERROR
from demur.monitoring.instruments import (
    Board,
    Counter,
    Histogram,
    Instrument,
    Sample,
    Summary,
    gauge,
)
from demur.monitoring.tallies import Tallies
from demur.schema.manifest import Manifest
from demur.scoring.classification import ClassAnswer
from demur.scoring.decision import Decision

# Fixed, so that they add up over replicas and versions.
UNCERTAINTY_BUCKETS = [float(f"{step}e{power}") for power in range(-5, 2) for step in (1, 2, 5)] + [
    100
]
P_VALUE_BUCKETS = [0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
_SECONDS = [float(f"{step}e{power}") for power in range(-4, 1) for step in (1, 2.5, 5)]
_ROWS = [4**power for power in range(8)]

_BULK_ROWS = 256
_OUTCOMES = ("accepted", "flagged", "rejected")
_KINDS = ("epistemic", "aleatoric")


def error_counters(model: str, version: str) -> dict[str, Counter]:
    labels = {"model": model, "version": version}
    return {cause: Counter("demur_errors", labels | {"cause": cause}) for cause in CAUSES}


class ModelMetrics:
    def __init__(self, name: str, version: str, manifest: Manifest, tallies: Tallies) -> None:
        head = manifest.head
        self.labels = labels = {"model": name, "version": version}
        self._usual = manifest.usual_uncertainty
        if head.task == "regression":
            self._series = [labels | {"target": target.name} for target in head.targets]
            self._units = [target.scale**2 for target in head.targets]
        else:
            self._series, self._units = [labels], [1.0]
        self._outcomes = {
            o: Counter("demur_predictions", labels | {"outcome": o}) for o in _OUTCOMES
        }
        self._p_values = Histogram("demur_ood_p_value", labels, P_VALUE_BUCKETS)
        self._uncertainty = {
            kind: [
                Histogram(f"demur_{kind}_uncertainty", own, UNCERTAINTY_BUCKETS)
                for own in self._series
            ]
            for kind in _KINDS
        }
        self._pending: list[Decision] = []
        self._pending_rows = 0
        self._expected = [Summary("demur_expected_error", own) for own in self._series]
        self.errors = error_counters(name, version)
        self.request_seconds = Histogram("demur_request_seconds", labels, _SECONDS)
        self.queue_seconds = Histogram("demur_queue_seconds", labels, _SECONDS)
        self.inference_seconds = Histogram("demur_inference_seconds", labels, _SECONDS)
        self.batch_rows = Histogram("demur_batch_rows", labels, _ROWS)
        instruments: list[Instrument] = [
            *self._outcomes.values(),
            self._p_values,
            *self._expected,
            *(histogram for own in self._uncertainty.values() for histogram in own),
            *self.errors.values(),
            self.request_seconds,
            self.queue_seconds,
            self.inference_seconds,
            self.batch_rows,
        ]
        self.key = manifest.get_bundle_key(name, version)
        tallies = tallies.open_scope(self.key)
        self._board = Board(tallies, self.key, instruments)
        self._tallies, self.is_shared = tallies, bool(tallies.directory)
        self.drift = DriftMonitor(manifest, labels, tallies, self.key)
        self.queued_rows = tallies.own(f"{self.key}@queue", 1)

    def count(self, decision: Decision) -> None:
        """Decisions are counted in bulk, since a few rows cost as much as hundreds."""
        self._pending.append(decision)
        self._pending_rows += len(decision.score)
        if self.is_shared or self._pending_rows >= _BULK_ROWS:
            self._count_pending()
        self.drift.observe(decision)

    def flush(self) -> None:
        """Take in all that is pending. Call it on the event loop, before `samples`."""
        try:
            self._count_pending()
            self.drift.flush()
        except Exception:
            log_failure("Recording metrics")

    def _count_pending(self) -> None:
        pending, self._pending, self._pending_rows = self._pending, [], 0
        if not pending:
            return
        is_ood = np.concatenate([decision.is_ood for decision in pending])
        rejects = [decision.policy.on_ood == "reject" for decision in pending]
        rejected = is_ood & np.repeat(rejects, [len(decision.is_ood) for decision in pending])
        for outcome, rows in zip(_OUTCOMES, (~is_ood, is_ood & ~rejected, rejected), strict=True):
            self._outcomes[outcome].add(int(np.count_nonzero(rows)))
        self._p_values.observe_all(np.concatenate([decision.p_value for decision in pending]))
        for kind, histograms in self._uncertainty.items():
            values = np.concatenate([getattr(decision.answer, kind) for decision in pending])
            for index, histogram in enumerate(histograms):
                histogram.observe_all(values[:, index] / self._units[index])
        errors = np.concatenate([_expected_error(decision) for decision in pending])[~rejected]
        for summary, own, unit in zip(self._expected, errors.T, self._units, strict=True):
            summary.observe_all(np.minimum(own, LARGEST_ERROR * unit))

    def samples(self) -> Iterator[tuple[str, Sample]]:
        yield from self._board.samples()
        yield from self.drift.samples()
        [queued] = self._tallies.total(f"{self.key}@queue", living_only=True)
        yield gauge("demur_queue_rows", self.labels, queued)
        for kind in _KINDS:
            for level, values in self._usual[kind].items():
                for labels, value, unit in zip(self._series, values, self._units, strict=True):
                    name = f"demur_{kind}_uncertainty_calibration"
                    yield gauge(name, labels | {"level": level}, value / unit)


def _expected_error(decision: Decision) -> Floats:
    """The chance that the class is wrong, or the expected squared error. Shape: (rows, targets)."""
    answer = decision.answer
    if isinstance(answer, ClassAnswer):
        return 1 - answer.probabilities[np.arange(len(answer.predicted)), answer.predicted, None]
    return answer.aleatoric + answer.epistemic
