"""One run that `shrink` may make: some requests, under some switch, on some kind of start."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import msgspec

from evals.traffic.trace import Request
from evals.traffic.trace_file import TraceFile, encode_trace
from harness.hunt.ladder import Switch

# warm: an engine is kept until it breaks. fresh: each run has a new one, forked where that is safe.
# cold: each run has a new one, started from nothing.
Start = Literal["warm", "fresh", "cold"]


@dataclass(frozen=True)
class Trial:
    trace: TraceFile
    switch: Switch | None = None
    start: Start = "warm"
    stage: str = ""  # runs of one stage are never counted in another

    def of(self, requests: list[Request]) -> "Trial":
        return replace(self, trace=msgspec.structs.replace(self.trace, requests=requests))

    def played(self, rounds: int) -> "Trial":
        return replace(self, trace=msgspec.structs.replace(self.trace, rounds=rounds))

    @cached_property
    def content(self) -> bytes:
        return encode_trace(self.trace)

    @cached_property
    def key(self) -> str:
        """Equal for trials whose runs can stand for each other, also after a resume."""
        setting = f"{self.switch and self.switch.setting} {self.start} {self.stage}"
        return hashlib.sha256(self.content + setting.encode()).hexdigest()[:16]
