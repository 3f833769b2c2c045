"""What happens to the requests that run together: encode, run, decide, respond and count."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.inputs.encoder import ExpensiveRowsError, Rows
from demur.logs import log_failure
from demur.monitoring.model_metrics import ModelMetrics
from demur.predictor import Predictor
from demur.runtime.batcher import Job
from demur.schema.options import Policy
from demur.schema.responses import Prediction
from demur.scoring.decision import Decision


class Answered:
    """The decision on the requests of a batch that share a policy."""

    def __init__(self, predictor: Predictor, decision: Decision) -> None:
        self.predictor, self.decision = predictor, decision
        self._predictions: list[Prediction] = []

    def predictions(self, rows: slice) -> list[Prediction]:
        if not self._predictions:
            self._predictions = self.predictor.decider.predictions(self.decision)
        return self._predictions[rows]


@dataclass(slots=True)
class Request:
    rows: Rows
    policy: Policy
    render: Callable[[Answered, slice], Any]
    """Makes the response from the request's own rows of the batch."""
    started: float
    body_bytes: int


class ModelBatch:
    def __init__(self, predictor: Predictor, metrics: ModelMetrics, jobs: list[Job]) -> None:
        self._predictor, self._metrics = predictor, metrics
        # Equal options give one policy object.
        self._groups: dict[int, list[Job]] = {}
        for job in jobs:
            self._groups.setdefault(id(job.payload.policy), []).append(job)
        self._jobs = list(chain.from_iterable(self._groups.values()))
        self._decisions: list[Decision] = []

    def encode(self) -> None:
        """A request with a bad row gets its error, and leaves the batch."""
        self._started = perf_counter()
        encode, requests = self._predictor.encoder.encode_rows, [j.payload.rows for j in self._jobs]
        # One call for all saves more than the graph costs a row. Other limits are by request.
        is_table = self._predictor.manifest.inputs.kind == "table"
        if is_table and len(requests) > 1 and set(map(type, requests)) == {list}:
            with suppress(InputError):
                self._inputs = encode(list(chain.from_iterable(requests)), from_request=True)
                return
        parts = []
        for job, rows in zip(list(self._jobs), requests, strict=True):
            try:
                parts.append(encode(rows, from_request=True))
            except (InputError, ExpensiveRowsError) as error:
                # Its traceback would hold this batch in a cycle, and the rows with it.
                job.result = error.with_traceback(None)
                error.__context__ = None
                self._jobs.remove(job)
                self._groups[id(job.payload.policy)].remove(job)
        if parts:
            self._inputs = parts[0] if len(parts) == 1 else np.concatenate(parts)

    def run(self) -> None:
        if self._jobs:
            started = perf_counter()
            self._measured = self._predictor.measure(self._inputs)
            self._graph_seconds = perf_counter() - started

    def answer(self) -> None:
        start = 0
        for jobs in filter(None, self._groups.values()):
            measured = self._measured
            if len(jobs) < len(self._jobs):
                measured = measured.take(slice(start, start := start + sum(j.rows for j in jobs)))
            decision = self._predictor.decider.decide(*measured, jobs[0].payload.policy)
            self._decisions.append(decision)
            answered, first = Answered(self._predictor, decision), 0
            for job in jobs:
                job.result = job.payload.render(answered, slice(first, first := first + job.rows))

    def deliver(self, wake_callers: Callable[[], None]) -> None:
        # Answers leave first, unless another worker could be scraped before they are counted.
        if not self._metrics.is_shared:
            wake_callers()
        try:
            self._count()
        except Exception:
            log_failure("Recording metrics")
        if self._metrics.is_shared:
            wake_callers()

    def _count(self) -> None:
        if not self._jobs:
            return
        metrics, now = self._metrics, perf_counter()
        for job in self._jobs:
            metrics.queue_seconds.observe(self._started - job.queued_at)
            metrics.request_seconds.observe(now - job.payload.started)
        metrics.inference_seconds.observe(self._graph_seconds)
        metrics.batch_rows.observe(len(self._inputs))
        for decision in self._decisions:
            metrics.count(decision)
