"""Whether a quarantine entry covers a failed attempt."""

import math
from dataclasses import dataclass
from datetime import UTC, date
from typing import Literal

import numpy as np

from flaky_tracker.quarantine.entries import Entry, Quarantine
from flaky_tracker.records import Attempt
from flaky_tracker.renames import load_renames
from flaky_tracker.scope import Origin, reason_left_out, tracked_branches
from flaky_tracker.states.changes import FEWEST_FAILURES, Flags, find_changes, log_likelihood
from flaky_tracker.store import Store
from flaky_tracker.succession import is_fault
from nightowl_base.intervals import percent

# At an accepted 1 in 10, four failures in a row pass this factor and three do not.
RISE_EVIDENCE = math.log(1000)
# Enough to show a doubling of 1 in 20, and few enough to read for each failed attempt.
RECENT_ATTEMPTS = 1000

Standing = Literal["covered", "expired", "rate_risen"]


@dataclass(frozen=True)
class Excuse:
    entry: Entry
    standing: Standing
    sentence: str

    @property
    def excused(self) -> bool:
        return self.standing == "covered"


def excuse(
    quarantine: Quarantine, attempt: Attempt, store: Store, branch: str | None = None
) -> Excuse | None:
    """None when no entry names this failure. Otherwise see `excused`: the entry may have lapsed."""
    if attempt.outcome != "failed" or attempt.diagnosis is None or not quarantine.entries:
        return None
    names = load_renames(store.home, store.problems).all_names(attempt.check)
    entries = [e for e in quarantine.entries if e.check in names and e.lane == attempt.lane]
    entries = [e for e in entries if attempt.diagnosis.answers_to(e.signature)]
    if not entries:
        return None
    entry = max(entries, key=lambda entry: entry.expires)
    history = recent_attempts(store, names, entry.lane, branch, including=attempt)
    today = attempt.started_at.astimezone(UTC).date()
    return judge_entry(entry, sightings(history, entry.signature), today)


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


def sightings(attempts: list[Attempt], signature: str) -> Flags:
    faults = [a.diagnosis if a.outcome == "failed" else None for a in attempts]
    return np.array(is_fault(faults, signature), np.bool_)
