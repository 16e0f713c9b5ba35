"""What changed around a check when its rate rose and its commit did not."""

from collections.abc import Iterable

from flaky_tracker.records import Attempt
from flaky_tracker.states.results import Difference


def differences(passes: Iterable[Attempt], failures: Iterable[Attempt]) -> list[Difference]:
    """Values that the failures share with no earlier pass."""
    before, after = [_describe(a) for a in passes], [_describe(a) for a in failures]
    found = []
    for name in dict.fromkeys(name for described in before + after for name in described):
        old = list(dict.fromkeys(described.get(name) for described in before))
        new = list(dict.fromkeys(described.get(name) for described in after))
        # A job id differs every time. A cause holds still, over two attempts on one side at least.
        steady = (len(old) == 1 < len(before)) or (len(new) == 1 < len(after))
        if old and new and steady and set(old).isdisjoint(new):
            found.append(Difference(name, old, new))
    return found


def _describe(attempt: Attempt) -> dict[str, str | None]:
    return {
        **attempt.facts,
        "engine version": attempt.engine.version if attempt.engine else None,
        "model revision": attempt.model.revision if attempt.model else None,
        "host": attempt.host,
        **{f"${name}": value for name, value in attempt.environment.items()},
    }
