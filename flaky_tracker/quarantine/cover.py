"""Whether a quarantine entry covers a failed attempt.

A fault's rate has risen when some latest stretch of attempts is 1,000 times likelier under an
unknown rate than under the accepted one. That is read from the check's last 1,000 attempts on the
lane that count toward states, since its latest fall. A pull request or another branch is also held
to its own attempts, and to no other's.
"""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

import numpy as np

from flaky_tracker.other_faults import diagnosed_log, failed_cases, failed_tests, other_faults
from flaky_tracker.quarantine.entries import Entry, Quarantine
from flaky_tracker.quarantine.sizes import Bounds, bounds_of, excess, figures
from flaky_tracker.records import Attempt, Diagnosis
from flaky_tracker.renames import load_renames
from flaky_tracker.scope import Origin, reason_left_out, tracked_branches
from flaky_tracker.states.changes import FEWEST_FAILURES, Flags, find_changes, log_likelihood
from flaky_tracker.store import Store
from flaky_tracker.succession import is_fault
from nightowl_base.git import COMMIT_HASH
from nightowl_base.intervals import percent
from nightowl_base.wording import listed

# At an accepted 1 in 10, four failures in a row pass this factor and three do not.
RISE_EVIDENCE = math.log(1000)
# Enough to show a doubling of 1 in 20, and few enough to read for each failed attempt.
RECENT_ATTEMPTS = 1000
# A fault's size is taken from its latest failures.
SIZED_FAILURES = 10

Standing = Literal["covered", "expired", "rate_risen", "larger", "unproven", "other_fault"]


@dataclass(frozen=True)
class Excuse:
    entry: Entry
    standing: Standing
    sentence: str

    @property
    def excused(self) -> bool:
        return self.standing == "covered"


def excuse(
    quarantine: Quarantine,
    attempt: Attempt,
    store: Store,
    branch: str | None = None,
    until: datetime | None = None,
) -> Excuse | None:
    """None when no entry names this failure. Otherwise see `excused`: the entry may have lapsed.

    Attempts after `until` are not seen.
    """
    if attempt.outcome != "failed" or attempt.diagnosis is None or not quarantine.entries:
        return None
    if cases := failed_cases(attempt, store):
        return _of_cases([(case, excuse(quarantine, case, store, branch, until)) for case in cases])
    names = load_renames(store.home, store.problems).all_names(attempt.check)
    # A check's entry reaches its cases, unless it names a symptom, which each may have for itself.
    is_reached = attempt.config.get("kind") == "pytest" and not attempt.diagnosis.symptom
    wider = [attempt.check.partition("::")[0]] if is_reached else []
    entries = [e for e in quarantine.entries if e.check in (*names, *wider)]
    entries = [e for e in entries if e.lane == attempt.lane]
    own = [e for e in entries if attempt.diagnosis.answers_to(e.signature)]
    if not own:
        return None
    entry = max(own, key=lambda entry: entry.expires)
    history = recent_attempts(store, names, entry.lane, branch, including=attempt)
    history = [each for each in history if until is None or each.started_at <= until]
    today = attempt.started_at.astimezone(UTC).date()
    found = judge_entry(entry, sightings(history, entry.signature), today)
    if not found.excused:
        return found
    named = [e.signature for e in entries if today <= e.expires]
    return (
        _too_large(entry, attempt, history)
        or _has_spread(entry, attempt, history, store)
        or _unproven(entry, attempt, history, tracked_branches(branch))
        or _second_fault(entry, named, other_faults(attempt, store))
        or found
    )


def _of_cases(cases: list[tuple[Attempt, Excuse | None]]) -> Excuse | None:
    """Excuse a `pytest` check just when each of its failed cases is excused."""
    excuses = [found for _, found in cases if found]
    if not excuses:
        return None
    if uncovered := [case.check for case, found in cases if not (found and found.excused)]:
        sentence = f"The quarantine does not cover {listed(uncovered, 'or')}."
        return Excuse(excuses[0].entry, "other_fault", sentence)
    return Excuse(excuses[0].entry, "covered", "Each of its failed cases is quarantined.")


def _failures_when_made(entry: Entry, attempt: Attempt, history: list[Attempt]) -> list[Attempt]:
    """Give the failures that the entry was presumably made for."""
    failures = [a for a in failures_with(history, entry.signature) if a.id != attempt.id]
    early = [a for a in failures if a.started_at.date() < entry.made_on]
    return early[-SIZED_FAILURES:] or failures[:1]


def _has_spread(
    entry: Entry, attempt: Attempt, history: list[Attempt], store: Store
) -> Excuse | None:
    """Refuse a symptom that fails more of a command's tests than it did: another may be new."""
    if not (attempt.diagnosis and attempt.diagnosis.symptom):
        return None
    attempts = [attempt, *_failures_when_made(entry, attempt, history)]
    now, *known = (len(failed_tests(diagnosed_log(each, store))) for each in attempts)
    if 0 < (most := max(known, default=0)) < now:
        return _refusal(entry, "larger", f"{now} tests failed, where at most {most} had before")
    return None


def _too_large(entry: Entry, attempt: Attempt, history: list[Attempt]) -> Excuse | None:
    bounds = Bounds(entry.at_least, entry.at_most)
    if not any(bounds):
        bounds = bounds_of(_failures_when_made(entry, attempt, history))
    why = excess(attempt, bounds)
    if not any(bounds) and figures(attempt).get("accuracy") == 0:
        why = "no answer is right, and the entry gives no `at_least`"
    return _refusal(entry, "larger", why) if why else None


def _unproven(
    entry: Entry, attempt: Attempt, history: list[Attempt], branches: tuple[str, ...]
) -> Excuse | None:
    """A change's own crash may look just like a flake's. It must show that it can pass."""
    origin, is_symptom = Origin.of(attempt), attempt.diagnosis and attempt.diagnosis.symptom
    if not is_symptom or entry.rate >= 1 or reason_left_out(origin, branches) is None:
        return None
    own = [a for a in history if Origin.of(a) == origin and a.commit == attempt.commit]
    if not COMMIT_HASH.fullmatch(attempt.commit):  # a version outlives a push
        own = [a for a in own if a.run_id == attempt.run_id]
    if any(a.outcome == "passed" for a in own):
        return None
    why = "other faults share this symptom, and this change has not passed once; run it again"
    return _refusal(entry, "unproven", why)


def _second_fault(entry: Entry, named: list[str], others: list[Diagnosis]) -> Excuse | None:
    for fault in others:
        if not any(map(fault.answers_to, named)):
            why = f'it also failed with "{fault.title}" ({fault.signature}), which no entry names'
            return _refusal(entry, "other_fault", why)
    return None


def _refusal(entry: Entry, standing: Standing, why: str) -> Excuse:
    sentence = f"The quarantine of {entry.signature} does not cover this attempt: {why}."
    return Excuse(entry, standing, sentence)


def judge_entry(entry: Entry, seen: Flags, today: date) -> Excuse:
    """`seen` says of each recent attempt, oldest first, whether it failed with the signature."""
    subject = f"{entry.signature} in {entry.check} on {entry.lane}"
    if today > entry.expires:
        sentence = f"The quarantine of {subject} expired on {entry.expires}; fix it, or renew it."
        return Excuse(entry, "expired", sentence)
    if rise := rise_above(entry.rate, seen):
        sentence = (
            f"The quarantine no longer covers {subject}: it failed {rise[0]} of the last "
            f"{rise[1]} attempts, and the entry accepts a rate of {percent(entry.rate)}."
        )
        return Excuse(entry, "rate_risen", sentence)
    sentence = f"{subject} is quarantined until {entry.expires}: {entry.reason.rstrip('.')}."
    return Excuse(entry, "covered", sentence)


def rise_above(rate: float, seen: Flags) -> tuple[int, int] | None:
    """The failures and attempts of the latest stretch that is too bad for `rate`, if any is."""
    # A worse spell that is over does not count against it.
    edges = [0, *(cut.at for cut in find_changes(seen)), len(seen)]
    stretches = zip(edges, edges[1:], edges[2:], strict=False)
    falls = [at for start, at, end in stretches if seen[at:end].mean() < seen[start:at].mean()]
    seen = seen[max(falls, default=0) :]
    if rate >= 1 or not seen.any():
        return None
    failures, attempts = seen[::-1].cumsum(), np.arange(1, len(seen) + 1)
    accepted = failures * math.log(rate) + (attempts - failures) * math.log1p(-rate)
    worse = (failures > rate * attempts) & (failures >= FEWEST_FAILURES)
    evidence = np.where(worse, log_likelihood(failures, attempts) - accepted, 0)
    worst = evidence.argmax()
    if evidence[worst] < RISE_EVIDENCE:
        return None
    return int(failures[worst]), int(attempts[worst])


def recent_attempts(
    store: Store, names: list[str], lane: str, branch: str | None, including: Attempt | None = None
) -> list[Attempt]:
    """Those that count, oldest first. A pull request is also held to its own attempts."""
    branches = tracked_branches(branch)
    own = Origin.of(including) if including else None
    found = {including.id: including} if including else {}
    for name in names:
        for attempt in store.attempts(
            check=name,
            lane=lane,
            outcomes=("passed", "failed"),
            newest_first=True,
            limit=RECENT_ATTEMPTS,
        ):
            origin = Origin.of(attempt)
            if origin == own or reason_left_out(origin, branches) is None:
                found[attempt.id] = attempt
    return sorted(found.values(), key=lambda attempt: attempt.started_at.timestamp())


def failures_with(attempts: list[Attempt], signature: str) -> list[Attempt]:
    return [attempts[at] for at in np.flatnonzero(sightings(attempts, signature))]


def sightings(attempts: list[Attempt], signature: str) -> Flags:
    faults = [a.diagnosis if a.outcome == "failed" else None for a in attempts]
    return np.array(is_fault(faults, signature), np.bool_)
