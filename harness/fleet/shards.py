"""Split a lane's jobs into shards that take about equally long.

A check is taken to last the median of its last nine passes on that lane. Checks that share a server
stay together. The split is made once, in the plan, so all agents agree on it.
"""

import heapq
from collections.abc import Mapping, Sequence
from statistics import median

from harness.matrix import Matrix
from harness.matrix.expand import job_for, select_checks, with_repeats
from harness.matrix.job import Job


def nightly_jobs(matrix: Matrix, lane: str) -> list[Job]:
    return with_repeats([job_for(matrix, name, lane) for name in select_checks(matrix, lane)])


def shard_counts(matrix: Matrix) -> dict[str, int]:
    """For each lane of the nightly. It rests on the matrix alone, as the generated files do."""
    counts = {
        name: min(lane.ci.shards, len(_inseparable(nightly_jobs(matrix, name))))
        for name, lane in matrix.lanes.items()
        if lane.ci.nightly
    }
    return {lane: count for lane, count in counts.items() if count}


def split(jobs: Sequence[Job], count: int, seconds: Mapping[str, float]) -> list[list[Job]]:
    """Longest first, each to the shard with the least so far; within a shard, the given order.

    The slowest shard then takes at most 4/3 of what the best split allows (Graham, 1969).
    A check without a recorded duration counts as a typical one.
    """
    typical = median(seconds.values()) if seconds else 1.0

    def cost(group: list[int]) -> float:
        return sum(0 if jobs[i].skip else seconds.get(jobs[i].name, typical) for i in group)

    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0.0, 0, number) for number in range(count)]
    for group in sorted(_inseparable(jobs), key=cost, reverse=True):
        load, size, number = heapq.heappop(loads)
        shards[number] += group
        heapq.heappush(loads, (load + cost(group), size + 1, number))
    return [[jobs[position] for position in sorted(shard)] for shard in shards]


def _inseparable(jobs: Sequence[Job]) -> list[list[int]]:
    """Jobs that share a server stay together. Skipped ones join another, to take no agent."""
    groups: dict[object, list[int]] = {}
    for position, job in enumerate(jobs):
        groups.setdefault("skipped" if job.skip else job.shared_server or position, []).append(
            position
        )
    skipped = groups.pop("skipped", [])
    first, *others = groups.values() or [[]]
    return [first + skipped, *others] if jobs else []
