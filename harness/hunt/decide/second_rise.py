"""Notice that the failure rate also rises somewhere else than at the culprit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.hunt.decide.contrast import chance_of_excess
from nightowl_base.counts import Counts

_SIGNIFICANT = 0.03
_SUSPICIOUS = 0.05
# Of each of the two commits that are compared. It tells a rate of 1 in 10 from never.
_MOST_RUNS = 60
_RAREST_EARLIER_FAULT = 0.05


class SecondRise(NamedTuple):
    good: str  # it lies after this commit
    bad: str  # and no later than this one
    before: Counts  # on each side of its likeliest place
    after: Counts


def find_rise(side: Sequence[str], counts: Mapping[str, Counts]) -> SecondRise | None:
    """The clearest rise along one side of the culprit, oldest first, if chance can't explain it."""
    run = [commit for commit in side if commit in counts and counts[commit].attempts]
    rises = [
        SecondRise(run[0], run[-1], _sum(run[:cut], counts), _sum(run[cut:], counts))
        for cut in range(1, len(run))
    ]
    best = min(rises, key=_chance, default=None)
    return best if best and _chance(best) * len(rises) <= _SIGNIFICANT else None


def commit_to_probe(older: str, newer: str, counts: Mapping[str, Counts]) -> str | None:
    """Which of two commits on one side of the culprit to run, while they may well differ."""
    old, new = counts.get(older, Counts()), counts.get(newer, Counts())
    may_be_certain = new.failures == new.attempts > 0 and old.failures < old.attempts
    may_be_new = not old.failures and new.failures >= max(1, _RAREST_EARLIER_FAULT * new.attempts)
    is_open = may_be_certain or may_be_new or chance_of_excess(new, old) <= _SUSPICIOUS
    if older == newer or not is_open or min(old.attempts, new.attempts) >= _MOST_RUNS:
        return None
    return older if old.attempts < new.attempts else newer


def _sum(commits: Sequence[str], counts: Mapping[str, Counts]) -> Counts:
    return sum((counts[commit] for commit in commits), Counts())


def _chance(rise: SecondRise) -> float:
    return chance_of_excess(rise.after, rise.before)
