"""Tell which attempts made one night, when no run id says so. Midnight UTC may fall within one."""

import numpy as np

from flaky_tracker.index.columns import Codes
from flaky_tracker.states.changes import Floats, Integers
from flaky_tracker.states.rules import DAY, NIGHT_GAP_SECONDS

# A pause this long ends a night. Half a day is enough if the commit has changed too.
_DAYTIME_SECONDS = 0.75 * DAY


def evening_numbers(started_at: Floats, commits: Codes) -> Integers:
    """Number each attempt's night. Work that never pauses for a whole day is cut at midnight."""
    order = np.argsort(started_at, kind="stable")
    times, numbers = started_at[order], np.zeros(len(order), np.int64)
    if len(times) < 2:
        return numbers
    pauses = np.diff(times)
    is_break = pauses >= NIGHT_GAP_SECONDS
    spell = np.concatenate(([0], is_break.cumsum()))
    lengths = times[np.append(is_break, True)] - times[np.insert(is_break, 0, True)]
    is_endless = (lengths >= DAY)[spell[1:]]
    ends = (np.diff(times // DAY) > 0) & (is_break | is_endless)
    ends |= pauses > np.where(np.diff(commits[order]) != 0, DAY / 2, _DAYTIME_SECONDS)
    numbers[order[1:]] = ends.cumsum()
    return numbers
