"""What a running check is given, and where it puts its evidence."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from evals.client import Client
from flaky_tracker.records import BrokenRule, Step
from harness.baselines.files import Baseline
from harness.engine.build import Build
from harness.engine.server import Server
from harness.hardware.leases import Lease
from harness.process.guarded import GuardedProcess
from harness.process.log_capture import MAX_LOG_BYTES
from nightowl_base.textfile import MIB

if TYPE_CHECKING:
    from evals.traffic.trace_file import TraceFile
    from flaky_tracker.importers.recording import RecordedCase


class CheckFailedError(Exception):
    """The check saw the fault for itself. `title` names it without the figures of this attempt."""

    def __init__(self, kind: str, title: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.title = title


class ProcessFailedError(Exception):
    """A process that the check ran ended badly, and its log says why."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NotApplicableError(Exception):
    """The check does not apply here, so the attempt is `skipped`."""


class AttemptEndedError(Exception):
    """The attempt was ended from outside while the check was still at work."""


@dataclass
class Evidence:
    """It is recorded however the attempt ends."""

    metrics: dict[str, int | float] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    logs: dict[str, Path] = field(default_factory=dict)
    log_ends: dict[str, int] = field(default_factory=dict)  # how much of each is evidence
    command: list[str] = field(default_factory=list)
    cases: Sequence["RecordedCase"] = ()  # each is recorded as an attempt of its own
    engine_written_off: bool = False  # the check broke it on purpose, so its end is no finding
    violations: list[BrokenRule] = field(default_factory=list)
    # For the attempt's trace.
    model: str | None = None  # as it was served, which for a made checkpoint is its folder
    end_token: int | None = None
    replayed: "TraceFile | None" = None  # it is kept in place of what the client recorded

    def measure(self, **metrics: float) -> None:
        # JSON has no infinity and no NaN.
        self.metrics.update({k: v for k, v in metrics.items() if math.isfinite(v)})

    def mark_log_ends(self) -> None:
        """What is logged from now on is caused by Nightowl's ending the attempt."""
        sizes = {name: path.stat().st_size for name, path in self.logs.items() if path.exists()}
        # The end of a log that overflowed is written only when it is closed.
        self.log_ends = {name: size for name, size in sizes.items() if size < MAX_LOG_BYTES}

    def verified(self, step: str, detail: str) -> None:
        self.steps.append(Step(step, "verified", detail))

    def not_verified(self, step: str, reason: str) -> None:
        self.steps.append(Step(step, "not_verified", reason))

    def fail(self, step: str, kind: str, title: str, detail: str) -> NoReturn:
        self.steps.append(Step(step, "failed", detail))
        raise CheckFailedError(kind, title, f"{title}: {detail}")


@dataclass
class Context:
    name: str
    lane: str
    vendor: str
    folder: Path  # where commands run, and what relative paths start from
    environment: dict[str, str]
    log_folder: Path
    evidence: Evidence
    progress: Callable[[int, int], None]  # done, of how many
    hardware: str = ""  # what decides the speed
    baseline: Baseline | None = None
    build: Build | None = None
    lease: Lease | None = None
    server: Server | None = None  # None also for a server that someone else started
    connection: Client | None = None
    ended: threading.Event = field(default_factory=threading.Event)
    seed: int | None = None  # the one that the attempt records

    @property
    def client(self) -> Client:
        assert self.connection is not None, "only a check that asks for a server has a client"
        return self.connection

    @property
    def engine_python(self) -> Path:
        python = self.build.python if self.build else None
        assert python is not None, "only a check that says that it needs it has the Python"
        return python

    def log_path(self, file_name: str) -> Path:
        """A file that is kept with the attempt, under its name less the suffix."""
        path = self.log_folder / file_name
        self.evidence.logs[path.stem] = path
        return path

    def run_process(
        self,
        command: Sequence[str],
        log_name: str,
        *,
        environment: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> int:
        """Run a command on the leased devices, to its end or the attempt's; its exit status."""
        process = GuardedProcess(
            command,
            environment=self.environment if environment is None else environment,
            cwd=cwd or self.folder,
            log_path=self.log_path(log_name),
            locks=self.lease.descriptors if self.lease else (),
        )
        try:
            while (status := process.wait(0.1)) is None:
                if self.ended.is_set():
                    raise AttemptEndedError
        finally:
            process.stop()
            if process.log.overflowed:
                self.evidence.notes.append(
                    f"It printed more than {MAX_LOG_BYTES // MIB} MiB; "
                    "the log keeps the beginning and the end."
                )
        if process.log.error:
            raise process.log.error
        return status
