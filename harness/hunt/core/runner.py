"""Run jobs several at a time, and give their attempts in the order of submission.

A crash ends sooner than a pass, so the order of completion would bias every sequential decision.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Protocol

from flaky_tracker.records import Attempt
from harness.attempt import run_attempt
from harness.attempt.worker import Worker
from harness.matrix.job import Job

_IDLE_SECONDS = 0.2
# A flush to disk takes milliseconds: too much for attempts that take no longer themselves.
_WORTH_A_FLUSH_SECONDS = 1.0


class Runner(Protocol):
    inherited: int  # the runs that an earlier process left under way; `take` gives them first

    def submit(self, job: Job) -> None: ...

    def take(self) -> Attempt:
        """Wait for the oldest job that has not been taken. Its attempt is in the hunt's bundle."""

    def close(self) -> None:
        """End whatever still runs, which records nothing."""


class ThreadRunner:
    """Each thread has its own worker, and so its own lease and its own warm engine."""

    inherited = 0

    def __init__(self, threads: int, new_worker: Callable[[], Worker]) -> None:
        self._waiting: queue.SimpleQueue[tuple[Job, Future[Attempt]] | None] = queue.SimpleQueue()
        self._submitted: deque[Future[Attempt]] = deque()
        self._closed = threading.Event()
        self._threads = [
            threading.Thread(target=self._serve, args=[new_worker()], daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job) -> None:
        self._submitted.append(Future())
        self._waiting.put((job, self._submitted[-1]))

    def take(self) -> Attempt:
        return self._submitted.popleft().result()

    def close(self) -> None:
        self._closed.set()
        for _ in self._threads:
            self._waiting.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self, worker: Worker) -> None:
        worker.cancelled = self._closed.is_set
        with closing(worker):
            while (task := self._next_task(worker)) and not self._closed.is_set():
                job, future = task
                try:
                    attempt = run_attempt(job, worker)
                except BaseException as error:
                    future.set_exception(error)
                else:
                    worker.durable = (attempt.duration_seconds or 0) >= _WORTH_A_FLUSH_SECONDS
                    future.set_result(attempt)

    def _next_task(self, worker: Worker) -> tuple[Job, Future[Attempt]] | None:
        while True:
            try:
                return self._waiting.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                # An idle warm engine must not keep its device from the job that is awaited.
                if worker.holdings.lease and worker.holdings.lease.is_wanted():
                    worker.holdings.release()
