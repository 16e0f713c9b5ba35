"""The state of one check on one lane, from its passes and failures alone."""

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


@dataclass(frozen=True)
class Judgement:
    state: State
    cuts: list[Cut]


def clean_attempts_needed(failures: int, attempts: int) -> int:
    """To call a fault gone, even if its rate was at the low end of its interval."""
    return attempts_to_see(wilson_interval(failures, attempts)[0])


def judge(failed: Flags, started_at: Floats, new_commit: Flags | None = None) -> Judgement:
    """Ages count back from the newest of these attempts, so only evidence moves a state on."""
    if not len(failed):
        return Judgement("unknown", [])
    cuts = find_changes(failed, new_commit)
    if cuts and not failed[cuts[-1].at :].any():
        before = _before_latest(failed, cuts)
        if len(failed) - cuts[-1].at < clean_attempts_needed(int(before.sum()), len(before)):
            cuts.pop()  # a lull, so far
    return Judgement(_state(failed, started_at, cuts), cuts)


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
    mixed = not since[-failures:].all()
    if failures >= FAILING_FAILURES and not mixed:
        return "failing"
    if failures >= FEWEST_FAILURES and mixed:
        return "flaky"
    return "new" if now - started_at[start:][since].max() <= LATELY_DAYS * DAY else "passing"
