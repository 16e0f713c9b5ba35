"""Gather a change's attempts: from the home, or from files and builds, which are not kept."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flaky_tracker.diagnosis import diagnose_file, diagnose_text
from flaky_tracker.importers.buildkite import Selection, import_pipeline
from flaky_tracker.importers.buildkite_api import BuildkiteApi
from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.intake import Intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.index.columns import Codes
from flaky_tracker.records import Attempt, Diagnosis
from flaky_tracker.scope import Origin, reason_left_out
from flaky_tracker.states.likelihoods import Flags
from flaky_tracker.store import Store
from flaky_tracker.triage.base import HASH
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker
from nightowl_base.streams import tell
from nightowl_base.textfile import MIB

_CHANGES = ("pull_requests", "other_branches")
_LOG_SUFFIXES = (".log", ".txt", ".out")
_TESTS_END = re.compile(r"\d+ passed\b.{0,200} in \d.{0,200}")
_UNFINISHED_STATES = ("waiting", "scheduled", "assigned", "accepted", "running", "limited")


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
        if HASH.fullmatch(attempt.commit)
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
    tally = intake.tally
    for number, path in enumerate({path.resolve(): path for path in paths}.values()):
        own = replace(labels, run_id=f"triage-file-{number}")  # a rerun may give an equal file
        fault, failures = None, tally.outcomes["failed"]
        if name is None:
            PathImporter(intake, own).import_paths([path])
        is_log = path.is_file() and path.suffix.lower() in _LOG_SUFFIXES
        if name is not None or (is_log and tally.errors):
            fault = diagnose_file(path)
        elif is_log and tally.outcomes["failed"] == failures:
            fault = _after_the_tests(path)
        if fault:
            failure = ReportedExecution(
                check=name or path.stem, outcome="failed", output=fault.excerpt, known_fault=fault
            )
            intake.save([failure], own, Masker(os.environ))
            tally.errors.clear()
        elif name is not None:
            raise InputError("shows no failure, and a log cannot prove that a job passed", path)
        if tally.errors:
            raise tally.errors[0]


def _after_the_tests(log: Path) -> Diagnosis | None:
    """Find what failed a job whose tests had all passed."""
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - MIB))
        *tests, after = _TESTS_END.split(stream.read().decode(errors="replace"))
    return diagnose_text(after) if tests else None


def read_build(api: BuildkiteApi, number: int, selection: Selection, intake: Intake) -> None:
    build = api.build(number)
    import_pipeline(api, selection, intake, tell, [build])
    unfinished = [
        ReportedExecution(
            check=job.name or job.id, outcome="missing", summary="it has not finished"
        )
        for job in build.jobs
        if job.type == "script" and job.state in _UNFINISHED_STATES
    ]
    intake.save(unfinished, selection.labels, Masker(os.environ))


def _code_of(attempt: Attempt) -> tuple[str, str | None, str | None, str | None]:
    return attempt.commit, attempt.pull_request, attempt.branch, attempt.config_hash


def _pick(flags: list[bool], codes: Codes) -> Flags:
    return np.array(flags, np.bool_)[codes]
