"""Which failures are the fault that a hunt chases, and what its attempts therefore say.

An arm is what a hunt varies: a commit, or a switch.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from flaky_tracker.records import FAILURE_KINDS, UNNAMED_KINDS, Attempt, Diagnosis
from harness.hunt.decide.left_out import ArmRuns
from nightowl_base.counts import Counts
from nightowl_base.errors import InputError, suggestion
from nightowl_base.wording import counted

ANY = "any"
# Two signatures may be two faults. Three of one family, with none seen on two arms, are taken for
# one fault whose wording varies.
_WORDINGS_THAT_VARY = 3
# A recorded fault is given up once the failing end has failed this often, and only otherwise:
# one that is a seventh of the failures would have shown, 95 times in 100.
_STALE_AFTER = 20
# The chance of giving up an arm whose attempts are only now and then no evidence.
_GIVING_UP_CHANCE = 0.001
_SHORTEST_STREAK, _LONGEST_STREAK = 3, 30
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)\b")
_MUTE = "unexplained"


def family(diagnosis: Diagnosis) -> str:
    """What stays of a failure when its wording changes: its kind, or its exception's type."""
    return _exception_in(diagnosis.title) if diagnosis.kind in UNNAMED_KINDS else diagnosis.kind


@cache
def _exception_in(title: str) -> str:
    found = _EXCEPTION.match(title)
    return found[0] if found else "AssertionError" if title.startswith("assert") else _MUTE


def is_mute(diagnosis: Diagnosis) -> bool:
    """Whether the failure does not explain itself."""
    return family(diagnosis) == _MUTE


def could_be_same(one: Diagnosis, other: Diagnosis) -> bool:
    """A failure that does not explain itself could be any fault."""
    return family(one) == family(other) or _MUTE in (family(one), family(other))


def wanted_fault(given: str | None) -> str | None:
    """`--signature`, checked."""
    if given is None:
        return None
    wanted, names = given.strip().casefold(), {*FAILURE_KINDS, ANY}
    if wanted not in names and not re.fullmatch(r"[0-9a-f]{6,12}", wanted):
        cause = f'--signature is "{given}", which is no signature (12 hex digits) and no kind'
        raise InputError(cause + suggestion(wanted, names))
    return wanted


@dataclass(frozen=True)
class Lead:
    """A fault to chase, and why it is this one."""

    source: str
    example: Diagnosis | None = None
    wanted: str | None = None  # as `--signature` gave it
    by_family: bool = False
    by_likeness: bool = False  # whatever could be the same fault counts

    def matches(self, found: Diagnosis) -> bool:
        if self.wanted:
            signatures = (found.signature, *found.formerly)
            named = any(signature.startswith(self.wanted) for signature in signatures)
            return named or self.wanted in (ANY, found.kind)
        if self.example is None:
            return False
        if self.by_likeness:
            return could_be_same(found, self.example)
        if self.by_family:
            return family(found) == family(self.example)
        return found.answers_to(self.example.signature)

    def sentence(self) -> str:
        if self.wanted == ANY:
            return "Any failure counts, as asked."
        if self.example is None:
            return f"Chased: {self.wanted}, as asked." if self.wanted else "No fault has shown."
        named = (
            f'Chased: "{self.example.title}" (signature {self.example.signature}), {self.source}'
        )
        if self.by_likeness:
            return f"{named}. Failures that may be the same fault, worded differently, count too."
        if self.by_family:
            return f"{named}. Its wording varies, so every {family(self.example)} failure counts."
        return f"{named}."


class HuntEvidence:
    def __init__(
        self,
        wanted: str | None = None,
        recorded: Diagnosis | None = None,
        *,
        must_show: bool = False,
    ) -> None:
        """`must_show`: it was recorded on another arm than the failing one, which may lack it."""
        self.attempts: defaultdict[str, list[Attempt]] = defaultdict(list)  # by arm
        self._wanted = wanted
        self._recorded = recorded
        self._must_show = must_show
        self._passes: Counter[str] = Counter()
        self._failures: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by arm, signature
        self._examples: dict[str, Diagnosis] = {}
        self._unjudged: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by arm, cause

    def add(self, arm: str, attempt: Attempt) -> None:
        self.attempts[arm].append(attempt)
        if attempt.outcome == "passed":
            self._passes[arm] += 1
        elif found := self._failure_in(attempt):
            self._failures[arm][found.signature] += 1
            self._examples.setdefault(found.signature, found)
        else:
            self._unjudged[arm][attempt.kind or attempt.outcome] += 1

    @property
    def has_passed(self) -> bool:
        return any(self._passes.values())

    def shows(self, attempt: Attempt, lead: Lead) -> bool | None:
        """Whether the attempt showed the fault; None if it is no evidence."""
        if attempt.outcome == "passed":
            return False
        return True if (found := self._failure_in(attempt)) and lead.matches(found) else None

    def has_shown(self, fault: Diagnosis | None) -> bool:
        """Whether any attempt failed that way, in whatever words. None stands for any failure."""
        return any(not fault or family(fault) == family(seen) for seen in self._examples.values())

    def runs(self, arm: str, lead: Lead, *, only_alike: bool = False) -> ArmRuns:
        """`only_alike` ignores the failures that cannot be the fault in other words."""
        otherwise: Counter[str] = Counter()
        for found, count in self.other_failures(arm, lead):
            if not only_alike or (lead.example and could_be_same(found, lead.example)):
                otherwise[family(found)] += count
        return ArmRuns(self.counts(arm, lead), self._unjudged[arm], otherwise)

    def unjudged(self, arms: Collection[str]) -> list[Attempt]:
        """The attempts that neither passed nor failed."""
        attempts = (attempt for arm in arms for attempt in self.attempts.get(arm, ()))
        return [a for a in attempts if a.outcome != "passed" and not self._failure_in(a)]

    def leads(self, arms: Collection[str], where: str) -> list[Lead]:
        """The faults that could be meant, likeliest first. `arms` are those known to fail."""
        if self._wanted:
            lead = Lead("as asked", wanted=self._wanted)
            example = next(filter(lead.matches, self._examples.values()), None)
            return [Lead(lead.source, example, self._wanted)]
        seen = sum((self._failures[arm] for arm in arms), Counter[str]())
        leads: list[Lead] = []
        if self._recorded:
            recorded = self._lead(self._recorded, "the recorded failure")
            if self._is_current(recorded, arms, seen):
                leads.append(recorded)
        for signature, _ in seen.most_common():
            if not any(lead.matches(self._examples[signature]) for lead in leads):
                leads.append(self._lead(self._examples[signature], f"which showed up {where}"))
        return leads or [Lead("")]

    def counts(self, arm: str, lead: Lead) -> Counts:
        failures = sum(n for s, n in self._failures[arm].items() if lead.matches(self._examples[s]))
        return Counts(self._passes[arm] + failures, failures)

    def other_failures(self, arm: str, lead: Lead) -> list[tuple[Diagnosis, int]]:
        """Most frequent first."""
        found = ((self._examples[s], n) for s, n in self._failures[arm].most_common())
        return [(diagnosis, count) for diagnosis, count in found if not lead.matches(diagnosis)]

    def unjudgeable(self, lead: Lead) -> dict[str, str]:
        """The arms whose last attempts were all no evidence, more of them than chance explains."""
        streaks = {arm: self._streak(arm, lead) for arm in self.attempts}
        if max(streaks.values(), default=0) < _SHORTEST_STREAK:
            return {}
        settled = sum(len(attempts) - streaks[arm] for arm, attempts in self.attempts.items())
        judged = sum(self.counts(arm, lead).attempts for arm in self.attempts)
        share = (settled - judged + 1) / (settled + 3)
        needed = min(math.log(_GIVING_UP_CHANCE) / math.log(share), _LONGEST_STREAK)
        return {
            arm: _excuse(self.attempts[arm][-1], streak)
            for arm, streak in streaks.items()
            if streak >= max(needed, _SHORTEST_STREAK)
        }

    def _failure_in(self, attempt: Attempt) -> Diagnosis | None:
        """An `infra` attempt is a failure to a hunt that was asked for its kind or signature."""
        found = attempt.diagnosis
        if attempt.outcome == "infra" and found and self._wanted not in (None, ANY):
            return found if Lead("", wanted=self._wanted).matches(found) else None
        return found if attempt.outcome == "failed" else None

    def _is_current(self, recorded: Lead, arms: Collection[str], seen: Counter[str]) -> bool:
        """Whether the recorded fault is still taken to be there, after the failures `seen`."""
        if self._must_show:
            return any(recorded.matches(self._examples[signature]) for signature in seen)
        is_doubted = seen.total() >= _STALE_AFTER or (
            seen and not self.unjudgeable(recorded).keys().isdisjoint(arms)
        )
        return not is_doubted or any(map(recorded.matches, self._examples.values()))

    def _streak(self, arm: str, lead: Lead) -> int:
        for streak, attempt in enumerate(reversed(self.attempts[arm])):
            if self.shows(attempt, lead) is not None:
                return streak
        return len(self.attempts[arm])

    def _lead(self, example: Diagnosis, source: str) -> Lead:
        kin = {s for s, found in self._examples.items() if family(found) == family(example)}
        is_stable = sum(example.signature in seen for seen in self._failures.values()) > 1
        varies = len(kin | {example.signature}) >= _WORDINGS_THAT_VARY and not is_stable
        return Lead(source, example, by_family=varies)


def _excuse(last: Attempt, streak: int) -> str:
    times = f"{counted(streak, 'time')} in a row"
    if last.outcome == "failed" and last.diagnosis:
        return f'it failed in another way {times}: "{last.diagnosis.title}"'
    return f"it could not be judged {times}: {last.message}"
