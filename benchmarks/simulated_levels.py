"""A number that steps at one commit, and three ways to find that commit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from harness.hunt.decide.bisect import DEFAULT_BUDGET
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.levels import ArmValue, LevelPlanner

COMMITS = 256
BUILD_COST = 10
OUTLIER_SHARE = 0.05


@dataclass(frozen=True)
class Scenario:
    step: float  # in standard deviations of a run's noise
    trouble: str = "none"  # or outliers, drift, or jump


class Bench:
    """Runs commits 0 to 256, and counts what that costs."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        self._scenario = scenario
        self.culprit = int(random.integers(1, COMMITS + 1)) if scenario.step else None
        self._step = scenario.step * random.choice([-1, 1])
        self._phase, self._period = random.uniform(0, 2 * math.pi), random.uniform(100, 400)
        self._jump_at, self._walk = random.integers(2, 40), 0.0
        self.built: set[int] = set()
        self.runs = 0

    def run(self, commit: int) -> float:
        self.built.add(commit)
        self.runs += 1
        random, trouble = self._random, self._scenario.trouble
        value = 100 + random.normal() + self._step * (commit >= (self.culprit or math.inf))
        if trouble == "outliers" and random.random() < OUTLIER_SHARE:
            value -= random.uniform(3, 15)  # a busy neighbour only ever slows
        if trouble == "drift":
            self._walk += random.normal(0, 0.05)
            value += self._walk + 2 * math.sin(self._phase + 2 * math.pi * self.runs / self._period)
        return value - 6 * (trouble == "jump" and self.runs > self._jump_at)

    @property
    def cost(self) -> int:
        return self.runs + BUILD_COST * len(self.built)


Search = Callable[[Bench], int | None]
_NAMES = [str(number) for number in range(COMMITS + 1)]
_GRAPH = CommitGraph.line(_NAMES)


def nightowl_search(bench: Bench) -> int | None:
    planner, readings = LevelPlanner(_GRAPH), []
    while (belief := planner.weigh(readings)).conclusion is None:
        commit = belief.next_commit([_NAMES[each] for each in bench.built], BUILD_COST)
        if commit is None or bench.runs >= DEFAULT_BUDGET:
            return None
        readings.append(ArmValue(commit, bench.run(int(commit))))
    return int(belief.conclusion.commits[0]) if belief.conclusion.commits else None


def median_search(repeats: int) -> Search:
    """Halve the range by whichever end's median the middle's is nearer to."""

    def search(bench: Bench) -> int:
        def median(commit: int) -> float:
            return float(np.median([bench.run(commit) for _ in range(repeats)]))

        low, high = 0, COMMITS
        good, bad = median(low), median(high)
        while high - low > 1:
            found = median(middle := (low + high) // 2)
            low, high = (middle, high) if abs(found - good) < abs(found - bad) else (low, middle)
        return high

    return search


def mann_whitney_search(batch: int, level: float) -> Search:
    """Halve the range as Pinpoint does: add runs to the middle and to both ends until a rank test
    tells the middle from one of them.
    """

    def search(bench: Bench) -> int | None:
        seen: dict[int, list[float]] = {}
        low, high = 0, COMMITS
        while high - low > 1:
            middle, count = (low + high) // 2, batch
            while True:
                for index in range(count):
                    for commit in (low, middle, high):
                        if len(seen.setdefault(commit, [])) <= index:
                            seen[commit].append(bench.run(commit))
                below, above = (_rank_test(seen[middle], seen[end]) for end in (low, high))
                if min(below, above) <= level:
                    break
                if (count := count + batch) > 160:
                    return None
            low, high = (low, middle) if below < above else (middle, high)
        return high

    return search


def _rank_test(one: list[float], other: list[float]) -> float:
    """Give the two-sided p of Mann and Whitney's test, by its normal approximation."""
    pairs, wins = len(one) * len(other), (np.array(one)[:, None] > other).sum()
    deviation = math.sqrt(pairs * (len(one) + len(other) + 1) / 12)
    return float(2 * ndtr(-abs(wins - pairs / 2) / deviation))
