"""What `nightowl status` prints."""

from collections import Counter
from collections.abc import Iterator

from flaky_tracker.culprit_text import culprit_lines
from flaky_tracker.home import Home
from flaky_tracker.states import sentences
from flaky_tracker.states.results import Row, Signature, Survey
from flaky_tracker.states.shifts import describe_shift
from nightowl_base.intervals import percent
from nightowl_base.wording import listed, short

# A screenful or two; `--all` and `--json` hold the rest.
MOST_ROWS = 40
MOST_VERDICTS = 10
MOST_SIGNATURES = 10
_TROUBLED = ("regressed", "failing", "flaky", "new")
_MARKS = {"passed": ".", "failed": "X", "infra": "!", "skipped": "-", "missing": "?"}


def status_lines(
    found: Survey, *, everything: bool, explain_all: bool, home: Home | None = None
) -> Iterator[str]:
    for culprit in found.culprits if everything else found.culprits[:MOST_VERDICTS]:
        yield from culprit_lines(culprit, home or Home.locate(None))
        yield ""
    incidents = found.incidents if everything else found.incidents[:MOST_VERDICTS]
    for incident in incidents:
        yield f"Incident: {incident.sentence}"
        yield f"Checks: {listed(sorted({check for check, _ in incident.checks}), 'and')}."
        yield f"{incident.next_step}\n"
    # An incident's checks have had their next step, unless they were asked for by name.
    told = {key for incident in incidents for key in incident.checks if not explain_all}
    if not found.rows:
        yield "No attempts count yet. See `nightowl run --help` or `nightowl import --help`."
    else:
        rows = found.rows if everything else found.rows[:MOST_ROWS]
        yield _summary(found.rows)
        yield ""
        yield from _table(rows)
        if len(rows) < len(found.rows):
            yield f"... and {len(found.rows) - len(rows):,} more; see them with --all."
        yield "Recent: " + "  ".join(f"{mark} {outcome}" for outcome, mark in _MARKS.items())
        by_id = {signature.signature: signature for signature in found.signatures}
        explained = [row for row in rows if explain_all or row.state in (*_TROUBLED, "fixed")]
        explained = [row for row in explained if everything or (row.check, row.lane) not in told]
        for row in explained if everything else explained[:MOST_VERDICTS]:
            yield ""
            yield from sentences.verdict(row, by_id)
    if found.shifts:
        yield "\nNumbers that moved"
        for shift in found.shifts if everything else found.shifts[:MOST_VERDICTS]:
            yield f"{shift.check} on {shift.lane}: {describe_shift(shift)}"
            yield from [f"Culprit: {shift.blamed}."] if shift.blamed else ()
            yield from [f"Bisect: {shift.command}"] if shift.command else ()
        if not everything and (left := len(found.shifts[MOST_VERDICTS:])):
            yield f"... and {left:,} more; see them with --all."
    if found.signatures:
        yield "\nSignatures"
        shown = found.signatures if everything else found.signatures[:MOST_SIGNATURES]
        for signature in shown:
            yield from _signature(signature)
        if len(shown) < len(found.signatures):
            yield f"... and {len(found.signatures) - len(shown):,} more; see them with --all."
    if found.suspects:
        yield ""
        yield from map(sentences.describe_suspect, found.suspects)
    if found.left_out:
        yield ""
        yield sentences.describe_left_out(found.left_out, found.branches)


def _summary(rows: list[Row]) -> str:
    states = Counter(row.state for row in rows)
    summary = ", ".join(f"{count:,} {state}" for state, count in states.items()) + "."
    if stale := [row.judged_at for row in rows if row.stale and row.judged_at]:
        summary += f" {len(stale):,} stale: not judged since {max(stale):%Y-%m-%d}."
    return summary


def _table(rows: list[Row]) -> Iterator[str]:
    table = [["STATE", "LANE", "FAILED", "95% INTERVAL", "RECENT", "CHECK"]]
    for row in rows:
        low, high = row.interval
        table.append(
            [
                row.state + (" (stale)" if row.stale else ""),
                row.lane,
                f"{row.failures:,} of {row.attempts:,}",
                f"{percent(low)[:-1]}-{percent(high)}" if row.attempts else "",
                "".join(_MARKS[sighting.outcome] for sighting in row.recent),
                row.check,  # last, as a test's name can be longer than the terminal is wide
            ]
        )
    widths = [max(len(line[column]) for line in table) for column in range(len(table[0]) - 1)]
    for line in table:
        yield "  ".join([*map(str.ljust, line, widths), line[-1]])


def _signature(found: Signature) -> Iterator[str]:
    symptom = " (a symptom, which several faults may share)" if found.symptom else ""
    yield f"{found.signature}  {found.title}{symptom}"
    counts = [f"{found.failures:,} failed"] * bool(found.failures)
    counts += [f"{found.infra:,} infra"] * bool(found.infra)
    checks, lanes = (listed([*names], "and") for names in (found.checks, found.lanes))
    first, last = (
        f"{sighting.started_at:%Y-%m-%d} at {short(sighting.commit)}"
        for sighting in (found.first_seen, found.last_seen)
    )
    yield f"  {' and '.join(counts)} in {checks}, on {lanes}. First seen {first}, last {last}."
    if found.specificity and found.specificity.specific:
        lanes = listed([*found.specificity.seen_on], "and")
        yield f"  Specific to {lanes}. {sentences.describe_lanes(found.specificity)}"
