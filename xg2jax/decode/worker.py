"""A thread for grammar work that runs while the model does."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import jax

from xg2jax.decode.threads import start_thread

T = TypeVar("T")

# After the Python function has returned, a callback lets go of the GIL for a transfer or a large
# copy, and must take it back. A job that got in between would hold up the device for up to 5 ms.
CALLBACK_EXIT_SECONDS = 0.0003


class Worker:
    """Runs jobs in order: on its own thread if `overlap`, else at once on the caller's.

    A `ThreadPoolExecutor` would refuse jobs once the main thread has ended, although other
    threads may still be generating.
    """

    def __init__(self, *, overlap: bool) -> None:
        self.overlap = overlap
        self._pause = 0.0 if jax.default_backend() == "cpu" else CALLBACK_EXIT_SECONDS
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any], float] | None]
        self._jobs = queue.SimpleQueue()
        if overlap:
            start_thread(self._serve, "xg2jax-masks")

    def submit(self, job: Callable[[], T], *, from_callback: bool = False) -> Future[T]:
        future: Future[T] = Future()
        if self.overlap:
            self._jobs.put((future, job, self._pause if from_callback else 0.0))
        else:
            _run(future, job)
        return future

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        for future, job, pause in iter(self._jobs.get, None):
            if pause:
                time.sleep(pause)
            _run(future, job)


def _run(future: Future[T], job: Callable[[], T]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:  # Whoever waits for the job must not wait for ever.
        future.set_exception(error)
