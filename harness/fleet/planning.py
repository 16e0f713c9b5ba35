"""The first step: one commit, one deadline and one split, for every lane."""

import shutil
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from statistics import median

from msgspec.structs import replace

from flaky_tracker.bundle import Bundle, Due, new_plan
from flaky_tracker.home import Home
from flaky_tracker.records import new_attempt_id, now
from flaky_tracker.store import Store, open_store
from harness.attempt.provenance import ci_job, inherited_environment
from harness.engine.vllm_source import is_vllm_source
from harness.fleet.build_plan import (
    EARLIER,
    HISTORY,
    PLAN,
    RESULTS,
    BuildPlan,
    HuntRequest,
    Planned,
    save_plan,
)
from harness.fleet.commits import Resolved, engine_repository, engine_source, find_commit, resolve
from harness.fleet.history import fetch_history
from harness.fleet.hunt_inputs import read_inputs
from harness.fleet.published import lookups_for, unpublished
from harness.fleet.shards import nightly_jobs, shard_counts, split
from harness.matrix import Matrix
from harness.matrix.source_check import check_source, vllm_jobs
from nightowl_base.errors import InfraError, InputError

# Enough for one slow night not to move the median, and few enough to follow a lasting change.
_DURATIONS = 9


def plan_night(
    matrix: Matrix, revision: str | None, run_id: str, warn: Callable[[str], None]
) -> BuildPlan:
    """It also writes a bundle in which all is due, so that a silent lane is `missing`."""
    ci, history = matrix.settings.ci, Home.locate(HISTORY)
    resolved = resolve(matrix, engine_repository(ci), revision)
    counts = shard_counts(matrix)
    if max(counts.values(), default=1) > 1:
        try:
            fetch_history(ci.history, history)
        except InfraError as error:
            warn(f"the history cannot be fetched, so every check counts as equally long: {error}")
    shards = {}
    with open_store(history) as store:
        for lane, count in counts.items():
            jobs = nightly_jobs(matrix, lane)
            seconds = _durations(store, lane, {job.name for job in jobs})
            shards[lane] = [
                [Planned(new_attempt_id(), job.name, job.repeat) for job in shard]
                for shard in split(jobs, count, seconds)
            ]
    plan = _begin(matrix, run_id, resolved, shards, warnings=_mismatches(matrix, resolved.commit))
    due = [
        Due(id=planned.id, check=planned.check, lane=lane, commit=plan.commit)
        for lane, of_lane in shards.items()
        for shard in of_lane
        for planned in shard
    ]
    job = ci_job(inherited_environment())
    branch, pull_request = plan.branch or job.branch, job.pull_request
    night = new_plan("nightly", due, run_id=run_id, branch=branch, pull_request=pull_request)
    Bundle.create(Home.locate(PLAN).bundles_folder, night)
    return plan


def plan_hunt(matrix: Matrix, environment: Mapping[str, str], run_id: str) -> BuildPlan:
    """Whatever was typed is checked here. Lanes get only the matrix's names, hashes and numbers."""
    ci, inputs = matrix.settings.ci, read_inputs(matrix, environment)
    repository = engine_repository(ci)
    request = HuntRequest(
        kind=inputs.kind,
        check=inputs.check,
        before=find_commit(repository, inputs.before) if inputs.before else None,
        runs=inputs.runs,
    )
    resolved = resolve(matrix, repository, inputs.commit)
    if request.kind == "bisect" and request.before:
        repository.candidates(request.before, resolved.commit)  # refuses a range that is none
    return _begin(matrix, run_id, resolved, {lane: [[]] for lane in inputs.lanes}, request)


def _begin(
    matrix: Matrix,
    run_id: str,
    resolved: Resolved,
    shards: dict[str, list[list[Planned]]],
    hunt: HuntRequest | None = None,
    warnings: Collection[str] = (),
) -> BuildPlan:
    for left_over in (PLAN, RESULTS, EARLIER):  # an agent may keep its folder between builds
        shutil.rmtree(left_over, ignore_errors=True)
    plan = BuildPlan(
        run_id=run_id,
        commit=resolved.commit,
        tags=resolved.tags,
        branch=resolved.branch,
        deadline=now() + timedelta(minutes=matrix.settings.ci.deadline_minutes),
        shards=shards,
        hunt=hunt,
        warnings=list(warnings),
    )
    lookups = lookups_for(matrix, list(shards), is_merged=plan.is_merged)
    plan = replace(plan, unpublished=unpublished(plan.commit, lookups))
    save_plan(plan)
    return plan


def _mismatches(matrix: Matrix, commit: str) -> list[str]:
    """What `doctor --source` finds. They are warnings: the night runs, and shows what they cost."""
    if not vllm_jobs(matrix):
        return []
    try:
        folder = engine_source(matrix.settings.ci, commit)
        found = check_source(matrix, folder).mismatches if is_vllm_source(folder) else []
    except (InfraError, InputError, OSError) as error:
        return [f"The matrix could not be checked against the commit's source: {error}"]
    return [f"At this commit, {mismatch}" for mismatch in found]


def _durations(store: Store, lane: str, checks: Collection[str]) -> dict[str, float]:
    """Of passes only: a crash ends early, and a hang late."""
    seconds = {}
    for check in checks:
        passes = store.attempts(
            check=check, lane=lane, outcomes=["passed"], newest_first=True, limit=_DURATIONS
        )
        if taken := [attempt.duration_seconds for attempt in passes if attempt.duration_seconds]:
            seconds[check] = median(taken)
    return seconds
