"""Queue a model's requests by cost class, so that expensive ones never crowd out cheap ones."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from demur.errors import OverloadedError
from demur.inputs.encoder import Encoder, ExpensiveRowsError
from demur.runtime.batch import Request
from demur.runtime.batcher import Batch, Batcher, Capacity, Job, Waiter
from demur.schema.requests import LARGE_BODY_BYTES

_CLASS_BOUNDS = (0.05, 0.5)
"""The estimated seconds at which the classes part, as fractions of `max_wait`."""
_SECONDS_PER_BYTE = 2e-8


class Scheduler:
    """Each class has its own batcher, and so its own queue, threads and measured speed.

    `unit_seconds` is the cost at load of one unit of `encoder.work`.
    """

    def __init__(
        self,
        encoder: Encoder,
        new_batch: Callable[[list[Job]], Batch],
        capacity: Capacity,
        unit_seconds: float,
        on_queue: Callable[[int], None],
    ) -> None:
        self._encoder, self._unit_seconds = encoder, unit_seconds
        self._bounds = [fraction * capacity.max_wait for fraction in _CLASS_BOUNDS]
        self._queued_rows = queued_rows = [0] * (len(self._bounds) + 1)

        def report_queue(index: int, row_count: int) -> None:
            if queued_rows[index] != row_count:
                queued_rows[index] = row_count
                on_queue(sum(queued_rows))

        self._batchers = [
            Batcher(new_batch, capacity, unit_seconds, partial(report_queue, index))
            for index in range(len(queued_rows))
        ]

    @property
    def has_queue(self) -> bool:
        return any(self._queued_rows)

    def check_capacity(self, body_bytes: int) -> None:
        """Raise OverloadedError if the cheapest class that such a body could be in is full."""
        self._batchers[bisect_left(self._bounds, body_bytes * _SECONDS_PER_BYTE)].admit()

    def submit(self, request: Request, waiter: Waiter) -> None:
        """The request has at least one row."""
        encoder, rows = self._encoder, request.rows
        encoder.check_row_count(len(rows))
        seconds = encoder.work(rows) * self._unit_seconds + encoder.estimate_decode_seconds(rows)
        seconds += request.body_bytes * _SECONDS_PER_BYTE
        self._batchers[bisect_left(self._bounds, seconds)].submit(
            len(rows),
            seconds / self._unit_seconds,
            request,
            _Resubmitter(self, request, waiter) if encoder.has_hidden_cost else waiter,
            is_large=request.body_bytes > LARGE_BODY_BYTES,
        )


class _Resubmitter:
    """A waiter that submits its request again once the true cost is known."""

    def __init__(self, scheduler: Scheduler, request: Request, waiter: Waiter) -> None:
        self._scheduler, self._request, self._waiter = scheduler, request, waiter

    def cancelled(self) -> bool:
        return self._waiter.cancelled()

    def set_result(self, result: Any) -> None:
        self._waiter.set_result(result)

    def set_exception(self, error: Exception) -> None:
        if not isinstance(error, ExpensiveRowsError):
            self._waiter.set_exception(error)
            return
        try:
            self._scheduler.submit(replace(self._request, rows=error.rows), self._waiter)
        except OverloadedError as refusal:
            self._waiter.set_exception(refusal)
