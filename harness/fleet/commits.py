"""Which commit of the engine a build is about."""

import re
import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from flaky_tracker.records import now
from harness.engine import sources
from harness.fleet.build_plan import WORK
from harness.hunt.core.repository import Repository
from harness.matrix import Matrix
from harness.matrix.ci_keys import CiKeys
from nightowl_base.errors import InfraError, InputError
from nightowl_base.git import GitError, git

_COMMITS_TO_TRY = 64  # about a day of vLLM's
_REVISION = re.compile(r"\w[\w./+~^-]{0,199}", re.ASCII)
# Never ask for a password, and give up on a transfer that has stalled for a minute.
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
    "LC_ALL": "C",
}


@dataclass(frozen=True)
class Resolved:
    commit: str
    tags: list[str]
    branch: str | None  # None: the CI job's


def remote_git(folder: Path, *arguments: str, **variables: str) -> str:
    """For what fails through the network or the credentials, and not through the call."""
    try:
        return git(folder, *arguments, settings=_UNATTENDED | variables).strip()
    except GitError as error:
        raise InfraError(f"git failed: {error.cause}", "download") from None


def engine_repository(ci: CiKeys, *, with_files: bool = False) -> Repository:
    """A fresh clone of `repo`; without that key, the checkout is the engine's."""
    if ci.repo is None:
        return Repository.at(Path.cwd())
    folder = WORK / "engine.git"
    shutil.rmtree(folder, ignore_errors=True)
    only_commits = [] if with_files else ["--filter=tree:0"]
    remote_git(Path.cwd(), "clone", "--quiet", "--bare", *only_commits, "--", ci.repo, str(folder))
    return Repository.at(folder)


def find_commit(repository: Repository, revision: str) -> str:
    """A hash, branch or tag, or a ref that clones leave out, such as `pull/123/head`."""
    if not _REVISION.fullmatch(revision):
        raise InputError(f'"{revision[:80]}" is not a commit\'s hash, a branch or a tag')
    if commit := repository.find(revision):
        return commit
    try:
        remote_git(repository.top, "fetch", "--quiet", "origin", revision)
    except InfraError as error:
        raise InputError(f'the engine has no commit "{revision}" ({error})') from None
    return repository.resolve("FETCH_HEAD", "the fetched")


def resolve(matrix: Matrix, repository: Repository, revision: str | None) -> Resolved:
    """That revision, else the branch's newest commit that has been built."""
    ci = matrix.settings.ci
    tip = repository.resolve("HEAD" if ci.repo is None else ci.branch, "ci.branch")
    commit = (
        find_commit(repository, revision) if revision else _newest_built(matrix, repository, tip)
    )
    tags = git(repository.top, "tag", "--points-at", commit).split()
    if not repository.is_ancestor(commit, tip):
        # Any other name than the tracked branch's keeps it out of states.
        return Resolved(commit, tags, f"unmerged/{commit[:12]}")
    return Resolved(commit, tags, ci.branch if ci.repo else None)


def _newest_built(matrix: Matrix, repository: Repository, tip: str) -> str:
    """Only the default CUDA wheel exists for every commit, so it looks for the lanes' own."""
    minutes = matrix.settings.ci.min_commit_age_minutes
    latest = now() - timedelta(minutes=minutes)
    walk = ["rev-list", f"-{_COMMITS_TO_TRY}", "--first-parent"]
    walk += [f"--min-age={int(latest.timestamp())}"] if minutes else []
    commits = git(repository.top, *walk, tip, "--").split()
    if not commits:
        raise InputError(
            f"no commit is older than min_commit_age_minutes, {minutes:g}", matrix.path
        )
    vendors = {lane.vendor for lane in matrix.lanes.values() if lane.ci.wheel and lane.ci.nightly}
    for commit in commits:
        try:
            for vendor in sorted(vendors):
                sources.makers_index(vendor, commit)
        except sources.NoWheelError:
            continue
        except InfraError:
            break
        return commit
    return commits[0]  # the other lanes can still run, and these record why they cannot
