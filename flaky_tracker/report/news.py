"""What changed since the night before."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from flaky_tracker.states.results import WORST_FIRST, Row, State, Survey
from flaky_tracker.states.sentences import describe_change, describe_suspect
from flaky_tracker.states.shifts import describe_shift

TROUBLED: tuple[State, ...] = ("regressed", "failing", "flaky", "new")


class News(msgspec.Struct, frozen=True, kw_only=True):
    about: Literal["check", "signature", "host"]
    name: str  # the check, the signature's id or the host
    lane: str
    subject: str
    before: State | None
    after: State | Literal["suspect", "moved"]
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
    order = (*WORST_FIRST[:4], "moved", "suspect", *WORST_FIRST[4:])
    return sorted(news, key=lambda item: order.index(item.after))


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
