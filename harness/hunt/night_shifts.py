"""Which steps in recorded numbers a night should bisect."""

from collections.abc import Callable, Iterator, Sequence

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from flaky_tracker.metrics import measured_names
from flaky_tracker.records import Attempt
from flaky_tracker.states.results import MetricShift
from flaky_tracker.states.survey import survey
from flaky_tracker.store import open_store


def unhunted_steps(
    tonight: Sequence[Attempt], history: Callable[[], Home], branch: str | None
) -> Iterator[tuple[MetricShift, Attempt]]:
    """Give each step that is not for the better, with tonight's attempt of its check.

    A check that failed tonight is left out, since its failure is hunted.
    """
    failed = {(a.check, a.lane) for a in tonight if a.outcome == "failed"}
    measured = {(a.check, a.lane): a for a in tonight if measured_names([a])}
    if not measured.keys() - failed:
        return
    home = history()
    with open_store(home) as store:
        shifts = survey(store, branch=branch, recent=0).shifts
    hunts = load_hunts(home, "bisect")[0]
    for shift in shifts:
        slot = (shift.check, shift.lane)
        # One hunt for a check: its numbers mostly move together.
        is_hunted = any(
            hunt.metric and (hunt.check, hunt.lane) == slot and hunt.started_at > shift.started_at
            for hunt in hunts
        )
        is_due = shift.is_worse is not False and shift.step_range and not is_hunted
        if is_due and slot not in failed and (attempt := measured.pop(slot, None)):
            yield shift, attempt
