"""What was due in a night, beyond what its plans say. A lane that never started has no plan."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flaky_tracker.report.nights import Nights, Slot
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
    if schedule.partial:
        return set()
    # The matrix says nothing of a lane whose results are only ever imported.
    ours = nights.scheduled_lanes() | (lanes - set(nights.lanes))
    planned = {lane for lane in lanes & ours if lane in schedule.checks}
    due = {(check, lane) for lane in planned for check in schedule.checks[lane]}
    return due | _habits(nights, lanes - planned)


def _habits(nights: Nights, lanes: set[str]) -> set[Slot]:
    seen: Counter[Slot] = Counter()
    attended: Counter[str] = Counter()
    for night in reversed(nights.earlier):
        wanted = {lane for lane in lanes if attended[lane] < HABIT_NIGHTS}
        if not wanted:
            break
        slots = [slot for slot in nights.slots_of(night) if slot[1] in wanted]
        seen.update(slots)
        attended.update({lane for _, lane in slots})
    return {slot for slot, count in seen.items() if 2 * count > attended[slot[1]]}
