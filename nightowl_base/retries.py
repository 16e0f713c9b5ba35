"""Repeat an HTTP request that may fare better later."""

import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

Answer = TypeVar("Answer")


class TransientError(Exception):
    """A request is worth repeating: after `seconds`, or else after pauses that double from 1 s."""

    def __init__(self, trouble: str, seconds: float | None = None) -> None:
        super().__init__(trouble)
        self.seconds = seconds


def is_transient(status: int) -> bool:
    return status == 429 or status >= 500


def with_retries(
    request: Callable[[], Answer], tries: int, sleep: Callable[[float], None] = time.sleep
) -> Answer:
    """Call `request` until it raises no `TransientError`. That of the last try is passed on."""
    retry = tenacity.retry_if_exception_type(TransientError)
    stop = tenacity.stop_after_attempt(tries)
    return tenacity.Retrying(sleep, stop, _pause, retry, reraise=True)(request)


def _pause(state: tenacity.RetryCallState) -> float:
    asked: float | None = getattr(state.outcome and state.outcome.exception(), "seconds", None)
    return tenacity.wait_exponential()(state) if asked is None else asked
