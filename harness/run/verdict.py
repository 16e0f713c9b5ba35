"""The verdict of a run: its word, its sentence and its JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from flaky_tracker.quarantine import Excuse
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, Outcome
from flaky_tracker.verdicts import LaneWord, Word, judge_lane, judge_lanes
from nightowl_base.exits import exit_for
from nightowl_base.wording import counted, listed

if TYPE_CHECKING:
    from flaky_tracker.triage.results import Triage


@dataclass(frozen=True)
class Verdict:
    lane: str
    attempts: list[Attempt]
    excuses: dict[str, Excuse] = field(default_factory=dict)  # by attempt id
    interrupted: bool = False
    note: str | None = None  # why it ran as this lane
    bundle: Path | None = None
    on_slurm: bool = False
    triage: "Triage | None" = None  # of a pull request that did not pass
    places: Sequence[str] = ()  # the options with which a command finds its matrix and its home

    def is_excused(self, attempt: Attempt) -> bool:
        return attempt.id in self.excuses and self.excuses[attempt.id].excused

    @property
    def lanes(self) -> dict[str, LaneWord]:
        by_lane = defaultdict(list)
        for attempt in self.attempts:
            by_lane[attempt.lane].append(attempt)
        return {
            lane: judge_lane(Counter(a.outcome for a in own), sum(map(self.is_excused, own)))
            for lane, own in by_lane.items()
        }

    @property
    def word(self) -> Word:
        return judge_lanes(self.lanes.values())

    @property
    def exit_status(self) -> int:
        return exit_for(self.word, interrupted=self.interrupted)

    def sentence(self) -> str:
        counts = Counter(attempt.outcome for attempt in self.attempts)
        parts = [f"{counts[outcome]} {outcome}" for outcome in get_args(Outcome) if counts[outcome]]
        evidence = f"of {counted(len(self.attempts), 'attempt')}, {', '.join(parts)}"
        if excused := sum(map(self.is_excused, self.attempts)):
            evidence += f" ({counted(excused, 'failure')} quarantined)"
        if not counts["passed"] and not counts["failed"]:
            evidence = f"nothing was checked; {evidence if parts else 'no attempt was due'}"
        elif idle := self.lanes.keys() - {a.lane for a in self.attempts if a.outcome != "skipped"}:
            evidence += f"; everything was skipped on {listed(sorted(idle), 'and')}"
        commits = sorted({attempt.commit[:12] for attempt in self.attempts} - {UNKNOWN_COMMIT})
        at = f" at {', '.join(commits)}" if commits else ""
        how = "Interrupted" if self.interrupted else self.word.capitalize()
        return " ".join(filter(None, [f"{how} on {self.lane}{at}: {evidence}.", self.note]))

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.word,
            "summary": self.sentence(),
            "lane": self.lane,
            "lanes": self.lanes,
            "interrupted": self.interrupted,
            "bundle": self.bundle,
            "triage": self.triage,
            "attempts": [
                msgspec.structs.asdict(attempt)
                | {"kind": attempt.kind, "quarantined": self.is_excused(attempt)}
                for attempt in self.attempts
            ],
        }
