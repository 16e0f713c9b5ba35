"""The signals that end a run, and the moments at which they must wait."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_put_off: list[int] = []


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
    handlers = on_ending_signals(lambda number, frame: _put_off.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if _put_off:
            first = _put_off[0]
            _put_off.clear()
            signal.raise_signal(first)


def a_signal_waits() -> bool:
    """Whether `uninterrupted` is holding one back, so that its block should hurry."""
    return bool(_put_off)
