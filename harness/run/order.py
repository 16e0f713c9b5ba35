"""An order is what a run was asked to do. Every worker process gets a copy."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flaky_tracker.bundle import Plan, new_plan
from flaky_tracker.diagnosis import check_user_rules
from flaky_tracker.home import Home
from flaky_tracker.quarantine import load_quarantine, quarantine_path
from flaky_tracker.records import Purpose, new_attempt_id
from harness.attempt.provenance import ci_job, inherited_environment
from harness.engine.wheels import is_commit
from harness.hardware.lanes import LaneChoice
from harness.matrix import Matrix
from harness.matrix.expand import job_for, lane_of_host, select_checks, with_repeats
from harness.matrix.job import Job
from nightowl_base.errors import InputError


@dataclass(frozen=True)
class RunOptions:
    home: Path | None = None
    lane: str | None = None
    engine: str | None = None
    commit: str | None = None
    branch: str | None = None
    run_id: str | None = None
    purpose: Purpose = "run"
    verify_commit: bool = False


@dataclass(frozen=True)
class Order:
    jobs: dict[str, Job]  # by the id of the attempt that each becomes
    lane: LaneChoice
    home: Home
    plan: Plan  # with nothing due yet: pytest may still deselect jobs
    environment: dict[str, str]
    quarantine: Path
    warnings: Sequence[str] = ()
    matrix: Path | None = None


def order_jobs(
    jobs: Sequence[Job],
    lane: LaneChoice,
    options: RunOptions,
    matrix: Path | None,
    warnings: Sequence[str] = (),
) -> Order:
    """Raises InputError now for the files that would otherwise be read only after the run."""
    check_user_rules()
    load_quarantine(quarantine_path(matrix))
    environment = inherited_environment()
    ci = ci_job(environment)
    commit = options.commit or os.environ.get("NIGHTOWL_COMMIT") or None
    if options.verify_commit:
        if commit is None or not is_commit(commit):
            raise InputError("--verify-commit needs a commit's full hash in --commit")
        jobs = [replace(job, commit_names=(commit,)) for job in jobs]
    return Order(
        jobs={new_attempt_id(): replace(job, commit=commit) for job in jobs},
        lane=lane,
        home=Home.locate(options.home),
        plan=new_plan(
            options.purpose,
            run_id=options.run_id,
            host=lane.host.name,
            branch=options.branch or ci.branch,
            pull_request=ci.pull_request,
        ),
        environment=environment,
        quarantine=quarantine_path(matrix),
        warnings=warnings,
        matrix=matrix if matrix and matrix.is_file() else None,
    )


def order_matrix(
    matrix: Matrix, options: RunOptions, names: Sequence[str] = (), tags: Sequence[str] = ()
) -> Order:
    lane = lane_of_host(matrix, options.lane, options.engine)
    selected = select_checks(matrix, lane.name, names, tags)
    jobs = with_repeats([job_for(matrix, name, lane.name, options.engine) for name in selected])
    return order_jobs(jobs, lane, options, matrix.path, matrix.warnings)
