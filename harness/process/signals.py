"""The signals that end a run, and the moments at which they must wait."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def on_ending_signals(handler: Callable[[int, Any], object]) -> dict[int, Any]:
    """Returns the earlier handlers. What is ignored, as SIGHUP under nohup, stays so."""
    heard = (number for number in _ENDING if signal.getsignal(number) is not signal.SIG_IGN)
    return {number: signal.signal(number, handler) for number in heard}


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the block, which must be short, has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = on_ending_signals(lambda number, frame: received.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
