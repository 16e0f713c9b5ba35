"""The verdict of a run: green only if something was checked and nothing that was due is absent."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from flaky_tracker.quarantine import Excuse
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, Outcome
from nightowl_base.wording import counted

Word = Literal["passed", "failed", "incomplete"]
_EXIT_STATUSES = {"passed": 0, "failed": 1, "incomplete": 3}
_INTERRUPTED = 130


@dataclass(frozen=True)
class Verdict:
    lane: str
    attempts: list[Attempt]
    excuses: dict[str, Excuse] = field(default_factory=dict)  # by attempt id
    interrupted: bool = False
    note: str | None = None  # why it ran as this lane
    bundle: Path | None = None
    on_slurm: bool = False

    def is_excused(self, attempt: Attempt) -> bool:
        return attempt.id in self.excuses and self.excuses[attempt.id].excused

    @property
    def word(self) -> Word:
        outcomes = {attempt.outcome for attempt in self.attempts}
        if any(a.outcome == "failed" and not self.is_excused(a) for a in self.attempts):
            return "failed"
        if outcomes & {"infra", "missing"} or not outcomes & {"passed", "failed"}:
            return "incomplete"
        return "passed"

    @property
    def exit_status(self) -> int:
        return _INTERRUPTED if self.interrupted else _EXIT_STATUSES[self.word]

    def sentence(self) -> str:
        counts = Counter(attempt.outcome for attempt in self.attempts)
        parts = [f"{counts[outcome]} {outcome}" for outcome in get_args(Outcome) if counts[outcome]]
        evidence = f"of {counted(len(self.attempts), 'attempt')}, {', '.join(parts)}"
        if excused := sum(map(self.is_excused, self.attempts)):
            evidence += f" ({counted(excused, 'failure')} quarantined)"
        if not counts["passed"] and not counts["failed"]:
            evidence = f"nothing was checked; {evidence if parts else 'no attempt was due'}"
        commits = sorted({attempt.commit[:12] for attempt in self.attempts} - {UNKNOWN_COMMIT})
        at = f" at {', '.join(commits)}" if commits else ""
        how = "Interrupted" if self.interrupted else self.word.capitalize()
        return " ".join(filter(None, [f"{how} on {self.lane}{at}: {evidence}.", self.note]))

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "summary": self.sentence(),
            "lane": self.lane,
            "interrupted": self.interrupted,
            "bundle": self.bundle,
            "attempts": [
                msgspec.structs.asdict(attempt)
                | {"kind": attempt.kind, "quarantined": self.is_excused(attempt)}
                for attempt in self.attempts
            ],
        }
