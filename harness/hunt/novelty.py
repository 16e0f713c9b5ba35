"""Ask the history whether a night's failure is new, and from which commit to look for its cause."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt, load_hunts
from flaky_tracker.records import Attempt
from harness.hunt.core.repository import Repository
from harness.hunt.evidence import could_be_same
from harness.hunt.history import recorded_attempts, resolve_recorded
from harness.matrix.job import Job
from nightowl_base.intervals import attempts_to_see

# Of a fault that no hunt has measured.
USUAL_RATE = 0.1


class NotHuntedError(Exception):
    """Why this failure is left alone."""


def clean_commits(
    failure: Attempt, job: Job, home: Home, before: datetime, repo: Repository, bad: str
) -> list[tuple[str, int]]:
    """List ancestors with their passes, latest run first. Raises unless the failure is new."""
    attempts = recorded_attempts(home, job, before)
    sightings = {attempt.id for attempt in attempts if _is_alike(attempt, failure)}
    hunts = [hunt for hunt in load_hunts(home)[0] if hunt.trigger in sightings]
    done = [hunt for hunt in hunts if hunt.kind == "bisect"]
    # A shrunk trace fails far more often than the check does.
    is_measured = done and not any(hunt.script for hunt in hunts)
    healed_after = attempts_to_see(_rate_found(done[-1]) if is_measured else USUAL_RATE)
    passes: Counter[str] = Counter()
    for attempt in reversed(attempts):
        if attempt.outcome == "passed":
            passes[attempt.commit] += 1
        elif attempt.id in sightings:
            if passes.total() >= healed_after:
                break  # it had gone, and has come back
            if done:
                raise NotHuntedError(f"it is not new; see the hunt {done[-1].id}")
            passes.clear()
    resolved = ((resolve_recorded(repo, name), count) for name, count in passes.items())
    clean = [(commit, n) for commit, n in resolved if commit and repo.is_ancestor(commit, bad)]
    if not clean:
        raise NotHuntedError("no earlier commit is known to be free of it")
    return clean


def last_good(clean: Sequence[tuple[str, int]], rate: float, bad: str) -> str:
    """Find the latest commit with so many passes from it on that such a fault would have shown.

    A rare fault lets the commit before the failure pass by luck.
    """
    earlier = [(commit, passes) for commit, passes in clean if commit != bad]
    if not earlier:
        raise NotHuntedError(
            "it has passed only at this same commit, so it is flaky or the host changed"
        )
    needed = attempts_to_see(rate)
    for commit, passes in earlier:
        needed -= passes
        if needed <= 0:
            return commit
    return earlier[-1][0]


def _is_alike(attempt: Attempt, failure: Attempt) -> bool:
    one, other = attempt.diagnosis, failure.diagnosis
    return one is not None and other is not None and could_be_same(one, other)


def _rate_found(hunt: Hunt) -> float:
    """Give the rate over the commits at which the fault showed."""
    failing = [commit for commit in hunt.commits if commit.failures]
    runs = sum(commit.runs for commit in failing)
    return sum(commit.failures for commit in failing) / runs if runs else USUAL_RATE
