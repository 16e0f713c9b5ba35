"""The one way to run git."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from nightowl_base.errors import InputError

# `git rev-parse --local-env-vars`, less those that carry settings: what a hook inherits, and what
# would point every git command at the hook's repository.
_REDIRECTIONS = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "COMMON_DIR", "INDEX_FILE", "PREFIX"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH", "CONFIG"),
        *("GRAFT_FILE", "SHALLOW_FILE", "REPLACE_REF_BASE", "NAMESPACE", "INTERNAL_SUPER_PREFIX"),
    )
)
# No refresh of the index, no fetch into a partial clone, and messages that can be recognised.
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}

COMMIT_HASH = re.compile(r"[0-9a-fA-F]{7,64}")  # as opposed to a version, a tag or a branch


class GitError(InputError):
    pass


def without_redirections(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _REDIRECTIONS}


def git(
    folder: Path,
    *arguments: str,
    stdin: str = "",
    allow: Sequence[int] = (),
    settings: Mapping[str, str] = _READ_ONLY,
) -> str:
    """What it printed. `allow` has the exit statuses, besides 0, that are an answer."""
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            input=os.fsencode(stdin),
            capture_output=True,
            env={**without_redirections(os.environ), **settings},
        )
    except FileNotFoundError:
        raise GitError("cannot be read, because git is not installed", folder) from None
    if done.returncode < 0:
        raise KeyboardInterrupt  # a terminal's Ctrl-C reaches git too
    if done.returncode and done.returncode not in allow:
        said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitError(" ".join(said.split())[:600] or f"git {arguments[0]} failed", folder)
    return os.fsdecode(done.stdout)


def is_ancestor(repo: Path, older: str, newer: str) -> bool | None:
    """Say whether `newer` is or follows `older`. None means that `repo` lacks one of them."""
    if any(name.startswith(("-", "^")) or not name.isprintable() for name in (older, newer)):
        return None
    try:
        return not git(repo, "rev-list", "-1", older, f"^{newer}", "--")
    except GitError:
        return None


def known_repository(given: Path | None = None) -> Path | None:
    """`--repo`, else `NIGHTOWL_REPO`."""
    folder = given or os.environ.get("NIGHTOWL_REPO")
    return Path(folder).expanduser() if folder else None
