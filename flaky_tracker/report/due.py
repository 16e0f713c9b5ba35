"""What was due in a night, beyond what its plans say. A lane that never started has no plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flaky_tracker.report.nights import Nights, Slot
from flaky_tracker.states.changes import Flags
from flaky_tracker.states.rows import STALE_DAYS
from flaky_tracker.states.rules import DAY

# A check is due on a lane if it ran in most of the lane's last week of nights.
HABIT_NIGHTS = 7


@dataclass(frozen=True)
class Schedule:
    """What the user says should run."""

    checks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the matrix's, by lane
    lanes: Sequence[str] = ()  # those that were due; without any, the history decides
    partial: bool = False  # the night ran a selection, so its own plans say all that was due


def due_lanes(nights: Nights, schedule: Schedule, at: float) -> set[str]:
    if schedule.lanes:
        return set(schedule.lanes)
    if schedule.partial:
        return set()
    lately = {lane for lane, last in nights.last_reports().items() if at - last <= STALE_DAYS * DAY}
    # A lane of the matrix stays due however long it has been silent, until the matrix drops it.
    scheduled = nights.scheduled_lanes() if schedule.checks else set()
    return (lately - scheduled) | {lane for lane in scheduled if schedule.checks.get(lane)}


def due_slots(nights: Nights, schedule: Schedule, lanes: set[str]) -> set[Slot]:
    planned, habitual = _due(nights, schedule, lanes)
    return planned | nights.slots_in(habitual)


def silent_slots(nights: Nights, schedule: Schedule, lanes: set[str]) -> set[Slot]:
    """Give the checks that were due on those lanes, and have no attempt in the night."""
    if nights.tonight is None:
        return due_slots(nights, schedule, lanes)
    (planned, habitual), ran = _due(nights, schedule, lanes), nights.ran(nights.tonight)
    absent = planned - nights.slots_in(ran) if planned else planned
    return absent | nights.slots_in(habitual & ~ran)


def not_yet_run(nights: Nights, schedule: Schedule) -> list[str]:
    """List the matrix's checks that an earlier night is not held to: they may be newer than it."""
    lanes = nights.scheduled_lanes() if nights.next_start else ()
    slots = ((check, lane) for lane in lanes for check in schedule.checks.get(lane, ()))
    return sorted({slot[0] for slot in slots if not nights.had_run(slot)})


def _due(nights: Nights, schedule: Schedule, lanes: set[str]) -> tuple[set[Slot], Flags]:
    """Give what is due by the matrix, and mark what is due by habit."""
    lanes = set() if schedule.partial else lanes
    # The matrix says nothing of a lane whose results are only ever imported.
    ours = nights.scheduled_lanes() | (lanes - set(nights.lanes))
    planned = {lane for lane in lanes & ours if lane in schedule.checks}
    due = {(check, lane) for lane in planned for check in schedule.checks[lane]}
    return due, _habits(nights, lanes - planned)


def _habits(nights: Nights, lanes: set[str]) -> Flags:
    seen, attended = np.zeros(len(nights.slots), np.int64), np.zeros(len(nights.lanes), np.int64)
    asked = np.array([lane in lanes for lane in nights.lanes], np.bool_)
    for night in reversed(nights.earlier):
        if not (wanted := asked & (attended < HABIT_NIGHTS)).any():
            break
        ran = nights.ran(night) & wanted[nights.lane_of_slot]
        seen += ran
        attended += np.bincount(nights.lane_of_slot[ran], minlength=len(attended)) > 0
    habitual: Flags = 2 * seen > attended[nights.lane_of_slot]
    return habitual
