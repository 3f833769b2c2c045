"""The service's own counters, and the page that Prometheus scrapes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric

from demur.monitoring.instruments import Board, Counter, Sample
from demur.monitoring.model_metrics import error_counters
from demur.monitoring.tallies import Tallies

_SCALED = "A variance is divided by the target's."
_ERROR = "1 for a wrong class, or the squared error"
FAMILIES = {
    "demur_predictions": ("counter", "Rows answered, by outcome."),
    "demur_ood_p_value": ("histogram", "About flat while traffic is normal."),
    "demur_ood_level": ("gauge", "The share of normal rows that may be flagged."),
    "demur_coverage_level": ("gauge", "The share of normal rows that sets or intervals cover."),
    "demur_drift_alarm": ("gauge", "1 while traffic has left what the model knows."),
    "demur_drift_state": ("gauge", "0 warming up, 1 ok, 2 warning, 3 drifting."),
    "demur_drift_state_rows": ("gauge", "Rows since that state began."),
    "demur_drift_column_shift": ("gauge", "How far a column in alarm has moved, in deviations."),
    "demur_expected_error": ("summary", f"{_ERROR}, as the model expects it, of served rows."),
    "demur_feedback_error": ("summary", f"{_ERROR}, of rows whose label came back."),
    "demur_feedback_coverage": ("summary", "1 if the label was in the served set or interval."),
    "demur_epistemic_uncertainty": ("histogram", f"The epistemic uncertainty of rows. {_SCALED}"),
    "demur_aleatoric_uncertainty": ("histogram", f"The aleatoric uncertainty of rows. {_SCALED}"),
    "demur_epistemic_uncertainty_calibration": ("gauge", "Its quantiles at calibration."),
    "demur_aleatoric_uncertainty_calibration": ("gauge", "Its quantiles at calibration."),
    "demur_request_seconds": ("histogram", "From parsing to the answer."),
    "demur_queue_seconds": ("histogram", "A request's wait for its batch."),
    "demur_inference_seconds": ("histogram", "The graph on one batch."),
    "demur_batch_rows": ("histogram", "Rows in one batch."),
    "demur_queue_rows": ("gauge", "Rows that wait for a thread."),
    "demur_errors": ("counter", "Failed requests. The model is empty if none was chosen yet."),
    "demur_model_info": ("gauge", "A loaded model, its task and its device."),
    "demur_gpu_missing": ("gauge", "1 if a GPU was expected and the model runs on the CPU."),
    "demur_model_in_service": ("gauge", "1 for the version that answers by default."),
    "demur_refused_bundles": ("gauge", "Bundles that could not be loaded."),
    "demur_policy_refused": ("gauge", "1 while the policy file is refused."),
    "demur_reload_failures": ("counter", "Bundles and policy files refused, by each worker."),
}
_COLUMN_NAME_LABELS = frozenset({"target", "feature"})


def redact_names(samples: Iterable[tuple[str, Sample]]) -> Iterator[tuple[str, Sample]]:
    """Replace each `target` and `feature` label value by its position: "#1", "#2" and so on.

    Positions count within one model version, in the order of `samples`: the manifest's order for
    targets, and descending severity for features. A hash would let a caller confirm a guessed name.
    """
    positions: defaultdict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for family, (name, labels, value) in samples:
        redacted = {}
        for label in _COLUMN_NAME_LABELS.intersection(labels):
            seen = positions[labels["model"], labels["version"], label]
            redacted[label] = f"#{seen.setdefault(labels[label], len(seen) + 1)}"
        yield family, (name, labels | redacted, value)


class Metrics:
    def __init__(self, shared_directory: Path | None = None) -> None:
        self.tallies = Tallies(shared_directory)
        self.errors = error_counters("", "")
        self.reload_failures = Counter("demur_reload_failures", {})
        self._board = Board(self.tallies, "service", [*self.errors.values(), self.reload_failures])
        # Each worker is a process of its own, and a scrape meets any one of them.
        self._process = None if self.tallies.directory else ProcessCollector(registry=None)

    def page(self, samples: Iterable[tuple[str, Sample]]) -> bytes:
        """Return the service's own samples and the given ones, in Prometheus's text format."""
        families = {name: Metric(name, meaning, kind) for name, (kind, meaning) in FAMILIES.items()}
        for source in (self._board.samples(), samples):
            for family, sample in source:
                families[family].add_sample(*sample)

        def collect() -> Iterator[Metric]:
            yield from families.values()
            yield from self._process.collect() if self._process else ()

        return generate_latest(cast(Any, SimpleNamespace(collect=collect)))
