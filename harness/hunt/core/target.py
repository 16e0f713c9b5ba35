"""The target of a hunt: a check of the matrix, a trace, or a bare command."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from flaky_tracker.importers.names import shortened
from harness.checks.command import CommandCheck
from harness.engine.resolve import with_users_engine
from harness.hardware.lanes import LaneChoice
from harness.hunt.core.repository import Repository, head_of
from harness.hunt.core.startable import obstacle_to
from harness.hunt.core.traces import is_trace_path, job_of_trace
from harness.matrix import Matrix, load_matrix, load_matrix_if_any, matrix_path
from harness.matrix.expand import job_for, lane_of_host
from harness.matrix.job import Job
from harness.matrix.load import DEFAULT_PATH, empty_matrix
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker
from nightowl_base.wording import printable, short


@dataclass(frozen=True)
class TargetOptions:
    check: str | None = None
    command: Sequence[str] = ()
    name: str | None = None
    matrix: Path | None = None
    lane: str | None = None
    engine: str | None = None
    commit: str | None = None
    timeout_seconds: float | None = None
    warm: bool = False
    is_elsewhere: bool = False  # it runs on other hosts, so this one's hardware does not matter


@dataclass(frozen=True)
class Target:
    job: Job
    lane: LaneChoice
    branch: str | None = None
    notes: Sequence[str] = field(default_factory=tuple)


def find_target(options: TargetOptions, *, in_checkout: bool = False) -> Target:
    """`in_checkout` is for hunts over commits, which the working tree's state does not concern."""
    if bool(options.check) == bool(options.command):
        both = ", not both" if options.check else ""
        raise InputError(f"name a check of the matrix, or give a command after `--`{both}")
    target = _bare_target(options) if options.command else _matrix_target(options)
    if options.command and not in_checkout:
        target = at_head(target.job, target.lane)
    return replace(target, job=tuned(target.job, options))


def tuned(job: Job, options: TargetOptions) -> Job:
    """The job under the options that every hunt has. Those that depart from the check say so."""
    check, is_warm = job.check, options.warm and job.server is not None
    if options.warm and not is_warm and not job.skip:
        raise InputError(f'--warm keeps an engine between attempts, and "{job.name}" starts none')
    # A command has no configured time-out to depart from.
    departs = is_warm or bool(options.timeout_seconds and not options.command)
    timeout = options.timeout_seconds or check.timeout_seconds
    return replace(
        job,
        check=check.model_copy(update={"repeat": 1, "timeout_seconds": timeout}),
        fresh_engine=not is_warm,
        commit=options.commit or job.commit or os.environ.get("NIGHTOWL_COMMIT") or None,
        modified=job.modified or departs,
    )


def labelled(target: Target, *, is_asked: bool) -> Target:
    """Say that a given commit is only a label. One that is not what runs keeps out of states."""
    job = target.job
    is_given = job.commit and (is_asked or job.commit == os.environ.get("NIGHTOWL_COMMIT"))
    if not job.commit or not is_given or job.commit_names:
        return target
    head = head_of(job.folder) if isinstance(job.check, CommandCheck) else None
    meant = Repository.at(job.folder).find(job.commit) if head else None
    if head and meant == head.commit:
        return target
    if head and meant:
        note = (
            f"These runs are of the working tree, which is at {short(head.commit)}, and not of "
            f"{short(job.commit)}: repro checks nothing out. They do not count toward its state."
        )
        return replace(target, job=replace(job, modified=True), notes=[*target.notes, note])
    note = (
        f"{short(job.commit)} is only a label here: repro checks nothing out, and installs nothing."
    )
    return replace(target, notes=[*target.notes, note]) if is_asked else target


def require_startable(job: Job) -> None:
    if isinstance(job.check, CommandCheck) and not job.skip:
        search_path = {**os.environ, **job.environment, **job.check.env}.get("PATH")
        if cause := obstacle_to(job.check.command, job.folder, search_path):
            raise InputError(f"the command cannot start in {job.folder}: {cause}")


def matrix_if_usable(given: Path | None) -> Matrix:
    """A command needs no matrix, and another project's `ci/matrix.yaml` need not be one."""
    try:
        return load_matrix_if_any(given)
    except InputError:
        if given or matrix_path(None) != DEFAULT_PATH:
            raise
        return empty_matrix()


def lane_for(matrix: Matrix, options: TargetOptions) -> LaneChoice:
    """Without a matrix a lane is only a label, and no device is probed or leased."""
    if matrix.checks:
        return lane_of_host(matrix, options.lane, options.engine, trust=options.is_elsewhere)
    label = options.lane or os.environ.get("NIGHTOWL_LANE") or "cpu"
    return lane_of_host(matrix, label, options.engine, trust=True)


def at_head(job: Job, lane: LaneChoice) -> Target:
    """A bare command's commit is its folder's HEAD."""
    head = head_of(job.folder)
    if head is None:
        return Target(job, lane)
    dirty = "The working tree has changes, so these attempts do not count toward the check's state."
    job = replace(job, commit=head.commit, modified=job.modified or head.is_dirty)
    return Target(job, lane, head.branch, [dirty] * head.is_dirty)


def trace_target(
    path: Path, options: TargetOptions, url: str | None = None, server_args: Sequence[str] = ()
) -> Target:
    matrix = matrix_if_usable(options.matrix)
    # With a URL the hardware is the server's, so the lane is a label and is not probed.
    lane = lane_for(matrix, replace(options, is_elsewhere=options.is_elsewhere or url is not None))
    job = job_of_trace(path, matrix, lane.name, options.engine, url, server_args)
    return Target(
        job if options.name is None else replace(job, name=_given_name(options.name)), lane
    )


def _matrix_target(options: TargetOptions) -> Target:
    assert options.check
    if (
        is_trace_path(options.check)
        and options.check not in matrix_if_usable(options.matrix).checks
    ):
        return trace_target(Path(options.check), options)
    if options.matrix is None and not matrix_path(None).exists():
        cause = f'there is no matrix, so there is no check "{options.check}"'
        raise InputError(f"{cause}; a command goes after `--`", matrix_path(None))
    if options.name:
        raise InputError("--name goes with a command; a check is recorded under its own name")
    matrix = load_matrix(options.matrix)
    lane = lane_for(matrix, options)
    job = job_for(matrix, options.check, lane.name, options.engine)
    return Target(job, lane, notes=[lane.note] if lane.note else [])


def _bare_target(options: TargetOptions) -> Target:
    matrix = matrix_if_usable(options.matrix)
    lane = lane_for(matrix, options)
    try:
        for word in options.command:
            word.encode()
    except UnicodeEncodeError:
        raise InputError("the command is not valid UTF-8; put it in a script") from None
    name = _name_of(options.command) if options.name is None else _given_name(options.name)
    check = CommandCheck(kind="command", command=list(options.command), lanes=[lane.name])
    job = Job(
        name=name,
        check=check,
        lane=lane.name,
        vendor=matrix.vendor_of(lane.name),
        folder=Path.cwd(),
        engine=with_users_engine(matrix.engine_of(check, lane.name), options.engine),
    )
    return Target(job, lane)


def _given_name(name: str) -> str:
    """Laxer than the matrix, so that a command can continue an imported test's history."""
    if not name.strip() or not name.isprintable() or name.startswith("-"):
        raise InputError("--name takes printable characters, of which the first is not a dash")
    return shortened(name)


def _name_of(command: Sequence[str]) -> str:
    line = shlex.join(Masker(os.environ, command).command(command))
    return shortened(printable(" ".join(line.split())))
