"""Remember the latest requests that a client has sent, so that a failure can be played again."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nightowl_base.textfile import MIB

# All of GSM8K is 1,319 requests and 5 MiB.
MOST_REQUESTS = 10_000
MOST_BYTES = 16 * MIB


@dataclass(slots=True)
class SentRequest:
    route: str
    content: bytes
    start: float
    end: float | None = None
    is_settled: bool = False  # it was answered or refused, or its client meant to leave
    plan: object = None  # the request of a trace that it stands for


class Recorder:
    """Keeps POST requests, and forgets the oldest beyond its bounds."""

    def __init__(self) -> None:
        self.forgotten = 0
        self._requests: deque[SentRequest] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._own = threading.local()

    @contextmanager
    def sending(self, method: str, route: str, content: bytes | None) -> Iterator[SentRequest]:
        """Note a request for as long as the block runs. It is settled if the block ends well."""
        sent = SentRequest(route, content or b"{}", time.monotonic())
        if method == "POST":
            self._keep(sent)
        try:
            yield sent
            sent.is_settled = True
        finally:
            sent.end = time.monotonic()

    def describe(self, plan: object, *, is_settled: bool) -> None:
        """Add what only a player knows to the request that this thread sent last."""
        if sent := getattr(self._own, "latest", None):
            sent.plan, sent.is_settled = plan, is_settled

    def requests(self) -> list[SentRequest]:
        with self._lock:
            return sorted(self._requests, key=lambda sent: sent.start)

    def in_flight(self) -> list[SentRequest]:
        return [sent for sent in self.requests() if sent.end is None]

    def _keep(self, sent: SentRequest) -> None:
        self._own.latest = sent
        with self._lock:
            self._requests.append(sent)
            self._bytes += len(sent.content)
            while len(self._requests) > MOST_REQUESTS or self._bytes > MOST_BYTES:
                self._bytes -= len(self._requests.popleft().content)
                self.forgotten += 1
