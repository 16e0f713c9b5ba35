"""What changed since the night before."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import msgspec

from flaky_tracker.index.packing import FAILED, PASSED
from flaky_tracker.report.nights import Night, Nights, Slot
from flaky_tracker.report.verdict import NightVerdict
from flaky_tracker.states.results import Row, State, Survey
from flaky_tracker.states.sentences import describe_change, describe_suspect
from flaky_tracker.states.shifts import describe_shift

TROUBLED: tuple[State, ...] = ("regressed", "failing", "flaky", "new")
_ORDER = (
    *("regressed", "failing", "failed", "missing", "flaky", "new", "moved", "suspect"),
    *("fixed", "back", "unknown", "passing", "passed"),
)
_Judged = Literal["passed", "failed"]


class News(msgspec.Struct, frozen=True, kw_only=True):
    about: Literal["check", "signature", "host", "lane"]
    name: str  # the check, the signature's id, the host or the lane
    lane: str
    subject: str
    before: State | Literal["passed", "failed"] | None
    after: State | Literal["suspect", "moved", "missing", "back", "passed", "failed"]
    detail: str


def changes(before: Survey, after: Survey) -> list[News]:
    """Worst first. A check that is new and passes is no news."""
    states = {(row.check, row.lane): row.state for row in before.rows}
    news = [
        _of_row(row, earlier)
        for row in after.rows
        if (earlier := states.get((row.check, row.lane))) != row.state
        and (row.state in (*TROUBLED, "fixed") or earlier in TROUBLED)
    ]
    news += _new_faults(before, after, {(item.name, item.lane) for item in news})
    news += _new_suspects(before, after)
    news += _new_shifts(before, after)
    return worst_first(news)


def worst_first(news: list[News]) -> list[News]:
    return sorted(news, key=lambda item: _ORDER.index(item.after))


def lane_news(nights: Nights, verdict: NightVerdict) -> Iterator[News]:
    """Tell of each lane that has fallen silent since the night before, or that reports again."""
    if not (nights.tonight and nights.before):
        return
    previous, *older = (_reporting(nights, night) for night in reversed(nights.earlier))
    tonight = _reporting(nights, nights.tonight)
    for lane in verdict.lanes:
        about = partial(News, about="lane", name=lane.lane, lane=lane.lane, subject=lane.lane)
        if lane.standing == "missing" and lane.lane in previous:
            yield about(before=None, after="missing", detail="It has fallen silent.")
        elif lane.lane in tonight - previous and any(lane.lane in lanes for lanes in older):
            yield about(before=None, after="back", detail="It reports again.")


def turns(nights: Nights) -> list[News]:
    """List the checks whose outcome differs from that of the night before. It needs no survey."""
    if not (nights.tonight and nights.before):
        return []
    (failed, passed), (had_failed, had_passed) = (
        (nights.ran(night, FAILED), nights.ran(night, PASSED) & ~nights.ran(night, FAILED))
        for night in (nights.tonight, nights.before[-1])
    )
    broken, mended = (
        sorted(nights.slots_in(s)) for s in (failed & had_passed, passed & had_failed)
    )
    return [_turn(slot, "passed", "failed") for slot in broken] + [
        _turn(slot, "failed", "passed") for slot in mended
    ]


def _turn(slot: Slot, before: _Judged, after: _Judged) -> News:
    check, lane = slot
    subject = f"{check} on {lane}"
    return News(
        about="check", name=check, lane=lane, subject=subject, before=before, after=after, detail=""
    )


def _reporting(nights: Nights, night: Night) -> set[str]:
    outcomes = nights.outcomes(night).items()
    return {lane for lane, counts in outcomes if sum(counts.values()) > counts["missing"]}


def _of_row(row: Row, before: State | None) -> News:
    if row.change and row.state in ("regressed", "fixed"):
        detail = describe_change(row.change)
    elif row.state in TROUBLED:
        newest = max(row.signatures, key=lambda found: found.last_seen.started_at)
        detail = f"{row.failures:,} of {row.attempts:,} attempts failed"
        detail += f', the latest with "{newest.title}".' if newest.signature else "."
    else:
        detail = f"Clean attempts in a row: {row.clean_streak:,}."
    return News(
        about="check",
        name=row.check,
        lane=row.lane,
        subject=f"{row.check} on {row.lane}",
        before=before,
        after=row.state,
        detail=detail,
    )


def _new_faults(before: Survey, after: Survey, told: set[tuple[str, str]]) -> Iterator[News]:
    """A new fault can hide in a check that was flaky already."""
    known = {found.signature for found in before.signatures}
    for row in after.rows:
        for found in row.signatures if (row.check, row.lane) not in told else ():
            if found.signature and found.signature not in known:
                known.add(found.signature)
                yield News(
                    about="signature",
                    name=found.signature,
                    lane=row.lane,
                    subject=found.title,
                    before=None,
                    after="new",
                    detail=f"First seen in {row.check} on {row.lane}.",
                )


def _new_suspects(before: Survey, after: Survey) -> Iterator[News]:
    known = {(suspect.host, suspect.device) for suspect in before.suspects}
    for suspect in after.suspects:
        if (suspect.host, suspect.device) not in known:
            known.add((suspect.host, suspect.device))
            yield News(
                about="host",
                name=suspect.host,
                lane=suspect.lane,
                subject=suspect.host,
                before=None,
                after="suspect",
                detail=describe_suspect(suspect),
            )


def _new_shifts(before: Survey, after: Survey) -> Iterator[News]:
    known = {(s.check, s.lane, s.metric, s.after > s.before) for s in before.shifts}
    for shift in after.shifts:
        if (shift.check, shift.lane, shift.metric, shift.after > shift.before) not in known:
            yield News(
                about="check",
                name=shift.check,
                lane=shift.lane,
                subject=f"{shift.check} on {shift.lane}",
                before=None,
                after="moved",
                detail=describe_shift(shift),
            )
