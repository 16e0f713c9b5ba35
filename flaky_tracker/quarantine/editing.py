"""Make the entry that a user asks for, from as little as names its fault."""

from datetime import timedelta

from flaky_tracker.quarantine.entries import Entry
from flaky_tracker.quarantine.proposals import (
    DEFAULT_DAYS,
    FaultHistory,
    accepted_rate,
    current_rate,
)
from flaky_tracker.states.results import Survey
from nightowl_base.errors import InputError, suggestion


def new_entry(
    wanted: tuple[str, str | None, str | None],
    reason: str,
    days: int | None,
    history: Survey,
    evidence: FaultHistory,
) -> Entry:
    """Accept a fault at the rate that it has now. `wanted` is its check, lane and signature."""
    if not reason.strip():
        raise InputError("--reason should tell a reviewer why")
    faults = [
        (row.check, row.lane, found.signature)
        for row in history.rows
        for found in row.signatures
        if found.signature
    ]
    renamed = (evidence.renames.current(wanted[0]), *wanted[1:])
    check, lane, signature = choose_key(faults, renamed, "diagnosed failure")
    rate = current_rate(evidence.seen(check, lane, signature))
    if not rate.failures:
        raise InputError(f"{signature} has not been seen lately, so there is no rate to accept")
    entry = Entry(
        check=check,
        lane=lane,
        signature=signature,
        reason=reason,
        expires=history.as_of.date() + timedelta(DEFAULT_DAYS if days is None else days),
        rate=accepted_rate(rate),
        added=None if days in (None, DEFAULT_DAYS) else history.as_of.date(),
    )
    return evidence.sized(entry)


def choose_key(
    keys: list[tuple[str, str, str]], wanted: tuple[str, str | None, str | None], what: str
) -> tuple[str, str, str]:
    """Find the one check, lane and signature that fits what was given."""
    for part, (name, given) in enumerate(zip(("check", "lane", "signature"), wanted, strict=True)):
        options = sorted({key[part] for key in keys})
        if given is None and len(options) > 1:
            raise InputError(f"say which with --{name}: {', '.join(options)}")
        if given is not None and given not in options:
            raise InputError(f'no {what} has the {name} "{given}"{suggestion(given, options)}')
        keys = [key for key in keys if given in (None, key[part])]
    return keys[0]
