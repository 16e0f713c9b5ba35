"""Hunt a shard's new failures within its CI job. The hunts travel with the shard's results."""

from functools import cache
from typing import Any

from flaky_tracker.home import Home
from flaky_tracker.records import now
from harness.fleet.build_plan import HISTORY, BuildPlan, shard_home
from harness.fleet.commits import engine_repository
from harness.fleet.history import fetch_history
from harness.fleet.lane import job_deadline, lane_environment, shard_order, until
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.asking import Site
from harness.hunt.unattended import NightHunts, Venue
from harness.matrix import Matrix
from harness.run.verdict import Verdict

# Of the job's time that is left. No run begins after that, and one that still goes at the job's
# deadline is ended, since the lane would be missing without its upload.
_BEGINNING_SHARE = 0.75


class ShardHunts:
    """Make it when the job begins, since the job's time-out counts from then."""

    def __init__(self, matrix: Matrix, plan: BuildPlan, lane: str, index: int) -> None:
        self._matrix, self._plan, self._lane, self._index = matrix, plan, lane, index
        self._deadline = job_deadline(matrix, plan, lane, now())

    def run(self, verdict: Verdict, as_json: bool) -> list[dict[str, Any]]:
        matrix, plan, lane = self._matrix, self._plan, self._lane
        keys, ci = matrix.settings.hunt, matrix.settings.ci
        seconds = (self._deadline - now()).total_seconds()
        failed = {  # a retry's id begins with the planned one
            attempt.id: planned
            for planned in plan.shard(lane, self._index)
            for attempt in verdict.attempts
            if attempt.outcome == "failed" and attempt.id.startswith(planned.id)
        }
        if keys is None or not failed or seconds <= 0:
            return []

        def history() -> Home:
            fetch_history(ci.history, home := Home.locate(HISTORY))
            return home

        venue = Venue(
            Site(plan.branch, lane_environment(matrix, plan, lane)),
            cache(lambda: engine_repository(ci, with_files=True)),
            # A wheel, unlike the default, has the commit's kernels.
            Recipe(keys.build, keys.build_from or (None if keys.build else "wheel")),
            cache(history),
            seconds * _BEGINNING_SHARE,
        )
        order = shard_order(matrix, plan, lane, shard_home(lane, self._index), failed)
        hunts = NightHunts(matrix, order, matrix.lanes[lane].ci.jobs, was_asked=False, venue=venue)
        with until(self._deadline):
            return hunts.run(verdict, as_json)
