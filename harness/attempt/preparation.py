"""What is settled before a job runs: its data, its engine's build, its commit."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from flaky_tracker.records import UNKNOWN_COMMIT
from harness.baselines.files import Baseline, load_baseline
from harness.checks.base import Inputs
from harness.engine.build import Build
from harness.engine.cached import Progress
from harness.engine.resolve import resolve_build
from harness.matrix.job import Job
from nightowl_base.errors import InfraError, InputError


@dataclass(frozen=True)
class Prepared:
    inputs: Inputs
    build: Build | None
    commit: str
    config_hash: str
    obstacle: InfraError | OSError | None  # what makes the attempt `infra` before it begins
    baseline: Baseline | None


def load_inputs(job: Job) -> Inputs:
    """Raises InputError, with the check's place unless the error has one, or InfraError."""
    try:
        return Inputs() if job.skip else job.check.inputs(job.vendor)
    except InputError as error:
        if error.path is not None or job.place is None:
            raise
        raise InputError(f'check "{job.name}": {error.cause}', *job.place) from None


class Preparer:
    """Finds or installs each engine once, and remembers a failure to do so."""

    def __init__(self, environment: Mapping[str, str], announce: Callable[[str], None]) -> None:
        self._environment = environment
        self._announce = announce
        self._builds: dict[object, Build | InfraError | OSError] = {}
        self._lock = threading.Lock()

    def prepare(self, job: Job, progress: Progress) -> Prepared:
        """Raises InputError. A fault of the surroundings is returned, to be recorded."""
        inputs, build, obstacle = Inputs(), None, None
        baseline = None if job.skip else load_baseline(job.baseline)
        try:
            inputs = load_inputs(job)
            if not job.skip:
                job.check.install(progress)
            build = self._build(job, progress)
        except (InfraError, OSError) as error:
            obstacle = error
        commit = job.commit or (build.commit if build else UNKNOWN_COMMIT)
        if job.commit_names and build and not build.is_of(job.commit_names):
            obstacle = InfraError(f"the engine is a build of {build.commit}, and not of {commit}")
            commit = build.commit
        elif job.commit_names and job.server and not job.engine.has_build:
            inputs = replace(inputs, notes=[*inputs.notes, "the server's commit is not verified"])
        return Prepared(inputs, build, commit, job.config_hash(inputs.dataset), obstacle, baseline)

    def _build(self, job: Job, progress: Progress) -> Build | None:
        needs_python = not job.skip and job.check.needs_engine_python(job.vendor)
        # A user's engine costs nothing to look at, and gives even a command its commit.
        wanted = needs_python or job.server is not None or not job.engine.is_managed
        build = self._resolved(job, progress) if wanted and job.engine.has_build else None
        if needs_python and (build is None or build.python is None):
            cause = f'check "{job.name}" needs the engine\'s Python; name it in `engine: python:`'
            raise InputError(cause, *(job.place or ()))
        return build

    def _resolved(self, job: Job, progress: Progress) -> Build:
        spec, environment = job.engine, {**self._environment, **job.environment, **job.engine.env}
        commit = job.commit if job.commit_names else None
        where = (job.folder, environment.get("PYTHONPATH"))
        key = (spec.python, spec.program, job.vendor, where, commit)
        with self._lock:
            if key not in self._builds:
                try:
                    self._builds[key] = resolve_build(
                        spec, job.vendor, job.folder, environment, progress, self._announce, commit
                    )
                except (InfraError, OSError) as error:
                    self._builds[key] = error
                except InputError as error:
                    if commit is None:
                        raise
                    self._builds[key] = InfraError(f"there is no build of {commit[:12]}: {error}")
        found = self._builds[key]
        if isinstance(found, Exception):
            raise found
        return found
