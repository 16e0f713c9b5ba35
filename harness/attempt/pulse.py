"""Watch whether an engine still makes progress, and how much of the host others take from it."""

import contextlib
import math
import os
import time
from dataclasses import dataclass

import psutil

from evals.client import Client
from harness.engine.server import Server

_LONGEST_GAP_SECONDS = 2.0
_FEWEST_SAMPLES = 20  # within the time limit
# With this share of the cores gone, a check that fits its time twice over still fits it. So a
# smaller one is no excuse.
_CROWDING_SHARE = 1 / 3


@dataclass(frozen=True)
class HostLoad:
    load: float  # runnable processes, over the last minute
    cores: int
    others_share: float  # of the cores' time during the check, taken by what is not the engine

    @property
    def is_overloaded(self) -> bool:
        """An engine that crowds the host by itself is at fault, so load alone does not decide."""
        return self.load > self.cores and self.others_share >= _CROWDING_SHARE

    def __str__(self) -> str:
        share = f"other processes took {self.others_share:.0%} of their time"
        return f"the load was {self.load:.1f} on {self.cores} cores, and {share}"


class Pulse:
    def __init__(self, server: Server, client: Client, limit_seconds: float) -> None:
        self.began = time.monotonic()
        self._server, self._client = server, client
        self._gap = min(_LONGEST_GAP_SECONDS, limit_seconds / _FEWEST_SAMPLES)
        self._sampled_at = -math.inf
        self._answers = client.answers
        self._tokens: float | None = None
        self._worked_since = -math.inf  # it has made progress after this moment
        self._silent_since = math.inf  # and its counters show none after this one
        self._others_at_first = self._others_seconds()

    def take(self, *, at_once: bool = False) -> None:
        """Sample the engine's progress, if that is due."""
        now, answers = time.monotonic(), self._client.answers
        if not at_once and now < self._sampled_at + self._gap:
            return
        tokens = self._server.tokens_processed()
        has_risen = tokens is not None and self._tokens is not None and tokens > self._tokens
        if has_risen or answers > self._answers:
            self._worked_since, self._silent_since = max(self.began, self._sampled_at), math.inf
        if tokens is not None:
            self._tokens, self._silent_since = tokens, min(now, self._silent_since)
        self._sampled_at, self._answers = now, answers

    def has_worked_within(self, seconds: float) -> bool | None:
        """None if the samples cannot tell, as when the engine has no counters."""
        self.take(at_once=True)
        if self._worked_since >= self._sampled_at - seconds:
            return True
        return False if self._silent_since <= self._sampled_at - seconds else None

    def host_load(self) -> HostLoad:
        cores = os.cpu_count() or 1
        others = self._others_seconds() - self._others_at_first
        share = others / (cores * (time.monotonic() - self.began))
        return HostLoad(os.getloadavg()[0], cores, min(1.0, max(0.0, share)))

    def _others_seconds(self) -> float:
        """Count the host's busy time, less the engine's. A hypervisor's share is busy time too."""
        host = psutil.cpu_times()
        seconds: float = host.user + host.nice + host.system + host.steal
        for pid in self._server.processes():
            with contextlib.suppress(psutil.Error):
                seconds -= sum(psutil.Process(pid).cpu_times()[:4])
        return seconds
