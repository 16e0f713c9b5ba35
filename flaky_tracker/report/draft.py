"""An issue about one signature, to paste into a tracker."""

from collections.abc import Iterator

from flaky_tracker.drafts import Draft, table
from flaky_tracker.markup import (
    interval,
    markdown_block,
    markdown_link,
    markdown_text,
    one_line,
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
    """Titled as vLLM titles its own: `[CI Failure]: <job> - <test>`."""
    where = f"{listed(fault.checks, 'and', 1)} on {listed(fault.lanes, 'and')}"
    title = f"[CI Failure]: {one_line(where, 110)} - {one_line(found.title, 120)}"
    parts = [f"**{SIMULATED}**" if simulated else "", *_parts(fault, found, sightings, excerpt)]
    return Draft(title, "\n\n".join(filter(None, parts)))


def _parts(
    fault: FaultSummary, found: Signature, sightings: list[Attempt], excerpt: str
) -> Iterator[str]:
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
    if excerpt := excerpt or next((attempt.message for attempt in sightings), ""):
        yield "## The failure"
        yield markdown_block(excerpt[-_LONGEST_EXCERPT:])
    if fault.row and fault.command:
        yield f"## To reproduce it, on {markdown_text(fault.row.lane)}"
        yield markdown_block(fault.command, "sh")
    jobs = [markdown_link(f"{a.started_at:%Y-%m-%d}", a.url) for a in sightings]
    if jobs := list(filter(None, jobs)):
        yield f"CI jobs: {', '.join(jobs[:_MOST_JOBS])}"
