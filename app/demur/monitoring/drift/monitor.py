"""Feed a model's decisions to its detector, which all workers share, and report on it."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from demur.arrays import Floats
from demur.monitoring.drift import wording
from demur.monitoring.drift.detector import STATES, Detector
from demur.monitoring.instruments import Labels, Sample, gauge
from demur.monitoring.tallies import Tallies
from demur.schema.drift import Cause, DriftReport, MovedColumn
from demur.schema.manifest import Manifest
from demur.scoring.decision import Decision

_BULK_ROWS = 512
_RECENT_ROWS = 128
_MOST_COLUMNS = 10
_RECENT = ("ood_rate", "epistemic", "aleatoric", "ood_level")
_WINDOW_ROWS = 256


class _UncertaintyWindow:
    """A ring buffer, shared by all workers, of the uncertainties of the last `_WINDOW_ROWS` rows.

    Bundles store quantiles of the calibration rows, so traffic is summarised by the same ones.
    """

    def __init__(self, manifest: Manifest, tallies: Tallies, key: str) -> None:
        self._levels = list(manifest.usual_uncertainty["epistemic"])
        target_count = len(manifest.head.target_names)
        buffer = tallies.common(key, 1 + 2 * _WINDOW_ROWS * target_count)
        self._row_count = buffer[:1]
        self._epistemic, self._aleatoric = buffer[1:].reshape(2, _WINDOW_ROWS, target_count)

    def append(self, epistemic: Floats, aleatoric: Floats) -> None:
        """Store rows of shape (rows, targets). The caller must hold the lock of `tallies`."""
        start = int(self._row_count[0])
        end = start + min(len(epistemic), _WINDOW_ROWS)
        indices = np.arange(start, end) % _WINDOW_ROWS
        self._epistemic[indices] = epistemic[-_WINDOW_ROWS:]
        self._aleatoric[indices] = aleatoric[-_WINDOW_ROWS:]
        self._row_count[0] = end

    def compute_quantiles(self) -> dict[str, dict[str, list[float]]]:
        if not (row_count := int(self._row_count[0])):
            return {}
        rows = np.stack([self._epistemic[:row_count], self._aleatoric[:row_count]])
        quantiles = np.quantile(rows, [float(level) for level in self._levels], axis=1)
        return {
            kind: dict(zip(self._levels, quantiles[:, index].tolist(), strict=True))
            for index, kind in enumerate(("epistemic", "aleatoric"))
        }


class DriftMonitor:
    """Call everything but `samples` on the event loop, and `flush` several times a second."""

    def __init__(self, manifest: Manifest, labels: Labels, tallies: Tallies, key: str) -> None:
        self._labels, self._level = labels, manifest.policy.ood_level
        self._slots = manifest.inputs.slots if manifest.inputs.kind == "table" else []
        self._lock = tallies.lock
        self._detector = Detector(manifest, lambda size: tallies.common(f"{key}@drift", size))
        self._means = tallies.common(f"{key}@means", 3)
        self._window = _UncertaintyWindow(manifest, tallies, f"{key}@uncertainty")
        self._pending: list[Decision] = []
        self._pending_rows = 0
        # Far rows have huge variances, which would hold a mean up long after they have gone.
        self._ceilings = [
            100 * manifest.usual_uncertainty[kind]["0.99"][0] for kind in ("epistemic", "aleatoric")
        ]

    def observe(self, decision: Decision) -> None:
        self._pending.append(decision)
        self._pending_rows += len(decision.score)
        if self._pending_rows >= _BULK_ROWS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._pending_rows = self._pending, [], 0
        if not pending:
            return
        parts = [(d.cells, d.p_value, d.answer.epistemic, d.answer.aleatoric) for d in pending]
        cells, p_values, epistemic, aleatoric = map(np.concatenate, zip(*parts, strict=True))
        is_ood = p_values <= self._level
        latest = np.minimum([is_ood, epistemic[:, 0], aleatoric[:, 0]], [[1], *zip(self._ceilings)])
        with self._lock():
            self._detector.observe(cells, p_values, epistemic)
            weight = max(len(cells) / self._detector.rows, 1 - (1 - 1 / _RECENT_ROWS) ** len(cells))
            self._means += weight * (latest[:, -4 * _RECENT_ROWS :].mean(axis=1) - self._means)
            self._window.append(epistemic, aleatoric)

    def report(self, *, quotes: bool = True) -> DriftReport:
        """Without `quotes`, it gives no quantile of the training data."""
        detector = self._detector
        causes, features = self._describe_alarms(quotes=quotes)
        since = datetime.fromtimestamp(detector.since, UTC).isoformat(timespec="seconds")
        return {
            "model": self._labels["model"],
            "version": self._labels["version"],
            "state": detector.state,
            "since": since if detector.since else None,
            "rows": detector.rows,
            "causes": causes,
            "features": features,
            "in_runs": detector.trust < 0.5,
            "recent": dict(zip(_RECENT, [*self._means.tolist(), self._level], strict=True)),
            "recent_uncertainty": self._window.compute_quantiles(),
        }

    def samples(self) -> Iterator[tuple[str, Sample]]:
        state, labels = self._detector.state, self._labels
        _, features = self._describe_alarms(quotes=True)
        yield gauge("demur_drift_alarm", labels, state == "drifting")
        yield gauge("demur_drift_state", labels, STATES.index(state))
        yield gauge("demur_drift_state_rows", labels, self._detector.rows_in_state)
        for column in features:
            yield gauge(
                "demur_drift_column_shift", labels | {"feature": column["feature"]}, column["size"]
            )

    def _describe_alarms(self, *, quotes: bool) -> tuple[list[Cause], list[MovedColumn]]:
        detector = self._detector
        causes: dict[str, Cause] = {}
        columns: dict[str, MovedColumn] = {}
        for index in detector.alarmed():
            signal, recent = detector.signals[index], float(detector.recent[index])
            if isinstance(signal.about, str):
                causes.setdefault(signal.about, wording.cause(signal, recent))
            elif (column := self._slots[signal.about.slot]).name not in columns:
                columns[column.name] = wording.moved_column(column, signal.about, recent, quotes)
        return list(causes.values()), list(columns.values())[:_MOST_COLUMNS]
