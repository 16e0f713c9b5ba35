"""Which lanes a call sends to Slurm. The submitting host's own hardware does not matter."""

import os
from collections.abc import Mapping, Sequence

from harness.fleet.slurm import tools
from harness.fleet.slurm.resources import Resources, find_resources
from harness.matrix import Matrix
from harness.matrix.job import Job
from harness.matrix.slurm_keys import SlurmKeys
from nightowl_base.errors import InputError, suggestion


def named_lanes(matrix: Matrix, requested: str | None) -> list[str]:
    """Those of `--lane`, which may list several with commas; else of `NIGHTOWL_LANE`."""
    requested = requested or os.environ.get("NIGHTOWL_LANE")
    if not requested:
        return []
    names = [requested] if requested in matrix.lanes else requested.split(",")
    names = list(dict.fromkeys(name.strip() for name in names))
    for name in names:
        if name not in matrix.lanes:
            raise InputError(f'the matrix has no lane "{name}"{suggestion(name, matrix.lanes)}')
    return names


def cluster_lanes(matrix: Matrix) -> list[str]:
    """The lanes that have `slurm:` keys; if none has, all."""
    return [name for name, lane in matrix.lanes.items() if lane.slurm] or list(matrix.lanes)


def resources_for(matrix: Matrix, jobs: Mapping[str, Sequence[Job]]) -> dict[str, Resources]:
    """By lane. Raises InputError before anything is submitted."""
    tools.require_programs()
    cluster, found = tools.node_groups(), {}
    for name, on_lane in jobs.items():
        keys = matrix.lanes[name].slurm if name in matrix.lanes else None
        try:
            found[name] = find_resources(name, keys or SlurmKeys(), on_lane, cluster)
        except InputError as error:
            raise InputError(error.cause, matrix.path if matrix.checks else None) from None
    return found
