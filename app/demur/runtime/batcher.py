"""Run together whatever is waiting. There is no timer, so a lone request never waits.

A few table rows run on the event loop, since a thread would cost more than they do. With more, the
graph moves to a thread and the Python around it stays, as threads that share the GIL only slow each
other. Large requests and heavy models run wholly on threads, so that probes always answer.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from demur.errors import OverloadedError, RequestError
from demur.logs import log_failure
from demur.runtime.threads import Threads

BATCH_ROWS = 256
_LIGHT_ROWS = 32
_THREAD_FROM_ROWS = 16
_MOST_ROWS_ON_LOOP = 1024
_BATCH_SECONDS = 0.05
_MEMORY_SECONDS = 1.0
_MAX_COST_RATIO = 4


class Waiter(Protocol):
    """Whoever waits for a job's result. An `asyncio.Future` is one."""

    def cancelled(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, error: Exception, /) -> None: ...


@dataclass(slots=True, eq=False)
class Job:
    """One request. `work` grows with what it costs, and is its rows where rows cost alike."""

    rows: int
    work: float
    payload: Any
    waiter: Waiter
    queued_at: float
    is_large: bool
    """Whether its rows take too long to encode on the event loop."""
    result: Any = None
    """What the batch leaves for the caller: an answer, or an exception to raise."""
    alone: bool = False


class Batch(Protocol):
    """The stages of some jobs, in order. The first three may be called on any thread."""

    def encode(self) -> None: ...
    def run(self) -> None: ...
    def answer(self) -> None:
        """Set each job's result."""

    def deliver(self, wake_callers: Callable[[], None]) -> None: ...


@dataclass(frozen=True)
class Capacity:
    is_light: bool
    """Whether a row costs microseconds."""
    threads: int
    max_wait: float
    max_queue_rows: int
    max_inline_rows: float = math.inf
    """A larger batch runs on a GPU, for which the event loop must not wait."""


class Batcher:
    def __init__(
        self,
        new_batch: Callable[[list[Job]], Batch],
        capacity: Capacity,
        seconds_a_unit: float,
        on_queue: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._new_batch, self._capacity, self._on_queue = new_batch, capacity, on_queue
        self._seconds_a_unit = seconds_a_unit
        self._threads = Threads(capacity.threads)
        # A thread that ends a short batch should find the next one ready, however busy the loop.
        self._slots = capacity.threads * (3 if capacity.is_light else 1)
        self._light: list[Job] = []
        self._queue: deque[Job] = deque()
        self._light_rows, self._queued_rows, self._queued_work, self._running = 0, 0, 0.0, 0

    def submit(
        self, rows: int, work: float, payload: Any, waiter: Waiter, *, is_large: bool = False
    ) -> None:
        capacity = self._capacity
        is_large = is_large or rows > _MOST_ROWS_ON_LOOP or not capacity.is_light
        job = Job(rows, work, payload, waiter, perf_counter(), is_large)
        if is_large or rows > min(_LIGHT_ROWS, capacity.max_inline_rows):
            self.admit(rows)
            self._enqueue([job], self._queue.extend)
            return
        if not self._light:
            asyncio.get_running_loop().call_soon(self._start_light)
        self._light.append(job)
        self._light_rows += rows
        # Starting now lets the graph work while the loop reads the next requests.
        if self._light_rows >= _LIGHT_ROWS:
            self._start_light()

    def admit(self, rows: int = 0) -> None:
        """Refuse work that would wait too long. Into an empty queue, any request is admitted."""
        capacity = self._capacity
        wait = self._queued_work * self._seconds_a_unit / self._slots
        is_full = wait > capacity.max_wait or self._queued_rows + rows > capacity.max_queue_rows
        if is_full and self._queue:
            raise OverloadedError(
                f"{self._queued_rows:,} rows are waiting, which is about {wait:.1f} s of work. "
                "Try again shortly.",
                math.ceil(wait),
            )

    def _start_light(self) -> None:
        jobs = [job for job in self._light if not job.waiter.cancelled()]
        rows, self._light, self._light_rows = self._light_rows, [], 0
        if not jobs:
            return
        is_worth_a_thread = rows >= _THREAD_FROM_ROWS and self._running < self._slots
        if is_worth_a_thread or rows > self._capacity.max_inline_rows:
            self._start_on_thread(jobs, None)
        else:
            batch = self._new_batch(jobs)
            self._settle(jobs, batch, _attempt(batch.encode, batch.run, batch.answer))

    def _enqueue(self, jobs: list[Job], add: Callable[[list[Job]], None]) -> None:
        add(jobs)
        self._queued_rows += sum(job.rows for job in jobs)
        self._queued_work += sum(job.work for job in jobs)
        self._start_queued()

    def _start_queued(self) -> None:
        while self._queue and self._running < self._slots:
            if jobs := self._take():
                self._start_on_thread(jobs, perf_counter())
        self._on_queue(self._queued_rows)

    def _take(self) -> list[Job]:
        """Return the next batch, without the jobs whose callers have left."""
        jobs: list[Job] = []
        rows, work = 0, 0.0
        while self._queue:
            job = self._queue[0]
            rows, work = rows + job.rows, work + job.work
            is_full = rows > BATCH_ROWS or work * self._seconds_a_unit > _BATCH_SECONDS
            if jobs and (is_full or job.alone or jobs[0].alone):
                break
            self._queue.popleft()
            self._queued_rows -= job.rows
            self._queued_work = self._queued_work - job.work if self._queue else 0
            if not job.waiter.cancelled():
                jobs.append(job)
        return jobs

    def _start_on_thread(self, jobs: list[Job], started: float | None) -> None:
        batch = self._new_batch(jobs)
        stages, afterwards = [batch.encode, batch.run, batch.answer], []
        if not any(job.is_large for job in jobs):
            if failure := _attempt(batch.encode):
                self._settle(jobs, batch, failure)
                return
            stages, afterwards = [batch.run], [batch.answer]

        def done(failure: Exception | None) -> None:
            self._running -= 1
            self._start_queued()
            failure = failure or _attempt(*afterwards)
            if started and not failure:
                self._learn_cost(jobs, perf_counter() - started)
            self._settle(jobs, batch, failure)

        self._running += 1
        self._threads.run(partial(_attempt, *stages), done)

    def _learn_cost(self, jobs: list[Job], seconds: float) -> None:
        # A refused request costs nothing, and must not make the next ones seem cheap.
        if work := sum(job.work for job in jobs if not isinstance(job.result, Exception)):
            weight = min(0.5, max(0.02, seconds / _MEMORY_SECONDS))
            # One batch that was far slower than estimated must not get the next ones refused.
            measured = min(seconds / work, _MAX_COST_RATIO * self._seconds_a_unit)
            self._seconds_a_unit += weight * (measured - self._seconds_a_unit)

    def _settle(self, jobs: list[Job], batch: Batch, failure: Exception | None) -> None:
        if not failure:
            batch.deliver(partial(_wake, jobs))
        elif jobs[0].alone or (len(jobs) == 1 and isinstance(failure, RequestError)):
            jobs[0].result = failure
            _wake(jobs)
        else:
            # Retry each job once in its own batch, so that a transient device error fails no
            # job, and any other error only the job that causes it.
            for job in jobs:
                job.alone = True
            self._enqueue(jobs[::-1], self._queue.extendleft)


def _attempt(*stages: Callable[[], None]) -> Exception | None:
    try:
        for stage in stages:
            stage()
    except Exception as error:
        return error
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in a Rust extension, such as tokenizers.
        return RuntimeError(repr(error))
    return None


def _wake(jobs: list[Job]) -> None:
    for job in jobs:
        if job.waiter.cancelled():
            continue
        try:
            if isinstance(job.result, Exception):
                job.waiter.set_exception(job.result)
            else:
                job.waiter.set_result(job.result)
        except Exception:
            log_failure("Sending a response")
