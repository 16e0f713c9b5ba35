"""An issue about one signature, to paste into a tracker."""

from collections.abc import Iterator

from flaky_tracker.drafts import Draft, failure_draft, table
from flaky_tracker.markup import (
    interval,
    markdown_block,
    markdown_link,
    markdown_text,
)
from flaky_tracker.records import Attempt
from flaky_tracker.report.faults import FaultSummary
from flaky_tracker.report.summary import SIMULATED
from flaky_tracker.states.results import Signature
from flaky_tracker.states.sentences import describe_change
from nightowl_base.wording import listed, short

_MOST_JOBS = 5
_LONGEST_EXCERPT = 8000  # GitHub refuses a body past 65,536 characters


def signature_draft(
    fault: FaultSummary,
    found: Signature,
    sightings: list[Attempt],
    excerpt: str,
    *,
    simulated: bool,
) -> Draft:
    """Draft a fault's issue in vLLM's form."""
    where = f"{listed(fault.checks, 'and', 1)} on {listed(fault.lanes, 'and')}"
    rate = fault.row.current if fault.row else None
    return failure_draft(
        where,
        found.title,
        tests=fault.checks,
        is_flaky=fault.state != "failing" and bool(rate and 1 < rate.failures < rate.attempts),
        is_reproduced=bool(fault.culprit) or any(a.purpose == "repro" for a in sightings),
        description=[f"**{SIMULATED}**" * simulated, *_description(fault, sightings, excerpt)],
        history=_history(fault, found, sightings),
    )


def _description(fault: FaultSummary, sightings: list[Attempt], excerpt: str) -> Iterator[str]:
    yield markdown_text(fault.title)
    if excerpt := excerpt or next((attempt.message for attempt in sightings), ""):
        yield markdown_block(excerpt[-_LONGEST_EXCERPT:])
    if fault.row and fault.command:
        yield f"To reproduce it, on {markdown_text(fault.row.lane)}:"
        yield markdown_block(fault.command, "sh")


def _history(fault: FaultSummary, found: Signature, sightings: list[Attempt]) -> Iterator[str]:
    count = f"It failed {found.failures:,} of {found.attempts:,} attempts"
    count += f" (95% interval {interval(found.interval)})"
    count = count if found.failures else f"Attempts that it kept from running: {found.infra:,}"
    first, last = found.first_seen, found.last_seen
    yield markdown_text(
        f"{count}. First seen at {short(first.commit)} on {first.started_at:%Y-%m-%d}, and last at "
        f"{short(last.commit)} on {last.started_at:%Y-%m-%d}. Signature {found.signature}."
    )
    if fault.row and fault.row.change:
        yield markdown_text(f"On {fault.row.lane}: {describe_change(fault.row.change)}")
    if spread := found.specificity:
        rates = (spread.seen_on | spread.not_seen_on).items()
        yield table(
            ["lane", "failed"], ((lane, f"{r.failures} of {r.attempts}") for lane, r in rates)
        )
    jobs = [markdown_link(f"{a.started_at:%Y-%m-%d}", a.url) for a in sightings]
    if jobs := list(filter(None, jobs)):
        yield f"CI jobs: {', '.join(jobs[:_MOST_JOBS])}"
