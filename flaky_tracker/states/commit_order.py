"""Put commits in order: by git where it knows them, else by their earliest attempt."""

import re
from pathlib import Path

import numpy as np

from flaky_tracker.index.columns import Columns
from flaky_tracker.records import UNKNOWN_COMMIT
from flaky_tracker.states.changes import Integers
from nightowl_base.errors import InputError
from nightowl_base.git import COMMIT_HASH, GitError, git

# A branch is no name for a commit: it would name another commit today than when the attempt ran.
_TAG = re.compile(r"\w[\w.+/-]{0,200}")


def git_ranks(repo: Path, commits: list[str]) -> dict[str, int]:
    """For each commit that git knows, a number that is above those of its ancestors."""
    names = [commit for commit in commits if _TAG.fullmatch(commit) and ".." not in commit]
    asked = [
        f"{'' if COMMIT_HASH.fullmatch(name) else 'refs/tags/'}{name}^{{commit}}" for name in names
    ]
    answers = _git(repo, ["cat-file", "--batch-check=%(objectname)"], asked)
    hashes = {name: full for name, full in zip(names, answers, strict=True) if " " not in full}
    if not hashes:
        return {}
    ancestry = _git(repo, ["rev-list", "--date-order", "--reverse", "--stdin"], [*hashes.values()])
    ranks = {full: rank for rank, full in enumerate(ancestry)}
    return {name: ranks[full] for name, full in hashes.items()}


def commit_places(columns: Columns, ranks: dict[str, int]) -> Integers:
    """For each attempt, a number that sorts its commit. Attempts must come in order of time."""
    names = columns.words.commit
    first = np.full(len(names), len(columns.commit))
    np.minimum.at(first, columns.commit, np.arange(len(columns.commit)))
    # Git's commits trade their places in time among themselves; the others keep theirs.
    used = np.flatnonzero(first < len(columns.commit)).tolist()
    known = sorted((c for c in used if names[c] in ranks), key=lambda code: ranks[names[code]])
    first[known] = np.sort(first[known])
    places: Integers = first[columns.commit]
    if UNKNOWN_COMMIT in names:  # it stands for many commits, so each attempt goes by its own time
        unknown = np.flatnonzero(columns.commit == names.index(UNKNOWN_COMMIT))
        places[unknown] = unknown
    return places


def _git(repo: Path, arguments: list[str], lines: list[str]) -> list[str]:
    try:
        return git(repo, *arguments, stdin="".join(f"{line}\n" for line in lines)).splitlines()
    except GitError as error:
        raise InputError(f"cannot order commits: {error.cause}", repo) from None
