"""Threads for one batcher. `run_in_executor` does the same at three times the cost a call."""

import asyncio
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any


class Threads:
    """They start when first needed, and end when this object is dropped."""

    def __init__(self, count: int) -> None:
        self._unstarted = count
        self._tasks: SimpleQueue[Any] = SimpleQueue()

    def run[Result](self, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        """Call `work`, which never raises, on a thread. `then` gets its result, on the loop."""
        if self._unstarted:
            self._unstarted -= 1
            Thread(target=_serve, args=[self._tasks], daemon=True).start()
            weakref.finalize(self, self._tasks.put, None)
        self._tasks.put((asyncio.get_running_loop(), work, then))


def _serve(tasks: SimpleQueue[Any]) -> None:
    while task := tasks.get():
        loop, work, then = task
        result = work()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(then, result)
        # An idle thread must not keep a retired model alive.
        del task, work, then, result
