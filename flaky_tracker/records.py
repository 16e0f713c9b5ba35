"""The attempt and its parts, exactly as bundles store them."""

import uuid
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

Outcome = Literal["passed", "failed", "infra", "skipped", "missing"]
Purpose = Literal[
    "nightly", "run", "eval", "import",
    "repro", "verify", "isolate", "bisect", "compare", "shrink", "crosscheck",
]  # fmt: skip

INFRA_KINDS = frozenset({"download", "disk_full", "port_in_use", "hardware", "ci_runner"})
FAILURE_KINDS = INFRA_KINDS | {
    "illegal_memory_access",
    "device_assert",
    "out_of_memory",
    "host_out_of_memory",
    "device_error",
    "collective",
    "platform_detection",
    "weight_loading",
    "accuracy",
    "timeout",
    "segfault",
    "import_error",
    "build_error",
    "exception",
    "unknown",
}
UNNAMED_KINDS = frozenset({"exception", "unknown"})  # only the title says what sort of fault it is
UNKNOWN_COMMIT = "unknown"
SIMULATED_RUN = "simulated-night-"  # how the run ids of `nightowl demo` begin


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Why an attempt did not pass."""

    kind: str
    title: str
    signature: str
    symptom: bool = False  # the log cannot tell this fault from others like it
    log: str | None = None  # the key in `Attempt.logs` that `line` counts in
    line: int | None = None  # from 1
    excerpt: str = ""
    excerpt_start: int | None = None  # the line number of the excerpt's first line
    kernel: str | None = None  # named by a core dump or compute-sanitizer
    formerly: tuple[str, ...] = ()  # what earlier rules signed the same log as

    def answers_to(self, stored_signature: str) -> bool:
        """Whether a signature that was stored earlier, as in a quarantine entry, names this."""
        return stored_signature == self.signature or stored_signature in self.formerly


class Step(msgspec.Struct, frozen=True):
    """One claim of a check, with the evidence for it or the reason that there is none."""

    name: str
    status: Literal["verified", "not_verified", "failed"]
    detail: str


class BrokenRule(msgspec.Struct, frozen=True, kw_only=True):
    """All violations of one signature. The attempt's log `violations` has their requests."""

    rule: str
    signature: str
    expected: bool  # the check lists it, so it fails nothing
    title: str
    detail: str = ""  # of the first, as are the next two
    request: int | None = None  # its id in the trace
    neighbours: list[int] = []
    count: int = 1
    reason: str | None = None  # why it is expected


class EngineUse(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str  # vllm, command, or url for a server that someone else started
    version: str | None = None
    source: str | None = None  # official, pypi or user
    fresh: bool = True  # false when an earlier attempt had used the same server
    start: str | None = None  # cold, or forked from a process that had imported the engine

    @property
    def is_remote(self) -> bool:
        return self.kind == "url"


class Identity(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model or a dataset: its name, and the revision or hash of its content when known."""

    name: str
    revision: str | None = None


class Attempt(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One execution of a check on a lane at a commit."""

    id: str
    check: str
    lane: str
    commit: str
    outcome: Outcome
    started_at: datetime  # with a time zone
    purpose: Purpose
    run_id: str | None = None  # the run, hunt or CI build that it belongs to
    branch: str | None = None
    pull_request: str | None = None
    modified: bool = False  # a repro that departs from the check as configured
    config_hash: str | None = None  # covers the dataset; a new hash starts a new segment
    config: dict[str, Any] = {}  # the check as resolved, secrets masked
    host: str | None = None
    devices: list[str] = []
    facts: dict[str, str] = {}  # driver, torch and the like: what may change within a commit
    engine: EngineUse | None = None
    model: Identity | None = None
    dataset: Identity | None = None
    seed: int | None = None
    command: list[str] = []  # of the engine, or of a command check; secrets masked
    environment: dict[str, str] = {}  # secrets masked
    duration_seconds: float | None = None
    timings: dict[str, float] = {}  # seconds per phase
    metrics: dict[str, int | float] = {}
    steps: list[Step] = []
    message: str = ""  # the result in a sentence: the evidence, the cause or why it was skipped
    notes: list[str] = []  # what weakens the result, such as a gate that cannot fail
    diagnosis: Diagnosis | None = None
    logs: dict[str, str] = {}  # name -> path within the bundle
    url: str | None = None  # the CI job
    violations: list[BrokenRule] = []  # unexpected ones first

    @property
    def kind(self) -> str | None:
        return self.diagnosis.kind if self.diagnosis else None


def now() -> datetime:
    return datetime.now(UTC)


def new_attempt_id() -> str:
    return uuid.uuid4().hex[:16]
