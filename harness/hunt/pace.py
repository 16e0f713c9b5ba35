"""What a bisection has built, and what a further build would cost it."""

from collections.abc import Callable, Collection
from statistics import fmean

from flaky_tracker.records import Attempt
from harness.hunt.builds.commits import Builds
from harness.hunt.decide.bisect import Belief
from harness.hunt.decide.build_ahead import BuildAhead
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.rounds import PlannedRun
from harness.matrix.job import Job

_SHORTEST_RUN_SECONDS = 0.001  # durations are recorded in milliseconds


class Pace:
    def __init__(
        self, builds: Builds, graph: CommitGraph, build_cost: float | None, workers: int
    ) -> None:
        self._builds = builds
        self._given_cost = build_cost
        self._built = builds.cached(graph.commits)
        self._ahead = BuildAhead(graph, builds, workers)
        self._run_seconds: list[float] = []
        self._start_seconds: list[float] = []
        self._warm_at: str | None = None  # the commit whose engine is running

    def note(self, attempt: Attempt) -> None:
        starting = attempt.timings.get("startup", 0) if self._warm_at else 0
        self._start_seconds += [starting] * bool(starting)
        self._run_seconds.append((attempt.duration_seconds or 0) - starting)

    def choose(
        self,
        plan: Callable[[Collection[str], float], PlannedRun | None],
        believe: Callable[[], Belief],
        has_pending: bool,
    ) -> PlannedRun | None:
        if self._warm_at:  # beside a warm engine, any other commit costs a start, built or not
            return plan([self._warm_at], self._build_cost)
        return self._ahead.choose(plan, believe, self._built, self._build_cost, has_pending)

    def job_at(self, commit: str) -> Job | None:
        if job := self._builds.job_at(commit):
            self._built.add(commit)
            self._warm_at = None if job.fresh_engine else commit
        return job

    @property
    def runs(self) -> int:
        return len(self._run_seconds)

    @property
    def _build_cost(self) -> float:
        """In runs: as it was given, or else as measured."""
        if self._given_cost is not None:
            return self._given_cost
        if not self._run_seconds or not self._builds.seconds:
            return 0.0
        seconds = fmean(self._builds.seconds) + fmean(self._start_seconds or [0])
        return seconds / max(fmean(self._run_seconds), _SHORTEST_RUN_SECONDS)
