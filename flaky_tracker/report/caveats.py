"""What makes a pass weaker than it looks."""

from flaky_tracker.records import Attempt


def caveats(attempt: Attempt) -> list[str]:
    unverified = (step for step in attempt.steps if step.status == "not_verified")
    # Cycles repeat a step under one reason, which is said once.
    steps = (f"Not verified: {s.name.rpartition(': ')[2]} ({s.detail})" for s in unverified)
    return [*dict.fromkeys(steps), *attempt.notes]
