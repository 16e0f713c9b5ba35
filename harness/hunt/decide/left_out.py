"""Whether the runs that a verdict leaves out could change it.

A verdict clears one side: the commit after a fix, a culprit's parent, or a switch. Runs there that
were not judged, or failed in another way, may be the fault in disguise.

- If they are commoner there than on the failing side (Fisher's test, at 1%), or have a new cause
  and are half of the runs, the hunt is inconclusive.
- If they have a cause that the failing side never showed, they count as failures, and the rate must
  still be lower, at 1%. Until it is, the hunt runs on.
- If they strike both sides alike, they are counted in the answer, and change nothing.

`no_change` and `fixed` are also withheld when unjudged runs cluster at the other end.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from harness.hunt.decide.contrast import chance_of_excess
from nightowl_base.counts import Counts

Weight = Literal["harmless", "open", "clustered"]  # `open` calls for more runs

SIGNIFICANT = 0.01
SUSPICIOUS = 0.1
# So large a share of one side's runs, with none on the other side, is looked into further.
_LARGE_SHARE = 0.1
_MANY = 5


@dataclass(frozen=True)
class ArmRuns:
    """Every run at one commit, or under one switch. Those left out are counted by their cause."""

    judged: Counts
    unjudged: Counter[str] = field(default_factory=Counter)  # infra, skipped, exit 125
    otherwise: Counter[str] = field(default_factory=Counter)  # failures that are not the fault

    @property
    def left_out(self) -> int:
        return self.unjudged.total() + self.otherwise.total()

    @property
    def runs(self) -> int:
        return self.judged.attempts + self.left_out


def weigh_left_out(cleared: ArmRuns, failing: ArmRuns) -> Weight:
    """Judge the claim that `cleared` lacks the fault that `failing` shows.

    A cause that strikes both sides alike is background. One that only `cleared` has may be the
    fault in disguise, so the claim must hold even if all such runs are counted as failures.
    """
    if (clustering := weigh_clustering(cleared, failing)) != "harmless":
        return clustering
    known = failing.unjudged + failing.otherwise
    new = sum(n for cause, n in (cleared.unjudged + cleared.otherwise).items() if not known[cause])
    if new >= max(_MANY, cleared.runs / 2):
        return "clustered"
    at_worst = cleared.judged + Counts(new, new)
    return (
        "open" if new and chance_of_excess(failing.judged, at_worst) > SIGNIFICANT else "harmless"
    )


def weigh_both_ways(cleared: ArmRuns, failing: ArmRuns) -> Weight:
    """As `weigh_left_out`, and unjudged runs must not cluster on the failing side either."""
    is_clustered = _weigh(_unjudged(failing), _unjudged(cleared)) == "clustered"
    return "clustered" if is_clustered else weigh_left_out(cleared, failing)


def weigh_clustering(one: ArmRuns, other: ArmRuns) -> Weight:
    """Whether more of `one`'s runs are left out than of `other`'s."""
    weights = {_weigh(share(one), share(other)) for share in (_unjudged, _otherwise)}
    return "clustered" if "clustered" in weights else "open" if "open" in weights else "harmless"


def _unjudged(arm: ArmRuns) -> Counts:
    return Counts(arm.runs, arm.unjudged.total())


def _otherwise(arm: ArmRuns) -> Counts:
    """A run that the fault ended had no chance to fail in another way."""
    others = arm.otherwise.total()
    return Counts(arm.judged.attempts - arm.judged.failures + others, others)


def _weigh(here: Counts, there: Counts) -> Weight:
    chance = chance_of_excess(here, there)
    if chance <= SIGNIFICANT:
        return "clustered"
    is_large = here.failures >= max(2, _LARGE_SHARE * here.attempts)
    is_one_sided = is_large and there.attempts and not there.failures
    return "open" if chance <= SUSPICIOUS or is_one_sided else "harmless"
