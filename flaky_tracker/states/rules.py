"""The state of one check on one lane, from its passes and failures alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flaky_tracker.states.changes import FEWEST_FAILURES, Cut, Flags, Floats, find_changes
from flaky_tracker.states.results import State
from nightowl_base.intervals import attempts_to_see, wilson_interval

DAY = 24 * 3600
# How long each state is news: a month to bisect a rise, and two weeks for the rest.
REGRESSED_DAYS = 30
FIXED_DAYS = 14
LATELY_DAYS = 14
FAILING_FAILURES = 3
# A flake is failing once its newest failures in a row are this unlikely at its rate, or this many.
STREAK_CHANCE = 0.01
LONGEST_FLAKY_STREAK = 4
# Attempts at one commit are one night's repeats, until a pause this long.
NIGHT_GAP_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Judgement:
    state: State
    cuts: list[Cut]
    signature: str | None = None  # the fault that rose at the last cut, if only it shows that


def clean_attempts_needed(failures: int, attempts: int) -> int:
    """To call a fault gone, even if its rate was at the low end of its interval."""
    return attempts_to_see(wilson_interval(failures, attempts)[0])


def night_starts(started_at: Floats, new_commit: Flags) -> Flags:
    """Mark the first of each night's repeats."""
    starts = new_commit.copy()
    starts[1:] |= np.abs(started_at[1:] - started_at[:-1]) >= NIGHT_GAP_SECONDS
    return starts


def failing_streak(failed: Flags) -> int:
    """Count the failures that no pass has followed."""
    return len(failed) if failed.all() else int(failed[::-1].argmin())


def is_failing(failed: Flags) -> bool:
    """Say whether the newest failures in a row are more than the rate before them explains."""
    if (streak := failing_streak(failed)) < FAILING_FAILURES:
        return False
    chance = failed[:-streak].mean() ** streak if streak < len(failed) else 0
    return bool(chance <= STREAK_CHANCE or streak > LONGEST_FLAKY_STREAK)


def judge(
    failed: Flags, started_at: Floats, new_commit: Flags | None = None, searches: int = 1
) -> Judgement:
    """Ages count back from the newest of these attempts, so only evidence moves a state on."""
    if not len(failed):
        return Judgement("unknown", [])
    new_night = None if new_commit is None else night_starts(started_at, new_commit)
    cuts = find_changes(failed, new_commit, new_night, searches)
    if cuts and not failed[cuts[-1].at :].any():
        before = _before_latest(failed, cuts)
        if len(failed) - cuts[-1].at < clean_attempts_needed(int(before.sum()), len(before)):
            cuts.pop()  # a lull, so far
    return Judgement(_state(failed, started_at, cuts), cuts)


def judge_with_faults(
    failed: Flags, started_at: Floats, new_commit: Flags, faults: Mapping[str, Flags]
) -> Judgement:
    """Judge a check, and each of its faults: one may rise while the whole hardly moves.

    `faults` marks, by signature, the attempts that may have failed with it.
    """
    found = judge(failed, started_at, new_commit)
    for signature, seen in faults.items():
        own = judge(seen, started_at, new_commit, len(faults))
        if own.state != "regressed":
            continue
        cut = own.cuts[-1]
        if found.state != "regressed" or cut.earliest > found.cuts[-1].latest:
            earlier = [other for other in found.cuts if other.at < cut.earliest]
            found = Judgement("regressed", [*earlier, cut], signature)
    return found


def _before_latest(failed: Flags, cuts: list[Cut]) -> Flags:
    return failed[cuts[-2].at if len(cuts) > 1 else 0 : cuts[-1].at]


def _state(failed: Flags, started_at: Floats, cuts: list[Cut]) -> State:
    start, now = cuts[-1].at if cuts else 0, started_at.max()
    since = failed[start:]
    failures = np.count_nonzero(since)
    if cuts:
        days = (now - started_at[cuts[-1].evident]) / DAY
        if since.mean() > _before_latest(failed, cuts).mean() and days <= REGRESSED_DAYS:
            return "regressed"
        if not failures and days <= FIXED_DAYS:
            return "fixed"
    if not failures:
        return "passing"
    # Failures that no pass has followed do not mix with passes, whatever came before them.
    streak = failing_streak(since)
    mixed = failures > streak
    if is_failing(since):
        return "failing"
    if failures >= FEWEST_FAILURES and mixed:
        return "flaky"
    lately = now - started_at[start:][since].max() <= LATELY_DAYS * DAY
    return "new" if streak or lately else "passing"
