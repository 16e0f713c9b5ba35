"""Get a job for a commit. Each commit is built at most once.

with open_builds(session, repo, recipe, ends) as builds:
    job = builds.job_at(commit)  # None if it cannot be built; `builds.unjudgeable` says why
"""

import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.checks.command import CommandCheck
from harness.engine.cached import StepFailedError, Workshop
from harness.engine.sources import NoWheelError
from harness.hunt.builds.cache import BuildCache, Receipt
from harness.hunt.builds.methods import CANNOT_START, Checkout, Method
from harness.hunt.builds.placement import Placement, UnjudgeableError, UnstartableError
from harness.hunt.builds.recipe import Recipe, choose_method, outside_scripts
from harness.hunt.builds.tree_paths import TreePaths
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Session
from harness.hunt.core.startable import script_position
from harness.hunt.decide.build_ahead import MOST_AT_ONCE
from harness.matrix.job import Job, digest
from nightowl_base.errors import InfraError, InputError

# So many builds in a row that fail for an outside reason stop the hunt, which can be resumed. One
# commit's image is often missing, so once a build has worked it takes more.
_MOST_MISHAPS = 3
_MOST_MISHAPS_AFTER_A_BUILD = 10


class Builds:
    def __init__(
        self, session: Session, placement: Placement, method: Method, retry_failed: bool
    ) -> None:
        self.unjudgeable: dict[str, str] = {}  # why, by commit
        self.mishaps: dict[str, InfraError] = {}  # those of them where the commit is not at fault
        self.seconds: list[float] = []  # that each build took, whenever it was made
        self._session = session
        self._placement = placement
        self._method = method
        self._retry_failed = retry_failed
        self._cache = BuildCache()
        self._recipe = digest([method.identity(), str(placement.repo.git_folder)])
        self._folders: dict[str, Path] = {}
        self._jobs: dict[tuple[str, str], Job] = {}
        self._unstartable: set[str] = set()
        self._mishaps_in_a_row = 0
        self._background = ThreadPoolExecutor(MOST_AT_ONCE)
        self._started: dict[str, Future[tuple[Path, Receipt]]] = {}
        self._is_closing = False
        self._uncounted: list[str] = []
        self._failed_before: set[str] = set()

    def job_at(self, commit: str, job: Job | None = None) -> Job | None:
        """The target's job, or another check's, as it runs at that commit."""
        job = job or self._session.target.job
        if (commit, job.name) not in self._jobs and commit not in self.unjudgeable:
            try:
                folder = self._folders.get(commit) or self._build(commit)
                moved = self._placement.move(job, commit, folder, self._method.engine(folder))
                self._jobs[commit, job.name] = moved
            except UnjudgeableError as error:
                self.unjudgeable[commit] = str(error)
                if isinstance(error, UnstartableError):
                    self._unstartable.add(commit)
                self._session.display.tell(f"{commit[:12]} is skipped: {error}")
        self._count_builds()
        return self._jobs.get((commit, job.name))

    def start(self, commits: Sequence[str]) -> None:
        """Build these in the background. `job_at` then waits for its commit's."""
        for commit in commits:
            if commit not in {*self._folders, *self._started, *self.unjudgeable}:
                self._review_failure(commit)
                self._started[commit] = self._background.submit(self._obtain, commit)

    def is_building(self) -> bool:
        return not all(build.done() for build in self._started.values())

    def wait(self) -> None:
        futures.wait(self._started.values())

    def cached(self, commits: Sequence[str]) -> set[str]:
        """Those that need no build."""
        receipts = {commit: self._cache.receipt(self._name(commit)) for commit in commits}
        return {commit for commit, found in receipts.items() if found and not found.failure}

    def require_startable(self) -> None:
        """Raise InputError if the command starts at neither end. The later end is built first."""
        ends = self._placement.ends
        if self._session.options.workers > 1:
            self.start(ends)
        for commit in reversed(ends):
            if self.job_at(commit) or commit not in self._unstartable:
                return
        raise InputError(f"the command cannot start at either commit: {self.unjudgeable[ends[-1]]}")

    def close(self) -> None:
        self._is_closing = True
        self._background.shutdown(cancel_futures=True)
        self._cache.close()
        if isinstance(self._method, Checkout):
            for commit in {*self._folders, *self._started}:
                self._cache.remove(self._name(commit))

    def _name(self, commit: str) -> str:
        return f"{commit[:16]}-{self._recipe}"

    def _review_failure(self, commit: str) -> None:
        """Forget an earlier hunt's failure to build the commit, if it is to be retried."""
        earlier = self._cache.receipt(self._name(commit))
        if earlier and earlier.failure and self._retry_failed:
            self._cache.remove(self._name(commit))
        elif earlier and earlier.failure:
            self._failed_before.add(commit)

    def _count_builds(self) -> None:
        """Count them here, since only the hunt's own thread may change its record."""
        while self._uncounted:
            self._uncounted.pop()
            self._session.count_build()

    def _obtain(self, commit: str) -> tuple[Path, Receipt]:
        with self._session.activity(commit[:12]) as show:

            def progress(doing: str) -> None:
                if self._is_closing:
                    raise KeyboardInterrupt
                show(doing)

            return self._cache.obtain(self._name(commit), partial(self._make, commit), progress)

    def _build(self, commit: str) -> Path:
        started = self._started.get(commit)
        if not started:
            self._review_failure(commit)
        try:
            folder, receipt = started.result() if started else self._obtain(commit)
        except InfraError as error:
            raise self._mishap(commit, error) from None
        self._mishaps_in_a_row = 0
        if receipt.failure:
            remembered = "; --fresh builds it again" if commit in self._failed_before else ""
            raise UnjudgeableError(receipt.failure + remembered)
        self.seconds.append(receipt.seconds)
        self._folders[commit] = folder
        return folder

    def _make(self, commit: str, workshop: Workshop) -> Receipt:
        started = time.monotonic()
        self._uncounted.append(commit)
        receipt = self._method.make(self._placement.repo, commit, workshop)
        return replace(receipt, seconds=time.monotonic() - started)

    def _mishap(self, commit: str, error: InfraError) -> Exception:
        if isinstance(error, StepFailedError) and error.status in CANNOT_START:
            return UnstartableError(str(error))
        if isinstance(error, NoWheelError):
            return UnjudgeableError(str(error))
        self.mishaps[commit] = error
        self._mishaps_in_a_row += 1
        most = _MOST_MISHAPS_AFTER_A_BUILD if self._folders else _MOST_MISHAPS
        if error.kind == "disk_full" or self._mishaps_in_a_row >= most:
            return error
        return UnjudgeableError(str(error))


def question_over(
    repo: Repository, ends: Sequence[str], recipe: Recipe, job: Job
) -> dict[str, object]:
    """What `open_session` must know of a hunt over commits, to resume only the very same one."""
    command = job.check.command if isinstance(job.check, CommandCheck) else []
    scripts = []
    if command and (position := script_position(command)) is not None:
        script = job.folder / command[position]
        place = repo.place_of(script.parent)
        if place is None or not any(repo.tracks(end, place / script.name) for end in ends):
            scripts.append(str(script))
    return {
        "repo": str(repo.git_folder),
        "ends": list(ends),
        "recipe": recipe.identity(),
        "scripts": outside_scripts(scripts),
    }


@contextmanager
def open_builds(
    session: Session,
    repo: Repository,
    recipe: Recipe,
    ends: Sequence[str],
    *,
    is_range: bool = False,
    jobs: Sequence[Job] = (),
) -> Iterator[Builds]:
    """`ends` are the earlier and the later commit; `jobs` are the checks, or the target."""
    jobs = jobs or [session.target.job]
    for job in jobs:
        if job.skip:
            raise InfraError(f'"{job.name}" is skipped here: {job.skip}')
    paths = TreePaths(repo, ends, session.environment.get("HOME", ""))
    if named := paths.first_in(recipe.command or "", only_folders=True):
        raise InputError(
            f"--build names {named}, which is in the working tree and the same at every commit; "
            "it runs in each commit's checkout, so use a relative path"
        )
    method = choose_method(recipe, session, repo, jobs, ends, is_range)
    placement = Placement(repo, ends, session.environment)
    builds = Builds(session, placement, method, recipe.retry_failed)
    try:
        yield builds
    finally:
        builds.close()
