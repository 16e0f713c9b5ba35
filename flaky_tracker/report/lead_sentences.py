"""The sentences in which a night's page says how often a check fails, and since which commit."""

from flaky_tracker.markup import day
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from flaky_tracker.states.results import Row
from flaky_tracker.states.sentences import commit_range
from nightowl_base.wording import counted, listed, short


def describe_failures(row: Row, *, name_lane: bool = False) -> str:
    where = f" on {row.lane}" * name_lane
    if row.failing_streak == row.failures == 1:
        clean = counted(row.attempts - 1, "clean attempt")
        return f"Its first failure{where}, after {clean}." * (row.attempts > 1)
    if row.failing_streak > 1:
        return f"The last {row.failing_streak:,} attempts{where} failed."
    return f"{row.failures:,} of {row.attempts:,} attempts{where} failed."


def describe_suspicion(row: Row | None, failure: Attempt) -> str:
    if row and row.state == "regressed" and row.change:
        if ends := commit_range(row):
            return describe_range(ends)
        if row.change.within_commit:
            changed = listed([found.name for found in row.change.differences], "and")
            what = f"These changed: {changed}." if changed else "Look at its surroundings."
            return f"No commit: it began within {short(row.change.likeliest)}. {what}"
    signature = failure.diagnosis.signature if failure.diagnosis else None
    seen = [s.first_seen for s in (row.signatures if row else ()) if s.signature == signature]
    if seen and seen[0].commit != UNKNOWN_COMMIT:
        return f"First seen on {day(seen[0].started_at)}, at {short(seen[0].commit)}."
    return "" if failure.commit == UNKNOWN_COMMIT else f"It failed at {short(failure.commit)}."


def describe_range(ends: tuple[str, str]) -> str:
    return f"A commit after {short(ends[0])}, up to {short(ends[1])}."
