"""Entries that the history suggests adding, and those that it no longer needs.

A fault is taken to be gone when the attempts since its last sighting would have shown it 95 times
in 100: at the accepted rate or the low end of the measured interval, whichever is lower.
"""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from flaky_tracker.quarantine.cover import (
    SIZED_FAILURES,
    Excuse,
    failures_with,
    judge_entry,
    recent_attempts,
    sightings,
)
from flaky_tracker.quarantine.entries import DEFAULT_DAYS as DEFAULT_DAYS
from flaky_tracker.quarantine.entries import Entry, Quarantine
from flaky_tracker.quarantine.sizes import bounds_of
from flaky_tracker.renames import load_renames
from flaky_tracker.states.changes import FEWEST_FAILURES, Flags, find_changes
from flaky_tracker.states.results import Row, Survey
from flaky_tracker.states.rules import clean_attempts_needed
from flaky_tracker.store import Store
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see, describe_rate


@dataclass(frozen=True)
class Proposal:
    action: Literal["add", "remove"]
    entry: Entry
    sentence: str


class FaultHistory:
    """Where each signature was seen, among the attempts that count."""

    def __init__(self, store: Store, branch: str | None) -> None:
        self.store = store
        self._branch = branch
        self.renames = load_renames(store.home, store.problems)

    def seen(self, check: str, lane: str, signature: str) -> Flags:
        names = self.renames.all_names(check)
        return sightings(recent_attempts(self.store, names, lane, self._branch), signature)

    def sized(self, entry: Entry) -> Entry:
        """Bound an entry by the size of its fault's latest failures."""
        names = self.renames.all_names(entry.check)
        history = recent_attempts(self.store, names, entry.lane, self._branch)
        bounds = bounds_of(failures_with(history, entry.signature)[-SIZED_FAILURES:])
        return entry.model_copy(update=bounds._asdict())

    def standing(self, entry: Entry, today: date) -> Excuse:
        return judge_entry(entry, self.seen(*entry.key), today)


def current_rate(seen: Flags) -> Counts:
    """Over the latest stretch in which the signature was seen at all."""
    edges = [0, *(cut.at for cut in find_changes(seen)), len(seen)]
    if len(edges) > 2 and not seen[edges[-2] :].any():
        edges.pop()
    return Counts(edges[-1] - edges[-2], int(seen[edges[-2] : edges[-1]].sum()))


def accepted_rate(rate: Counts) -> float:
    """Rounded up to a whole percent, which reads well in review."""
    return math.ceil(100 * rate.failures / rate.attempts) / 100


def clean_streak(seen: Flags) -> int:
    return int(seen[::-1].argmax()) if seen.any() else len(seen)


def is_gone(seen: Flags, accepted: float) -> bool:
    """Whether the clean attempts suffice, at the lower of the accepted and the measured rate."""
    streak, needed = clean_streak(seen), attempts_to_see(accepted)
    if streak < len(seen):
        rate = current_rate(seen[: len(seen) - streak])
        needed = max(needed, clean_attempts_needed(rate.failures, rate.attempts))
    return streak >= needed


def propose(quarantine: Quarantine, found: Survey, evidence: FaultHistory) -> list[Proposal]:
    today, proposals = found.as_of.date(), []
    for entry in quarantine.entries:
        seen = evidence.seen(*entry.key)
        if is_gone(seen, entry.rate):
            why = f"not seen in the last {clean_streak(seen)} attempts"
        elif today > entry.expires:
            why = f"it expired on {entry.expires}"
        else:
            continue
        subject = f"{entry.signature} in {entry.check} on {entry.lane}"
        proposals.append(Proposal("remove", entry, f"Remove {subject}: {why}."))
    named = {(evidence.renames.current(e.check), e.lane, e.signature) for e in quarantine.entries}
    # A regression or a certain failure wants a revert or a fix, so neither is proposed.
    for row in found.rows:
        if row.state == "flaky" and not row.stale:
            proposals += _additions(row, named, evidence, today)
    return proposals


def _additions(
    row: Row, named: set[tuple[str, str, str]], evidence: FaultHistory, today: date
) -> list[Proposal]:
    proposals = []
    for fault in row.signatures:
        signature = fault.signature
        if (
            not signature
            or fault.count < FEWEST_FAILURES
            or (row.check, row.lane, signature) in named
        ):
            continue
        seen = evidence.seen(row.check, row.lane, signature)
        entered = (former for *place, former in named if place == [row.check, row.lane])
        if any((evidence.seen(row.check, row.lane, former) >= seen).all() for former in entered):
            continue  # an entry names it by an earlier signature
        rate = current_rate(seen)
        if not FEWEST_FAILURES <= rate.failures < rate.attempts or is_gone(
            seen, accepted_rate(rate)
        ):
            continue
        counts = f"{rate.failures} of {rate.attempts} attempts"
        entry = Entry(
            check=row.check,
            lane=row.lane,
            signature=signature,
            reason=f"{fault.title}, in {counts}",
            expires=today + timedelta(days=DEFAULT_DAYS),
            rate=accepted_rate(rate),
        )
        sentence = (
            f'Add {signature} in {row.check} on {row.lane}: "{fault.title}" failed {counts} '
            f"({describe_rate(rate.failures, rate.attempts)})."
        )
        proposals.append(Proposal("add", evidence.sized(entry), sentence))
    return proposals
