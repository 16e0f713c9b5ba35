"""Many requests at once, with results that never depend on which finished first."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], concurrency: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in the order of `items`. Any error is raised as soon as it happens.

    The threads are daemons, unlike an executor's, so a hung server cannot hold up the exit.
    """
    waiting = iter(enumerate(items))
    taking = threading.Lock()
    finished: queue.SimpleQueue[tuple[int, Result] | Exception] = queue.SimpleQueue()
    stopped = threading.Event()

    def take_and_work() -> None:
        while not stopped.is_set():
            with taking:
                task = next(waiting, None)
            if task is None:
                return
            try:
                finished.put((task[0], work(task[1])))
            except Exception as error:
                stopped.set()
                finished.put(error)

    early: dict[int, Result] = {}
    try:
        for _ in range(min(concurrency, len(items))):
            threading.Thread(target=take_and_work, daemon=True).start()
        for position in range(len(items)):
            while position not in early:
                result = finished.get()
                if isinstance(result, Exception):
                    raise result
                early[result[0]] = result[1]
            yield early.pop(position)
    finally:
        stopped.set()
