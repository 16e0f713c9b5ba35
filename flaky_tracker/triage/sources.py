"""Gather a change's attempts: from the home, or from files and builds, which are not kept."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flaky_tracker.importers.buildkite import Selection, import_pipeline
from flaky_tracker.importers.buildkite_api import BuildkiteApi
from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.intake import Intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.index.columns import Codes
from flaky_tracker.records import Attempt
from flaky_tracker.scope import Origin, reason_left_out
from flaky_tracker.states.likelihoods import Flags
from flaky_tracker.store import Store
from flaky_tracker.triage.job_logs import failure_of_job, job_logs, trouble_outside_tests
from nightowl_base.errors import InputError
from nightowl_base.git import COMMIT_HASH
from nightowl_base.secrets import Masker
from nightowl_base.streams import tell

_CHANGES = ("pull_requests", "other_branches")
# Jobs that were due and have no result. A blocked or skipped one was not due.
_WITHOUT_RESULT = {
    **dict.fromkeys(("pending", "waiting", "limiting", "limited"), "it has not begun"),
    **dict.fromkeys(("scheduled", "reserved", "assigned", "accepted"), "it has not begun"),
    **dict.fromkeys(("running", "timing_out"), "it has not finished"),
    **dict.fromkeys(("canceling", "canceled"), "it was cancelled"),
    "waiting_failed": "a job that it waited for failed",
}


def recorded_run(store: Store, run_id: str | None, branches: tuple[str, ...]) -> list[Attempt]:
    """Give a run's attempts, or the newest change's, with the reruns at the same commit."""
    columns = store.columns()
    words = columns.words
    is_change = [reason_left_out(origin, branches) in _CHANGES for origin in words.origin]
    if run_id is None:
        own = columns.take(_pick(is_change, columns.origin))
        if not len(own.key):
            raise InputError(
                "has no run of a pull request; name files or --run-id", store.home.folder
            )
        run = own.run[own.started_at.argmax()]
        wanted = (columns.run == run) & _pick(is_change, columns.origin)
    elif run_id in words.run:
        wanted = columns.run == words.run.index(run_id)
    else:
        wanted = columns.run < 0
    attempts = list(store.records(columns.key[wanted].tolist()))
    if not attempts:
        raise InputError(f'no attempt has the run id "{run_id}"', store.home.folder)
    # Only a hash says that the code is the same; a version or a branch outlives a push.
    same = {
        _code_of(attempt)
        for attempt in attempts
        if COMMIT_HASH.fullmatch(attempt.commit)
        and reason_left_out(Origin.of(attempt), branches) in _CHANGES
    }
    commits = {commit for commit, *_ in same}
    beside = ~wanted & _pick([name in commits for name in words.commit], columns.commit)
    beside &= _pick(is_change, columns.origin)
    return attempts + [
        a for a in store.records(columns.key[beside].tolist()) if _code_of(a) in same
    ]


def read_files(paths: Sequence[Path], labels: Labels, name: str | None, intake: Intake) -> None:
    """Read results. One bad file refuses them all, since it may hold the failure that matters."""
    tally, masker = intake.tally, Masker(os.environ)
    for number, path in enumerate({path.resolve(): path for path in paths}.values()):
        own = replace(labels, run_id=f"triage-file-{number}")  # a rerun may give an equal file
        if name is not None:
            if not (failure := failure_of_job(path, name)):
                raise InputError("shows no failure, and a log cannot prove that a job passed", path)
            intake.save([failure], own, masker)
            continue
        PathImporter(intake, own).import_paths([path])
        for log in job_logs(path):
            if trouble := trouble_outside_tests(log):
                intake.save([trouble], own, masker)
                # A log that names no test is no bad file, once it shows why.
                tally.errors[:] = [
                    e for e in tally.errors if str(e.path) not in (str(log), str(path))
                ]
        if tally.errors:
            raise tally.errors[0]


def read_build(api: BuildkiteApi, number: int, selection: Selection, intake: Intake) -> None:
    build = api.build(number)
    import_pipeline(api, selection, intake, tell, [build])
    unfinished = [
        ReportedExecution(check=job.name or job.id, outcome="missing", summary=why)
        for job in build.jobs
        if job.type == "script"
        and not job.retried
        and (why := _WITHOUT_RESULT.get(job.state or ""))
    ]
    intake.save(unfinished, selection.labels, Masker(os.environ))


def _code_of(attempt: Attempt) -> tuple[str, str | None, str | None, str | None]:
    return attempt.commit, attempt.pull_request, attempt.branch, attempt.config_hash


def _pick(flags: list[bool], codes: Codes) -> Flags:
    return np.array(flags, np.bool_)[codes]
