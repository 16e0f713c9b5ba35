"""The stored hunt: its question, its evidence and its answer.

`hunts/ID.jsonl` gains a line each time the hunt is saved, and the last whole line is the hunt. It
only grows, so a later copy from another host continues an earlier one. The hunt's attempts are in
the bundle with the same id.
"""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from flaky_tracker.home import Home
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes
from nightowl_base.versioned import decode_versioned

FORMAT_VERSION = 1
MAX_HUNT_BYTES = 256 * MIB
_RELEASE = re.compile(r"v\d+\.\d")

Kind = Literal["repro", "verify", "isolate", "bisect", "compare", "shrink", "crosscheck"]
# A hunt that was killed still reads `running`; its bundle's `is_running()` tells them apart.
Status = Literal["running", "interrupted", "finished"]
Mark = Literal["worse", "better", "same", "undecided", "missing"]
LaneCheck = tuple[str, str]  # a lane and a check


class Fault(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The failures of a hunt that share a signature."""

    signature: str
    kind: str
    title: str
    failures: int
    attempt: str  # the id of the first
    excerpt: str = ""
    kernel: str | None = None


class Commit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`runs` and `failures` are the hunt's own evidence; `earlier_*` came from history."""

    commit: str
    subject: str = ""
    probability: float | None = None  # of being the culprit; None for the good commit, and verify
    runs: int = 0
    failures: int = 0
    earlier_runs: int = 0
    earlier_failures: int = 0
    unjudgeable: str | None = None  # why it could not be built or judged
    level: float | None = None  # the median of the hunt's metric


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """What one switch of `isolate` did to the fault."""

    switch: str
    setting: str  # as a shell would take it
    effect: Literal[
        "baseline", "vanished", "fell", "unchanged", "undecided", "unjudgeable", "moved"
    ]
    runs: int
    failures: int
    residual_rate: float | None = None  # what so many clean runs cannot rule out
    kernel: str | None = None
    meaning: str = ""
    level: float | None = None  # the median of the hunt's metric


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """One measure at the two commits of `compare`."""

    measure: str
    verdict: Mark
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None  # of the difference; for a speed, of the ratio
    before_text: str = ""
    after_text: str = ""
    evidence: str


class ComparisonRow(Reading, frozen=True, kw_only=True):
    lane: str
    check: str


class Hunt(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    id: str
    kind: Kind
    check: str
    lane: str
    started_at: datetime
    updated_at: datetime
    status: Status
    question: str  # a hash of all that was asked; only the same question resumes a hunt
    command: str  # the shell line that asks it, secrets masked
    folder: str  # where the target's commands run, outside a checkout
    host: str | None = None
    repo: str | None = None
    trigger: str | None = None  # the id of the failure that started it, which is no evidence
    signature: str | None = None  # of the fault that it chased
    title: str | None = None  # of that fault
    # repro: reproduced, not_reproduced. verify: fixed, not_fixed. bisect: culprit, range,
    # no_change. isolate: isolated, not_isolated. compare: worse, better, same, incomplete.
    # Any of them: inconclusive.
    verdict: str | None = None
    sentence: str = ""  # the verdict with its evidence
    notes: list[str] = []  # further sentences: what was chased, and what weakens the verdict
    next_step: str | None = None
    resume: str | None = None  # the shell line that continues it, if it stopped short
    confidence: float | None = None
    blamed: list[str] = []  # the culprit, or the commits of the range, oldest first
    max_runs: int | None = None
    runs: int = 0  # every attempt, whether or not it was evidence
    builds: int = 0
    commits: list[Commit] = []  # oldest first, from the good commit or the one before the change
    faults: list[Fault] = []  # most frequent first
    findings: list[Finding] = []
    rows: list[ComparisonRow] = []  # compare's table, on this lane
    due: list[LaneCheck] = []  # what compare was asked, on every lane
    # What shrink made: two files, from the home's folder, and the server that they are for.
    trace: str | None = None
    script: str | None = None
    serve: str | None = None
    requests: int | None = None  # in that trace
    footing: str | None = None  # a hash of the files that give its runs their meaning
    metric: str | None = None  # the number that it followed, in place of failures
    seeks_fix: bool = False  # a bisection whose `blamed` commits mended something

    @property
    def sought(self) -> str:
        """Name what a bisection looks for."""
        return "fix" if self.seeks_fix else "culprit"

    @property
    def is_over_releases(self) -> bool:
        return bool(self.commits) and all(_RELEASE.match(each.commit) for each in self.commits)


def hunt_path(home: Home, hunt_id: str) -> Path:
    return home.hunts_folder / f"{hunt_id}.jsonl"


def save_hunt(home: Home, hunt: Hunt) -> None:
    home.hunts_folder.mkdir(parents=True, exist_ok=True)
    with hunt_path(home, hunt.id).open("ab") as stream:
        # The line break comes first too, so that a line torn by a kill stays a line of its own.
        stream.write(b"\n" * bool(stream.tell()) + msgspec.json.encode(hunt) + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def read_hunt(path: Path) -> Hunt:
    cause = "it is empty"
    for line in filter(None, reversed(read_bytes(path, MAX_HUNT_BYTES).splitlines())):
        try:
            return decode_versioned(line, Hunt, FORMAT_VERSION, path)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            cause = str(error)
    raise InputError(f"is not a hunt: {cause}", path)


def load_hunts(home: Home, kind: Kind | None = None) -> tuple[list[Hunt], list[InputError]]:
    """The home's hunts, oldest first, and a warning for each file that is not one."""
    hunts, problems = [], []
    for path in sorted(home.hunts_folder.glob(f"*-{kind}-*.jsonl" if kind else "[!.]*.jsonl")):
        try:
            hunts.append(read_hunt(path))
        except InputError as problem:
            problems.append(problem)
    return sorted(hunts, key=lambda hunt: hunt.started_at.timestamp()), problems
