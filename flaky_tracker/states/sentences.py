"""A survey's findings as sentences, each with its evidence and the next step."""

from collections.abc import Iterable, Mapping

from flaky_tracker.records import UNKNOWN_COMMIT
from flaky_tracker.states.results import Change, Row, Signature, Specificity, Suspect
from flaky_tracker.states.signatures import FEWEST_CLEAN_ATTEMPTS
from nightowl_base.advice import repro_check_command
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see, describe_rate
from nightowl_base.wording import listed, short

# More than this many attempts is rarely worth suggesting; a rarer fault needs its own plan.
MOST_REPRO_ATTEMPTS = 300
FEWEST_REPRO_ATTEMPTS = 3
NO_COMMAND = (
    "Nightowl cannot run it: the matrix here has no such check, and no command is on record."
)


def verdict(row: Row, signatures: Mapping[str, Signature]) -> list[str]:
    """The lines that explain a row. `signatures` are the survey's, by id."""
    lines = [_headline(row)]
    if row.change and row.state != "passing":
        lines.append(describe_change(row.change))
    if row.signatures and row.state != "passing":
        top = signatures.get(row.signatures[0].signature or "")
        where = describe_lanes(top.specificity) if top and top.specificity else ""
        lines.append(f"{_faults(row)} {where}".rstrip())
    if row.stale:
        lines.append(f"This is stale: it was last judged on {row.judged_at:%Y-%m-%d}.")
    if row.state in ("regressed", "failing", "flaky", "new"):
        lines += [f"{offer.label}: {offer.command}" for offer in row.offers] or [NO_COMMAND]
    return [line for line in lines if line]


def repro_attempts(row: Row) -> int:
    """Count the attempts that show the fault 95 times in 100, at its current rate."""
    if row.state in ("new", "failing") and not row.clean_streak:
        # No pass has followed it, so it may well be certain, which a few attempts settle.
        return FEWEST_REPRO_ATTEMPTS
    rate = row.current if row.current.failures else Counts(row.attempts, row.failures)
    count = attempts_to_see(rate.failures / rate.attempts) if rate.failures else 1
    return min(max(count, FEWEST_REPRO_ATTEMPTS), MOST_REPRO_ATTEMPTS)


def repro_command(row: Row) -> str:
    """Give the row's own command, or else the one that it would have in a matrix."""
    return row.offered("Reproduce") or repro_check_command(row.check, repro_attempts(row))


def bisect_command(row: Row) -> str | None:
    return row.offered("Bisect")


def commit_range(row: Row) -> tuple[str, str] | None:
    """Give the last good commit and the first bad one, if the rate rose between two."""
    change = row.change
    if change is None or change.direction != "rose" or change.within_commit:
        return None
    ends = (change.last_before, change.first_after)
    return None if UNKNOWN_COMMIT in ends or ends[0] == ends[1] else ends


def describe_change(change: Change) -> str:
    subject, counts = (
        (f' of "{change.fault.title}"', change.fault) if change.fault else ("", change)
    )
    rates = f"The rate{subject} {change.direction} from {_of(counts.before)} to {_of(counts.after)}"
    when = f"around {change.started_at:%Y-%m-%d}"
    if change.likeliest == UNKNOWN_COMMIT:
        sentence = f"{rates} {when}; no commit was recorded."
    elif change.within_commit:
        sentence = f"{rates} within commit {short(change.likeliest)}, {when}."
        if change.direction == "rose" and not change.differences:
            sentence += " Nothing recorded about its surroundings changed."
    else:
        span = f"{short(change.last_before)}..{short(change.first_after)}"
        sentence = f"{rates} in {span}, likeliest at {short(change.likeliest)}, {when}."
    changed = [
        f"{found.name} from {_values(found.before)} to {_values(found.after)}"
        for found in change.differences
    ]
    return f"{sentence} What changed: {listed(changed, 'and', 6)}." if changed else sentence


def describe_lanes(spread: Specificity) -> str:
    """Where else a signature was looked for. It claims no more than the evidence allows."""
    if not spread.not_seen_on:
        return f"Seen on {_lanes(spread.seen_on, 'and')}." if len(spread.seen_on) > 1 else ""
    if not spread.specific:
        return f"Too few attempts to say if it spares {_lanes(spread.not_seen_on, 'or')}."
    clear = {
        lane: rate
        for lane, rate in spread.not_seen_on.items()
        if rate.attempts >= FEWEST_CLEAN_ATTEMPTS
    }
    return f"Not seen on {_lanes(clear, 'or')}."


def describe_suspect(suspect: Suspect) -> str:
    machine = f"Host {suspect.host}"
    if suspect.device is not None:
        machine = f"Device {suspect.device} of host {suspect.host}"
    ended = "failed" if suspect.outcome == "failed" else "ended in infra"
    return (
        f"{machine} is suspect: {_of(suspect.own)} attempts {ended} "
        f"({describe_rate(suspect.own.failures, suspect.own.attempts)}), against "
        f"{_of(suspect.peers)} for its peers on {suspect.lane} on the same checks."
    )


def describe_left_out(left_out: Mapping[str, int], branches: Iterable[str]) -> str:
    reasons = {
        "hunts": "from hunts",
        "modified_repros": "from repros with other settings or code",
        "pull_requests": "from pull requests",
        "other_branches": f"from branches other than {' and '.join(branches)} (see --branch)",
        "earlier_configurations": "under earlier configurations",
        "unplaced_repros": "from repros at commits that may be old ones (see --repo)",
        "misdated": "dated in the future by a wrong clock",
    }
    parts = [
        f"{left_out[reason]:,} {text}" for reason, text in reasons.items() if reason in left_out
    ]
    return f"Attempts left out of the states: {', '.join(parts)}." if parts else ""


def _headline(row: Row) -> str:
    subject = f"{row.check} on {row.lane}"
    if row.state == "unknown":
        others = [f"{count} {outcome}" for outcome, count in row.outcomes.items() if count]
        return f"{subject} is unknown: nothing has been judged ({', '.join(others)})."
    lately = row.state == "failing" and row.failing_streak < row.failures
    streak = f" The last {row.failing_streak:,} all failed." if lately else ""
    verb = {"regressed": "has regressed", "new": "has a new failure"}.get(row.state)
    return (
        f"{subject} {verb or f'is {row.state}'}: {row.failures:,} of {row.attempts:,} attempts "
        f"failed ({describe_rate(row.failures, row.attempts)}).{streak}"
    )


def _faults(row: Row) -> str:
    first = row.signatures[0]
    if len(row.signatures) == 1 and first.signature is None:
        return ""
    if len(row.signatures) == 1:
        which = {1: "It is", 2: "Both are"}.get(row.failures, f"All {row.failures:,} are")
        return f'{which} "{first.title}".'
    counts = [
        f"{found.count:,} {'is' if found.count == 1 else 'are'} "
        + (f'"{found.title}"' if found.signature else "undiagnosed")
        for found in row.signatures
    ]
    return f"{listed(counts, 'and')}."


def _of(rate: Counts) -> str:
    return f"{rate.failures:,} of {rate.attempts:,}"


def _lanes(rates: Mapping[str, Counts], conjunction: str) -> str:
    return listed([f"{lane} ({_of(rate)})" for lane, rate in rates.items()], conjunction, 5)


def _values(values: list[str | None]) -> str:
    return listed(["unset" if value is None else value[:80] for value in values], "or")
