"""Made-up faults in a straight history, and the shipped planner hunting them."""

import random
from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from harness.hunt.decide.bisect import DEFAULT_BUDGET, Belief, BisectPlanner, CommitGraph
from nightowl_base.counts import Counts

PASS_TIME = 1.0
CRASH_TIME = 0.1


@dataclass(frozen=True)
class Scenario:
    rate_before: float
    rate_after: float
    commits: int = 256
    earlier_attempts: int = 30  # at the good commit
    build_cost: float = 10

    def __str__(self) -> str:
        return f"{self.rate_before:g} → {self.rate_after:g}"


class Fault:
    """One trial. The seed fixes its culprit and its earlier attempts, for every method alike.

    Commits are numbered from the good one, 0.
    """

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self._random = random.Random(f"{scenario} {seed}")
        self.culprit = self._random.randint(1, scenario.commits)
        self.earlier = [self.fails(0) for _ in range(scenario.earlier_attempts)]

    def fails(self, commit: int) -> bool:
        scenario = self.scenario
        rate = scenario.rate_after if commit >= self.culprit else scenario.rate_before
        return self._random.random() < rate


class Trial(NamedTuple):
    verdict: str
    right: bool  # it named the culprit
    runs: int
    builds: int
    elapsed: float = 0.0  # in passing runs


def with_planner(fault: Fault) -> Trial:
    planner, counts = _start(fault)
    built: set[str] = set()
    runs = crashes = 0
    while (belief := planner.assess(counts)).conclusion is None and runs < DEFAULT_BUDGET:
        commit = belief.next_commit(built, fault.scenario.build_cost)
        assert commit is not None
        built.add(commit)
        failed = fault.fails(int(commit))
        counts[commit] = counts.get(commit, Counts()).plus(failed)
        runs += 1
        crashes += failed
    building = len(built) * fault.scenario.build_cost
    elapsed = (building + runs - crashes) * PASS_TIME + crashes * CRASH_TIME
    return _trial(fault, belief, runs, len(built), elapsed)


def with_workers(fault: Fault, workers: int) -> Trial:
    """As `bisect -j` does it: results count in the order of submission, a run is submitted as the
    oldest is taken, the hunt itself builds one commit at a time, and begun runs are awaited.
    """
    planner, counts = _start(fault)
    belief = planner.assess(counts)
    build_cost = fault.scenario.build_cost
    built: set[str] = set()
    pending: deque[tuple[str, bool, float]] = deque()
    now, runs = 0.0, 0
    while True:
        while len(pending) < workers and belief.conclusion is None and runs < DEFAULT_BUDGET:
            begun = [run[0] for run in pending]
            if (commit := belief.next_for_workers(workers, built, build_cost, begun)) is None:
                break
            if commit not in built:
                built.add(commit)
                now += build_cost * PASS_TIME
            failed = fault.fails(int(commit))
            pending.append((commit, failed, now + (CRASH_TIME if failed else PASS_TIME)))
            runs += 1
        if not pending:
            return _trial(fault, belief, runs, len(built), now)
        commit, failed, end = pending.popleft()
        now = max(now, end)
        counts[commit] = counts.get(commit, Counts()).plus(failed)
        belief = planner.assess(counts)


@cache
def _planner(commits: int) -> BisectPlanner:
    return BisectPlanner(CommitGraph.line([str(number) for number in range(commits + 1)]))


def _start(fault: Fault) -> tuple[BisectPlanner, dict[str, Counts]]:
    return _planner(fault.scenario.commits), {"0": Counts(len(fault.earlier), sum(fault.earlier))}


def _trial(fault: Fault, belief: Belief, runs: int, builds: int, elapsed: float) -> Trial:
    if belief.conclusion is None:
        return Trial("inconclusive", False, runs, builds, elapsed)
    right = belief.conclusion.commits == (str(fault.culprit),)
    return Trial(belief.conclusion.verdict, right, runs, builds, elapsed)
