import asyncio
import threading
from types import SimpleNamespace

import pytest

from demur.errors import OverloadedError
from demur.runtime.batcher import Batcher, Capacity


class Doubler:
    """Doubles each payload, but for "poison", which fails its whole batch."""

    def __init__(self, is_light=True, max_wait=10, max_queue_rows=1000, seconds=1e-6, **limits):
        self.batches, self.threads, self.delivered = [], [], 0
        capacity = Capacity(is_light, 1, max_wait, max_queue_rows, **limits)
        self.failures = []
        self.batcher = Batcher(self.new_batch, capacity, seconds)

    def submit(self, rows, payload=1):
        future = asyncio.get_running_loop().create_future()
        self.batcher.submit(rows, rows, payload, future)
        return future

    def new_batch(self, jobs):
        self.batches.append([job.rows for job in jobs])

        def run():
            self.threads.append(threading.current_thread())
            if self.failures:
                raise self.failures.pop()
            if any(job.payload == "poison" for job in jobs):
                raise RuntimeError("the device is lost")

        def answer():
            for job in jobs:
                job.result = 2 * job.payload

        def deliver(wake_callers):
            self.delivered += len(jobs)
            wake_callers()

        return SimpleNamespace(encode=lambda: None, run=run, answer=answer, deliver=deliver)


def results_of(submit):
    async def main():
        return await asyncio.gather(*submit(), return_exceptions=True)

    return asyncio.run(main())


def test_light_requests_of_one_turn_share_batches_and_a_small_one_needs_no_thread():
    model = Doubler()

    results = results_of(lambda: [model.submit(4, index) for index in range(10)])

    assert results == list(range(0, 20, 2))
    assert model.batches == [[4] * 8, [4] * 2]
    assert model.threads.count(threading.main_thread()) == 1


def test_heavy_requests_gather_while_a_thread_works_in_batches_that_are_limited_by_rows():
    model = Doubler(is_light=False)

    results = results_of(lambda: [model.submit(rows) for rows in (1, 100, 100, 100, 600, 1)])

    assert results == [2] * 6
    assert model.batches == [[1], [100, 100], [100], [600], [1]]
    assert threading.main_thread() not in model.threads


def test_a_light_request_passes_a_queue_of_heavy_ones():
    model = Doubler(max_queue_rows=9000)

    results_of(lambda: [model.submit(rows) for rows in (2000,) * 5 + (1,)])

    assert model.batches.index([1]) == 3


@pytest.mark.parametrize("is_light", [True, False])
def test_a_cancelled_request_is_skipped_and_a_poisonous_one_fails_alone(is_light):
    model = Doubler(is_light)

    def submit():
        futures = [model.submit(1, payload) for payload in (1, 2, "poison", 4, 5)]
        futures[3].cancel()
        return futures

    first, second, poisoned, _, last = results_of(submit)

    assert (first, second, last, str(poisoned)) == (2, 4, 10, "the device is lost")
    assert model.delivered == 3


@pytest.mark.parametrize("limit", [{"max_queue_rows": 120}, {"max_wait": 1.5, "seconds": 0.02}])
def test_a_full_queue_refuses_and_admits_again_once_it_has_drained(limit):
    model = Doubler(is_light=False, **limit)

    async def main():
        admitted = [model.submit(50) for _ in range(3)]
        with pytest.raises(OverloadedError, match="100 rows are waiting") as error:
            model.submit(50)
        await asyncio.gather(*admitted)
        return error.value.retry_after, await model.submit(5000)

    assert asyncio.run(main()) == (2 if "max_wait" in limit else 1, 2)


@pytest.mark.parametrize("is_light", [True, False])
def test_a_transient_failure_is_retried(is_light):
    model = Doubler(is_light)
    model.failures = [RuntimeError("out of memory")]

    assert results_of(lambda: [model.submit(1, 21)]) == [42]


def test_a_panic_on_a_thread_is_answered():
    model = Doubler(is_light=False)
    model.failures = [BaseException("panic")] * 2

    [failed, answered] = results_of(lambda: [model.submit(1)]) + results_of(
        lambda: [model.submit(1)]
    )

    assert ("panic" in str(failed), answered) == (True, 2)


def test_a_batch_that_would_run_on_a_gpu_never_runs_on_the_event_loop():
    model = Doubler(max_inline_rows=4)

    for row_counts in ([4], [5], [3, 3]):
        results_of(lambda row_counts=row_counts: [model.submit(rows) for rows in row_counts])

    assert [thread is threading.main_thread() for thread in model.threads] == [True, False, False]
