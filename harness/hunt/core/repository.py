"""Read a user's repository, and check its commits out elsewhere. Nothing here writes to it."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flaky_tracker.diagnosis import diagnose_text
from nightowl_base.errors import InfraError, InputError
from nightowl_base.git import GitError, git

_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Head:
    commit: str
    branch: str | None
    is_dirty: bool  # a tracked file differs from the commit


def head_of(folder: Path) -> Head | None:
    """None outside a repository, and before its first commit."""
    try:
        lines = git(folder, "status", "--porcelain=v2", "--branch", "-uno").splitlines()
    except GitError:
        return None
    facts = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    if facts["branch.oid"] == "(initial)":
        return None
    branch = None if facts["branch.head"] == "(detached)" else facts["branch.head"]
    return Head(facts["branch.oid"], branch, len(lines) > len(facts))


@dataclass(frozen=True)
class Repository:
    top: Path  # of the working tree; of a bare repository, its folder
    git_folder: Path  # the one that all of its worktrees share

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        folder = folder.expanduser()
        if not folder.is_dir():
            raise InputError("is not a folder; name a git repository with --repo", folder)
        try:
            shared = git(folder, "rev-parse", "--git-common-dir").removesuffix("\n")
        except GitError as error:
            if "not a git repository" not in error.cause:
                raise
            raise InputError("is not a git repository; name one with --repo", folder) from None
        git_folder = (folder / shared).resolve()
        top = git(folder, "rev-parse", "--show-toplevel", allow=[128]).removesuffix("\n")
        return cls(Path(top).resolve() if top else git_folder, git_folder)

    @property
    def shallow_commits(self) -> set[str]:
        """Where a shallow clone's history is cut."""
        path = self.git_folder / "shallow"
        return set(path.read_text().split()) if path.exists() else set()

    def find(self, revision: str) -> str | None:
        if not revision or revision.startswith("^") or "\0" in revision:
            return None
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        found = git(self.top, *asked, revision, allow=[1, 128]).strip()
        return git(self.top, *asked, f"{found}^{{commit}}", allow=[1, 128]).strip() or None

    def resolve(self, revision: str, option: str) -> str:
        if commit := self.find(revision):
            return commit
        advice = f"; {self._deepen}" if self.shallow_commits else ""
        raise InputError(f'{option} "{revision}" is not a commit of {self.top}{advice}')

    def is_ancestor(self, older: str, newer: str) -> bool:
        return not git(self.top, "rev-list", "-1", older, f"^{newer}", "--")

    def candidates(self, good: str, bad: str) -> dict[str, list[str]]:
        """The commits that `bad` has and `good` lacks, each with its parents."""
        if good == bad:
            raise InputError(f"--good and --bad are the same commit, {good[:12]}")
        lines = git(self.top, "rev-list", "--parents", bad, f"^{good}", "--").splitlines()
        parents = {line.split()[0]: line.split()[1:] for line in lines}
        ends = f"--good {good[:12]}", f"--bad {bad[:12]}"
        if not parents:
            raise InputError(f"{ends[0]} is newer than {ends[1]}; are they swapped?")
        if cut := self.shallow_commits & parents.keys():
            raise InputError(f"the range is cut off at {min(cut)[:12]}: {self._deepen}")
        if not self.is_ancestor(good, bad):
            base = git(self.top, "merge-base", good, bad, allow=[1]).strip()
            advice = f"try their merge base, --good {base[:12]}" if base else "they share no commit"
            raise InputError(f"{ends[0]} is not an ancestor of {ends[1]}; {advice}")
        return parents

    def subjects(self, commits: Iterable[str]) -> dict[str, str]:
        asked = "".join(f"{commit}\n" for commit in commits)
        shown = git(self.top, "rev-list", "--no-walk", "--stdin", "--format=%H %s", stdin=asked)
        text = os.fsencode(shown).decode(errors="replace")
        return dict(line.partition(" ")[::2] for line in text.split("\n")[1::2])

    def touching(self, good: str, bad: str, pathspecs: Sequence[str]) -> list[str]:
        """The commits of the range that change one of the paths, newest first."""
        walk = ("rev-list", "--full-history", "--no-merges", bad, f"^{good}")
        return git(self.top, *walk, "--", *pathspecs).split()

    def differing(self, one: str, other: str, pathspecs: Sequence[str]) -> list[str]:
        listed = git(self.top, "diff-tree", "-r", "-z", "--name-only", one, other, "--", *pathspecs)
        return listed.split("\0")[:-1]

    def tracks(self, commit: str, path: Path) -> bool:
        return bool(git(self.top, "--literal-pathspecs", "ls-tree", commit, "--", str(path)))

    def place_of(self, folder: Path) -> Path | None:
        """The folder's path from the top; None if it is elsewhere."""
        resolved = folder.resolve()
        return resolved.relative_to(self.top) if resolved.is_relative_to(self.top) else None

    def check_out(self, commit: str, folder: Path) -> None:
        """Make `folder` a repository of its own that borrows this one's objects.

        A worktree would be noted in this repository, and a clone could push to it.
        """
        try:
            self._lend_to(folder, "sha256" if len(commit) == 64 else "sha1")
            quietly = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
            git(folder, *quietly, "checkout", "--quiet", "--detach", commit, settings={})
        except GitError as error:
            found = diagnose_text(error.cause)
            cause = f"cannot check out {commit[:12]}: {error.cause}"
            raise InfraError(cause, found.kind if found else "unknown") from None
        if (folder / ".gitmodules").exists():
            self._check_out_submodules(commit, folder)

    def _lend_to(self, folder: Path, object_format: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
        own = folder / ".git"
        alternates = os.fsencode(self.git_folder / "objects") + b"\n"
        (own / "objects" / "info" / "alternates").write_bytes(alternates)
        if self.shallow_commits:
            shutil.copyfile(self.git_folder / "shallow", own / "shallow")
        # Builds take their version from `git describe`.
        tags = git(self.top, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (own / "packed-refs").write_bytes(os.fsencode(tags))
        # What a partial clone lacks is fetched into the checkout.
        promised = git(self.top, "config", "--get-regexp", r"^remote\..*\.promisor$", allow=[1])
        for key in promised.split()[::2]:
            address = key.removesuffix("promisor") + "url"
            git(folder, "config", address, git(self.top, "config", address).strip())
            git(folder, "config", key, "true")

    def _check_out_submodules(self, commit: str, folder: Path) -> None:
        """Those that the user has; one that was never cloned stays empty, as it is there."""
        for entry in git(self.top, "ls-tree", "-r", "-z", commit).split("\0"):
            details, _, path = entry.partition("\t")
            if details.startswith(_SUBMODULE_MODE) and (self.top / path / ".git").exists():
                Repository.at(self.top / path).check_out(details.split()[2], folder / path)

    @property
    def _deepen(self) -> str:
        return f"{self.top} is a shallow clone; run `git fetch --unshallow` there"
