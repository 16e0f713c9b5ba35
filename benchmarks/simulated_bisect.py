"""Made-up faults in a straight history, and the shipped decisions of `bisect` hunting them."""

import random
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from flaky_tracker.records import Attempt, Diagnosis
from harness.hunt.bisection import Bisection
from harness.hunt.decide.bisect import DEFAULT_BUDGET, Belief, BisectPlanner, CommitGraph
from harness.hunt.decide.build_ahead import BuildAhead
from harness.hunt.evidence import HuntEvidence
from harness.hunt.history import PriorAttempts
from harness.hunt.rounds import ROUND_VARIABLE, PlannedRun
from harness.hunt.ruling import Ruling
from harness.hunt.scrutiny import Scrutiny

PASS_TIME = 1.0
CRASH_TIME = 0.1
_CRASH = Diagnosis(kind="segfault", title="Segmentation fault", signature="0123456789ab")
_EPOCH = datetime.fromtimestamp(0, UTC)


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

    is_recorded = False  # whether a failure at the bad commit is on record

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self._random = random.Random(f"{scenario} {seed}")
        self.culprit = self._random.randint(1, scenario.commits)
        self.culprits = [self.culprit]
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
    second_rise: bool = False  # it said that there is one


def with_planner(fault: Fault) -> Trial:
    return with_workers(fault, 1)


class _Builder:
    """A clock, and builds that take `seconds` each, however many are made at once."""

    def __init__(self, seconds: float) -> None:
        self.now = self._busy_until = 0.0
        self.made: set[str] = set()
        self._seconds = seconds

    def start(self, commits: Sequence[str]) -> None:
        self.made.update(commits)
        self._busy_until = self.now + self._seconds

    def is_building(self) -> bool:
        return self.now < self._busy_until

    def wait(self) -> None:
        self.now = max(self.now, self._busy_until)


def with_workers(fault: Fault, workers: int) -> Trial:
    """As `bisect -j` does it: results count in the order of submission, a run is submitted as the
    oldest is taken, builds go on beside the runs, and begun runs are awaited.
    """
    scrutiny, build_cost = _start(fault), fault.scenario.build_cost
    bisection, builder = scrutiny.bisection, _Builder(build_cost * PASS_TIME)
    graph = bisection.planner.graph
    ahead, built = BuildAhead(graph, builder, workers), set()
    if workers > 1:
        built |= {graph.good, graph.bad}
        builder.start([*built])
        builder.wait()
    pending: deque[tuple[PlannedRun, bool, float]] = deque()
    runs = 0

    def plan(ready: Collection[str], cost: float) -> PlannedRun | None:
        return scrutiny.next_run({}, [run for run, _, _ in pending], ready, cost, workers)

    def believe() -> Belief:
        return bisection.standing({}).belief

    while True:
        while len(pending) < workers and runs < DEFAULT_BUDGET:
            if (run := ahead.choose(plan, believe, built, build_cost, bool(pending))) is None:
                break
            if run.commit not in builder.made:
                builder.start([run.commit])
                builder.wait()
            built.add(run.commit)
            failed = fault.fails(int(run.commit))
            pending.append((run, failed, builder.now + (CRASH_TIME if failed else PASS_TIME)))
            runs += 1
        if not pending:
            return _trial(fault, scrutiny.ruling({}), runs, len(builder.made), builder.now)
        run, failed, end = pending.popleft()
        builder.now = max(builder.now, end)
        scrutiny.note(_attempt(run, failed))


@cache
def _planner(commits: int) -> BisectPlanner:
    return BisectPlanner(CommitGraph.line([str(number) for number in range(commits + 1)]))


def _attempt(run: PlannedRun, failed: bool) -> Attempt:
    return Attempt(
        id="simulated",
        check="simulated",
        lane="cpu",
        commit=run.commit,
        outcome="failed" if failed else "passed",
        started_at=_EPOCH,
        purpose="bisect",
        environment={ROUND_VARIABLE: run.round} if run.round else {},
        diagnosis=_CRASH if failed else None,
    )


def _start(fault: Fault) -> Scrutiny:
    planner = _planner(fault.scenario.commits)
    history = PriorAttempts({"0": [_attempt(PlannedRun("0"), failed) for failed in fault.earlier]})
    recorded = _attempt(PlannedRun(planner.graph.bad), True) if fault.is_recorded else None
    evidence = HuntEvidence(recorded=recorded.diagnosis if recorded else None)
    return Scrutiny(Bisection(planner, evidence, history), recorded)


def _trial(fault: Fault, ruling: Ruling, runs: int, builds: int, elapsed: float) -> Trial:
    if (conclusion := ruling.standing.conclusion) is None:
        return Trial("inconclusive", False, runs, builds, elapsed)
    right = any(conclusion.commits == (str(culprit),) for culprit in fault.culprits)
    return Trial(conclusion.verdict, right, runs, builds, elapsed, ruling.second_rise is not None)
