"""History that outlives its agents: a home, kept under a git ref or by the user's commands."""

import os
import subprocess
import tempfile
from pathlib import Path

from flaky_tracker.home import Home
from harness.fleet.commits import remote_git
from harness.matrix.ci_keys import HistoryKeys
from harness.process.guarded import describe_exit
from nightowl_base.errors import InfraError
from nightowl_base.textfile import MIB, write_atomically

_KEPT = ("bundles", "hunts", "renames", "notified.json")  # the rest is rebuilt from these
_MOST_FILE_BYTES = 95 * MIB  # GitHub refuses a whole push for one file of over 100 MiB
_CUT = b"\n[The history keeps this log's start and end. The build's artifacts have all of it.]\n"
_PUSHES = 3  # each one that is refused means that another build has just stored its own
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Nightowl"), ("EMAIL", "nightowl@localhost"))
}
_UNCHANGED = ("-c", "core.autocrlf=false", "-c", "core.sparseCheckout=false")


def fetch_history(keys: HistoryKeys, home: Home) -> None:
    """Raises InfraError. On the first night there is none, and that is no fault."""
    home.folder.mkdir(parents=True, exist_ok=True)
    if keys.fetch:
        run_users_command("ci.history.fetch", keys.fetch, NIGHTOWL_HOME=str(home.folder))
    elif tip := _fetch_tip(keys):
        with tempfile.TemporaryDirectory() as scratch:
            _git_in(home, scratch, "read-tree", tip)
            _git_in(home, scratch, "checkout-index", "--all", "--force")


def store_history(keys: HistoryKeys, home: Home, run_id: str) -> None:
    """It only ever adds, so a build that could not fetch the history cannot destroy it."""
    if keys.store:
        for index_file in home.folder.glob(f"{home.index_path.name}*"):
            index_file.unlink()
        run_users_command("ci.history.store", keys.store, NIGHTOWL_HOME=str(home.folder))
        return
    too_large = _shorten_logs(home)
    for remaining in reversed(range(_PUSHES)):
        commit = _commit(home, _fetch_tip(keys), run_id, too_large)
        try:
            push = ("push", "--quiet", "--no-verify", keys.remote, f"{commit}:{keys.ref}")
            remote_git(Path.cwd(), *push)
            break
        except InfraError:
            if not remaining:
                raise
    if records := [name for name in too_large if name.endswith((".json", "attempts.jsonl"))]:
        raise InfraError(f"{records[0]} is too large for git; all else was stored")


def run_users_command(key: str, command: str, **variables: str) -> None:
    # Standard output is kept for `--json`.
    done = subprocess.run(
        command, shell=True, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=2
    )
    if done.returncode:
        raise InfraError(f"the command of {key} {describe_exit(done.returncode)}")


def _shorten_logs(home: Home) -> list[str]:
    """Cut the middle out of each log that git's host would refuse. Returns the other such files."""
    others = []
    for path in (path for name in _KEPT for path in (home.folder / name).rglob("*")):
        if not path.is_file() or path.stat().st_size <= _MOST_FILE_BYTES:
            continue
        if path.suffix not in (".log", ".txt"):
            others.append(str(path.relative_to(home.folder)))
            continue
        with path.open("rb") as log:
            start = log.read(_MOST_FILE_BYTES // 8)
            log.seek(-(_MOST_FILE_BYTES // 8), os.SEEK_END)
            end = log.read()
        write_atomically(path, start + _CUT + end)
    return others


def _fetch_tip(keys: HistoryKeys) -> str | None:
    """Through the checkout, which has the job's credentials."""
    if not remote_git(Path.cwd(), "ls-remote", keys.remote, keys.ref):
        return None
    remote_git(Path.cwd(), "fetch", "--quiet", "--no-tags", keys.remote, keys.ref)
    return remote_git(Path.cwd(), "rev-parse", "FETCH_HEAD")


def _commit(home: Home, parent: str | None, run_id: str, left_out: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        _git_in(home, scratch, "read-tree", parent or "--empty")
        if kept := [name for name in _KEPT if (home.folder / name).exists()]:
            kept += [f":(exclude,literal){name}" for name in left_out]
            _git_in(home, scratch, "add", "--force", "--ignore-removal", "--", *kept)
        tree = _git_in(home, scratch, "write-tree")
    arguments = ["--no-gpg-sign", "-m", f"Record {run_id}", *(["-p", parent] if parent else [])]
    return remote_git(Path.cwd(), "commit-tree", *arguments, tree, **_AUTHOR)


def _git_in(home: Home, scratch: str, *arguments: str) -> str:
    """With the home as the working tree and an index of its own, so the checkout stays as it is."""
    return remote_git(
        home.folder,
        *_UNCHANGED,
        *arguments,
        GIT_DIR=remote_git(Path.cwd(), "rev-parse", "--absolute-git-dir"),
        GIT_WORK_TREE=str(home.folder),
        GIT_INDEX_FILE=f"{scratch}/index",
    )
