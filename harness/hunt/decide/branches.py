"""Merged branches that forked before the good commit, and so may lack a fix that it has."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from harness.hunt.decide.contrast import chance_of_excess
from harness.hunt.decide.graph import CommitGraph
from nightowl_base.counts import Counts

# Three failures against three passes give exactly 1 in 20.
_WORSE = 0.051
_MOST_RUNS = 20


class BaseCheck(NamedTuple):
    set_aside: Mapping[str, str]  # commits whose failures say nothing of the range, and why
    wanted: str | None  # a base, or the good commit, to run before any other


def check_bases(
    graph: CommitGraph, counts: Mapping[str, Counts], unjudgeable: Collection[str]
) -> BaseCheck:
    """Run a branch's base once the branch has failed, and set it aside if the base fails too."""
    set_aside: dict[str, str] = {}
    wanted = None
    at_good = counts.get(graph.good, Counts())
    for base, branch in graph.branches.items():
        at_base = counts.get(base, Counts())
        is_worse = chance_of_excess(at_base, at_good) <= _WORSE
        if base in unjudgeable or is_worse:
            why = "has the fault too" if is_worse else "gives no evidence"
            set_aside |= dict.fromkeys([base, *branch], f"its branch's base, {base[:12]}, {why}")
        elif not at_base.attempts:
            if any(counts[commit].failures for commit in branch if commit in counts):
                wanted = base
        elif at_base.failures and not at_good.failures and graph.good not in unjudgeable:
            behind = base if at_base.attempts <= at_good.attempts else graph.good
            wanted = behind if min(at_base.attempts, at_good.attempts) < _MOST_RUNS else wanted
    return BaseCheck(set_aside, wanted)
