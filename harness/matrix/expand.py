"""From the matrix to the jobs of one lane."""

import os
from collections.abc import Sequence
from dataclasses import replace

from harness.baselines.files import baseline_path
from harness.checks.base import ServerCheck
from harness.engine.build import find_program
from harness.engine.resolve import with_users_engine
from harness.hardware.host import cpu_host
from harness.hardware.lanes import LaneChoice, choose_lane
from harness.matrix.job import Job
from harness.matrix.schema import Matrix
from nightowl_base.errors import InputError, suggestion


def lane_of_host(
    matrix: Matrix, requested: str | None, users_engine: str | None, *, trust: bool = False
) -> LaneChoice:
    """`--lane`, else `NIGHTOWL_LANE`, else the lane that this host's hardware matches.

    With `trust`, a requested lane is only a label, and the hardware is not asked.
    """
    requested = requested or os.environ.get("NIGHTOWL_LANE") or None
    if trust and requested:
        return LaneChoice(requested, cpu_host())
    named = with_users_engine(matrix.settings.engine, users_engine).python
    python = find_program(named, matrix.folder, os.environ) if named else None
    return choose_lane(matrix.lanes, requested, engine_python=python)


def job_for(matrix: Matrix, name: str, lane: str, users_engine: str | None = None) -> Job:
    """One attempt's worth of a check. It is skipped if the check is not on that lane."""
    if name not in matrix.checks:
        raise InputError(f'has no check "{name}"{suggestion(name, matrix.checks)}', matrix.path)
    check = matrix.checks[name].on_lane(lane)
    elsewhere = f"it runs on {', '.join(check.lanes)}, and this is {lane}"
    architecture = matrix.lanes[lane].architecture if lane in matrix.lanes else None
    unfit = check.skip_reason(matrix.vendor_of(lane), architecture)
    fresh = check.fresh_engine if isinstance(check, ServerCheck) else None
    return Job(
        name=name,
        check=check,
        lane=lane,
        vendor=matrix.vendor_of(lane),
        folder=matrix.folder,
        engine=with_users_engine(matrix.engine_of(check, lane), users_engine),
        fresh_engine=(check.WANTS_FRESH_ENGINE or check.repeats_on(lane) > 1)
        if fresh is None
        else fresh,
        skip=check.skip or (unfit if lane in check.lanes else elsewhere),
        baseline=baseline_path(matrix.path, name, lane),
        place=(str(matrix.path), matrix.lines[name]),
    )


def select_checks(
    matrix: Matrix, lane: str, names: Sequence[str] = (), tags: Sequence[str] = ()
) -> list[str]:
    """The named checks and the lane's checks with one of the tags; with neither, the lane's."""
    known_tags = {tag for check in matrix.checks.values() for tag in check.tags}
    for tag in tags:
        if tag not in known_tags:
            raise InputError(f'has no tag "{tag}"{suggestion(tag, known_tags)}', matrix.path)
    on_lane = {name: check for name, check in matrix.checks.items() if lane in check.lanes}
    if not names and not tags:
        return [name for name, check in on_lane.items() if not check.on_request]
    tagged = [name for name, check in on_lane.items() if set(tags) & set(check.tags)]
    return list(dict.fromkeys([*names, *tagged]))


def with_repeats(jobs: Sequence[Job]) -> list[Job]:
    """Each job as often as its check asks, and jobs that can share a server next to each other."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        repeats = range(1, (1 if job.skip else job.check.repeats_on(job.lane)) + 1)
        group = groups.setdefault(job.shared_server or (job.name,), [])
        group += [replace(job, repeat=repeat) for repeat in repeats]
    return [job for group in groups.values() for job in group]
