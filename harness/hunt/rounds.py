"""The rounds of a bisection, as its attempts tell them. Each attempt is tagged with its round."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from flaky_tracker.records import Attempt
from harness.hunt.decide.rounds import Outcomes, Pairing
from harness.hunt.evidence import HuntEvidence, Lead

ROUND_VARIABLE = "NIGHTOWL_ROUND"


class PlannedRun(NamedTuple):
    commit: str
    round: str | None = None  # the tag: the round's number, its suspect and its controls


class RoundLog:
    def __init__(self) -> None:
        self._attempts: dict[str, list[Attempt]] = {}  # by tag
        self._unfinished: dict[str, None] = {}
        self._finished: defaultdict[Pairing, list[str]] = defaultdict(list)

    def note(self, attempt: Attempt) -> None:
        if tag := attempt.environment.get(ROUND_VARIABLE):
            self._attempts.setdefault(tag, []).append(attempt)
            if (lacking := len(_order(tag)) - len(self._attempts[tag])) > 0:
                self._unfinished[tag] = None
            elif not lacking:
                del self._unfinished[tag]
                self._finished[_pairing(tag)].append(tag)

    def continued(
        self, pending: Sequence[PlannedRun], unbuildable: Collection[str]
    ) -> PlannedRun | None:
        """The next run of a round that has begun. To break one off would bias its outcome."""
        for tag in [*self._unfinished, *(run.round for run in pending if run.round)]:
            begun = [attempt.commit for attempt in self._attempts.get(tag, ())]
            rest = _order(tag)
            for commit in begun + [run.commit for run in pending if run.round == tag]:
                with suppress(ValueError):  # attempts that were set aside may share the tag
                    rest.remove(commit)
            if rest and not any(commit in unbuildable for commit in rest):
                return PlannedRun(rest[0], tag)
        return None

    def begin(self, pairing: Pairing, pending: Sequence[PlannedRun]) -> PlannedRun:
        tags = [*self._attempts, *(run.round for run in pending)]
        number = 1 + max((int(tag.split()[0]) for tag in tags if tag), default=0)
        tag = " ".join([str(number), pairing.suspect, *pairing.controls])
        return PlannedRun(_order(tag)[0], tag)

    def outcomes(self, pairing: Pairing, evidence: HuntEvidence, lead: Lead) -> list[Outcomes]:
        """Of each finished round of that pairing."""
        return [
            [
                (attempt.commit, shown)
                for attempt in self._attempts[tag]
                if (shown := evidence.shows(attempt, lead)) is not None
            ]
            for tag in self._finished[pairing]
        ]


def _pairing(tag: str) -> Pairing:
    _, suspect, *controls = tag.split()
    return Pairing(suspect, tuple(controls))


def _order(tag: str) -> list[str]:
    return _pairing(tag).order(int(tag.split()[0]))
