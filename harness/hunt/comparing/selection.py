"""Which checks a comparison covers, on this lane and on the others."""

from collections.abc import Sequence

from flaky_tracker.hunts import LaneCheck
from harness.hunt.core.target import TargetOptions, tuned
from harness.matrix import Matrix
from harness.matrix.expand import job_for, select_checks
from harness.matrix.job import Job
from nightowl_base.errors import InfraError


def due_on_every_lane(matrix: Matrix, names: Sequence[str], tags: Sequence[str]) -> list[LaneCheck]:
    """What `nightowl run` would run on each, less what it would skip."""
    return [
        (lane, name)
        for lane in matrix.lanes
        for name in select_checks(matrix, lane, names, tags)
        if not job_for(matrix, name, lane).skip
    ]


def jobs_on(
    matrix: Matrix, lane: str, due: Sequence[LaneCheck], options: TargetOptions
) -> list[Job]:
    names = [name for its_lane, name in due if its_lane == lane]
    if not names:
        others = ", ".join(dict.fromkeys(its_lane for its_lane, _ in due)) or "no lane"
        raise InfraError(f"nothing is due on {lane}; these checks run on {others}")
    return [tuned(job_for(matrix, name, lane, options.engine), options) for name in names]
