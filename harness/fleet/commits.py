"""Which commit of the engine a build is about."""

import os
import re
import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from flaky_tracker.records import now
from harness.fleet.build_plan import UNMERGED, WORK
from harness.fleet.published import lookups_for, newest_published
from harness.fleet.shards import shard_counts
from harness.hunt.core.repository import Repository
from harness.matrix import Matrix
from harness.matrix.ci_keys import CiKeys
from nightowl_base.errors import InfraError, InputError
from nightowl_base.git import GitError, git

_COMMITS_TO_TRY = 256  # about four days of vLLM's, which builds CPU wheels once a day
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


def engine_source(ci: CiKeys, commit: str) -> Path:
    """The engine's files at that commit, without its history."""
    folder, origin = (WORK / "source" / commit).absolute(), ci.repo or "."
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        remote_git(Path.cwd(), "init", "--quiet", str(partial))
        origin = str(Path(origin).absolute()) if Path(origin).exists() else origin
        remote_git(partial, "fetch", "--quiet", "--depth=1", "--", origin, commit)
        remote_git(partial, "checkout", "--quiet", "FETCH_HEAD")
        partial.rename(folder)
    return folder


def trust_checkout() -> None:
    """Let git read a checkout that another user made, as the agent does for a container's root.

    Some versions of git take this setting only from a file.
    """
    top = Path.cwd()
    if top.stat().st_uid == os.geteuid():
        return
    settings = (WORK / "gitconfig").absolute()
    settings.parent.mkdir(exist_ok=True)
    settings.write_text("")
    earlier = os.environ.get("GIT_CONFIG_GLOBAL", "~/.gitconfig")
    for pair in (("include.path", earlier), *(("safe.directory", d) for d in (top, top / ".git"))):
        remote_git(Path("/"), "config", "--file", str(settings), "--add", *map(str, pair))
    os.environ["GIT_CONFIG_GLOBAL"] = str(settings)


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
        return Resolved(commit, tags, f"{UNMERGED}{commit[:12]}")
    return Resolved(commit, tags, ci.branch if ci.repo else None)


def _newest_built(matrix: Matrix, repository: Repository, tip: str) -> str:
    """A commit that changes only docs has no image, and most have no CPU wheel."""
    minutes = matrix.settings.ci.min_commit_age_minutes
    latest = now() - timedelta(minutes=minutes)
    walk = ["rev-list", f"-{_COMMITS_TO_TRY}", "--first-parent"]
    walk += [f"--min-age={int(latest.timestamp())}"] if minutes else []
    commits = git(repository.top, *walk, tip, "--").split()
    if not commits:
        raise InputError(
            f"no commit is older than min_commit_age_minutes, {minutes:g}", matrix.path
        )
    return newest_published(commits, lookups_for(matrix, list(shard_counts(matrix))))
