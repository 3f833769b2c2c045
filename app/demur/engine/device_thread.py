"""The one thread that makes every CUDA call of this process.

ONNX Runtime keeps a captured CUDA graph for the thread that captured it, and during a capture an
allocation or a free on any other thread is an error.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

# Unlike an executor's submit, its put is reentrant, and so safe in a finalizer.
_tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_started = Lock()


def call_on_device_thread[Result](function: Callable[[], Result]) -> Result:
    """Wait for the earlier calls, and return the result of `function` or raise its exception."""
    if _started.acquire(blocking=False):
        Thread(target=_run_tasks, name="device", daemon=True).start()
    future: Future[Result] = Future()
    _tasks.put((function, future))
    try:
        return future.result()
    finally:
        # Its exception refers to this frame, and that cycle would hold a failed model's memory.
        del future


def release_on_device_thread(owner: object, release: Callable[[], None]) -> None:
    """Call `release` on the device thread once `owner` is garbage."""
    weakref.finalize(owner, _tasks.put, (release, Future())).atexit = False


def _run_tasks() -> None:
    while True:
        function, future = _tasks.get()
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        # An idle thread must not keep a retired model in device memory.
        del function, future
