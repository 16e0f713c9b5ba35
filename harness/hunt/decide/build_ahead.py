"""With several workers, build several commits at once, and go on running those that are built."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeVar

import numpy as np

from harness.hunt.decide.bisect import WORTH_A_WAIT, Belief
from harness.hunt.decide.graph import CommitGraph

# A build is gigabytes, so no more than this many are made at once, however many workers there are.
MOST_AT_ONCE = 8
# Runs of built commits tell less and less, so each worker makes only so many during a build.
_RUNS_MEANWHILE = 4
_NEVER = 1e9  # as a build's cost


class Builder(Protocol):
    def start(self, commits: Sequence[str]) -> None: ...

    def is_building(self) -> bool: ...

    def wait(self) -> None: ...


class _Planned(Protocol):
    @property
    def commit(self) -> str: ...


_Run = TypeVar("_Run", bound=_Planned)


class BuildAhead:
    def __init__(self, graph: CommitGraph, builder: Builder, workers: int) -> None:
        self._graph = graph
        self._builder = builder
        self._workers = workers
        self._started: set[str] = set()
        self._spare_runs = 0

    def choose(
        self,
        plan: Callable[[Collection[str], float], _Run | None],
        believe: Callable[[], Belief],
        built: Collection[str],
        build_cost: float,
        has_pending: bool,
    ) -> _Run | None:
        """Give the next run. `plan` chooses one from what is built and what a build costs."""
        if self._workers == 1 or build_cost <= WORTH_A_WAIT:
            return plan(built, build_cost)
        while True:
            if not self._builder.is_building():
                ready = {*built, *self._started}
                # The planner charges a build every worker's time, but they do not wait for it.
                run = plan(ready, build_cost / self._workers)
                if run is None or run.commit in ready:
                    return run
                built = ready
                self._start([run.commit, *self._splitting(believe(), {*ready, run.commit})])
            run = plan(built, _NEVER) if self._spare_runs else None
            if run and run.commit in built:
                self._spare_runs -= 1
                return run
            if has_pending:
                return None
            self._builder.wait()

    def _start(self, commits: list[str]) -> None:
        self._builder.start(commits)
        self._started.update(commits)
        self._spare_runs = _RUNS_MEANWHILE * self._workers

    def _splitting(self, belief: Belief, ready: Collection[str]) -> list[str]:
        """List the commits that cut the suspects into equally likely parts, and their parents."""
        chances = dict(belief.suspects())
        running = np.cumsum([chances.get(commit, 0) for commit in self._graph.commits])
        count = min(self._workers, MOST_AT_ONCE)
        cuts = running.searchsorted(running[-1] * np.arange(1, count) / count).tolist()
        # A commit that holds two cuts is told from its parent only by a run of that parent.
        cuts += [cut - 1 for cut in cuts if cuts.count(cut) > 1]
        commits = dict.fromkeys(self._graph.commits[cut] for cut in cuts)
        return [commit for commit in commits if commit not in ready][: count - 1]
