"""Keep the present at the end of a check's history, when the order of commits would bury it.

Every array here is of one check on one lane, in order of time.

A check that goes back to an older commit, as after a rollback or by a wrong clock, is ordered by
time there if it stays two nights or its newest attempt fails. A repro sorts with its commit, unless
it fails three times where all had passed.

Two kinds of attempt could hide a failure, and are left out of states: a repro, after a failure, at
a commit that neither git nor another run can place; and passes that a wrong clock has dated in the
future.
"""

from dataclasses import dataclass

import numpy as np

from flaky_tracker.states.likelihoods import Flags, Floats, Integers
from flaky_tracker.states.rules import DAY, FAILING_FAILURES

# An old build that is run again takes hours. An old commit that runs for two nights is in use.
ROLLBACK_SECONDS = 0.75 * DAY
# Nobody rolls back after a year without a run: the newer commits were dated by a reset clock.
RESET_CLOCK_SECONDS = 365 * DAY
LEAP_SECONDS = 8 * DAY  # longer than the pause of a weekly check


@dataclass(frozen=True)
class Timeline:
    turn: Integers  # each attempt's position in time among all attempts, as places are
    place: Integers  # sorts its commit
    started_at: Floats
    failed: Flags
    passed: Flags
    is_repro: Flags

    @property
    def leading(self) -> Integers:
        """The judged attempts that say which commit is in use. A repro may be of any commit."""
        return np.flatnonzero((self.failed | self.passed) & ~self.is_repro)

    def leaders(self) -> Integers:
        """For each attempt, the latest leading one up to it, or -1."""
        found = np.full(len(self.place), -1)
        found[self.leading] = self.leading
        return np.maximum.accumulate(found)


def places_in_use(line: Timeline) -> Integers:
    """Give each attempt its commit's place, or its own turn if the check went back to that commit.

    It went back if it stayed there for two nights, or if its newest attempt failed there.
    """
    places, leading = line.place.copy(), line.leading
    own = places[leading]
    behind = own < np.maximum.accumulate(own)
    edges = np.flatnonzero(np.diff(behind, prepend=False, append=False)).reshape(-1, 2)
    in_order = ~behind
    for start, end in edges.tolist():
        first, last = leading[start], leading[end - 1]
        stayed = line.started_at[last] - line.started_at[first] >= ROLLBACK_SECONDS
        pause = line.started_at[first] - line.started_at[leading[start - 1]]
        if (stayed and pause < RESET_CLOCK_SECONDS) or (end == len(leading) and line.failed[last]):
            in_order[start:end] = True
            arrives = np.diff(own[start:end], prepend=-1) != 0
            own[start:end] = np.where(arrives, line.turn[leading[start:end]], 0)
    places[leading[in_order]] = np.maximum.accumulate(own[in_order])
    leaders = line.leaders()
    follows = (leaders >= 0) & (line.place[leaders] == line.place)
    places[follows] = places[leaders[follows]]
    if len(broken := _broken_since(line)):
        places[broken] = max(places.max(), line.turn[broken[0]])
    return places


def _broken_since(line: Timeline) -> Integers:
    """Find the newest attempts, if they all failed at a commit that had always passed."""
    start = np.flatnonzero(line.passed).max(initial=-1) + 1
    streak: Integers = start + np.flatnonzero(line.failed[start:])
    if len(streak) >= FAILING_FAILURES:
        earlier = np.isin(line.place[:start], line.place[streak])
        if line.passed[:start][earlier].any() and not line.failed[:start][earlier].any():
            return streak
    return streak[:0]


def unplaced_repros(line: Timeline, in_use: Flags, in_git: Flags) -> Flags:
    """Find the repros that would pass for a fix, though their commit may be an old one.

    `in_use` marks attempts at a commit that something other than a repro has run.
    """
    leaders = line.leaders()
    after_failure = (leaders >= 0) & line.failed[leaders]
    unplaced: Flags = line.is_repro & after_failure & ~in_use & ~(in_git & in_git[leaders])
    return unplaced


def misdated_passes(line: Timeline, now: float) -> Flags:
    """Find passes that are dated in the future. They would stay the newest until then.

    Nights that run on through `now` without a leap are kept: then it is this clock that is wrong.
    """
    ahead = line.started_at > now + DAY
    if not ahead.any() or ahead.all():
        return np.zeros(len(ahead), np.bool_)
    leap = line.started_at[ahead].min() - line.started_at[~ahead].max()
    is_misdated = np.ptp(line.started_at[ahead]) <= DAY or leap > LEAP_SECONDS
    return ahead & line.passed & bool(is_misdated)
