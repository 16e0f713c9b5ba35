"""What an attempt says beside its outcome: the caveats of a pass, and the rest of a message."""

from flaky_tracker.records import Attempt


def caveats(attempt: Attempt) -> list[str]:
    unverified = (step for step in attempt.steps if step.status == "not_verified")
    # Cycles repeat a step under one reason, which is said once.
    steps = (f"Not verified: {s.name.rpartition(': ')[2]} ({s.detail})" for s in unverified)
    return [*dict.fromkeys(steps), *attempt.notes]


def beyond_title(attempt: Attempt) -> str:
    """Give what an attempt's message adds to the title of its fault."""
    if attempt.diagnosis is None:
        return attempt.message
    title = attempt.diagnosis.title
    # The first release imported a traceback as its first line.
    if attempt.message in (title, "Traceback (most recent call last):"):
        return ""
    return attempt.message.removeprefix(f"{title}: ").removeprefix(f"{title}; ")
