"""The tracked branch's history, as it stood at the commit that a change is based on."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flaky_tracker.index.packing import FAILED, PASSED
from flaky_tracker.records import Attempt, Diagnosis, now
from flaky_tracker.renames import load_renames
from flaky_tracker.states.commit_order import git_ranks
from flaky_tracker.states.history import arrange
from flaky_tracker.states.likelihoods import Flags, Integers
from flaky_tracker.store import Store
from flaky_tracker.triage.decide import OnMain, on_main
from nightowl_base.git import COMMIT_HASH, GitError, git


@dataclass(frozen=True)
class Window:
    """The judged attempts of one check on one lane, as indices into the history."""

    up_to_base: Integers
    following: Integers  # the next one, unless the base itself was run


class BaseHistory:
    def __init__(
        self,
        store: Store,
        base: str | None,
        branches: tuple[str, ...],
        repo: Path | None,
        own_runs: Collection[str],
    ) -> None:
        """`own_runs` are left out, since a change must not be its own excuse."""
        self.store, self.warnings = store, list[str]()
        self.renames = load_renames(store.home, store.problems)
        columns = store.columns()
        is_own = np.array([run in own_runs for run in columns.words.run], np.bool_)
        commits = columns.words.commit
        ranks = git_ranks(repo, [*commits, *filter(None, [base])]) if repo else {}
        columns = columns.take(~is_own[columns.run])
        self._history = arrange(columns, self.renames, branches, ranks, now().timestamp())
        self._cells = {(cell.check, cell.lane): cell for cell in self._history.cells}
        self._is_base = np.array([_same(name, base, ranks) for name in commits], np.bool_)
        self.base, self._last_place = base, np.inf
        codes, places = self._history.columns.commit, self._history.commit_place
        if base in ranks:
            # A commit that git does not know is placed by time, among those that it does.
            is_later = np.array([ranks.get(name, -1) > ranks[base] for name in commits], np.bool_)
            self._last_place = places[is_later[codes]].astype(float).min(initial=np.inf) - 1
        elif self._is_base[codes].any():
            self._last_place = places[self._is_base[codes]].max()
        elif base:
            self.base = None
            self.warnings.append(
                f'nothing ran at the base "{base}", so the newest history is used; '
                "give --repo to use the history as it stood there"
            )

    def lanes_of(self, check: str) -> list[str]:
        return [lane for name, lane in self._cells if name == check]

    def window(self, check: str, lane: str, config_hash: str | None) -> Window:
        """Give a check's attempts. Those of another configuration say nothing of this one."""
        cell, columns = self._cells.get((check, lane)), self._history.columns
        if cell is None or len({cell.config_hash, config_hash} - {None}) > 1:
            return Window(np.zeros(0, np.int64), np.zeros(0, np.int64))
        judged = cell.start + np.flatnonzero(columns.outcome[cell.start : cell.end] <= PASSED)
        if len(at_base := np.flatnonzero(self._is_base[columns.commit[judged]])):
            return Window(judged[: at_base[-1] + 1], judged[:0])
        end = np.count_nonzero(self._history.commit_place[judged] <= self._last_place)
        return Window(judged[:end], judged[end : end + 1])

    def seen(self, indices: Integers, fault: Diagnosis) -> Flags:
        """Mark the attempts that failed with this fault."""
        columns = self._history.columns
        seen: Flags = columns.outcome[indices] == FAILED
        found = (columns.words.fault[code] for code in columns.fault[indices[seen]].tolist())
        seen[seen.copy()] = [bool(each and fault.answers_to(each.signature)) for each in found]
        return seen

    def summed_up(self, indices: Integers, fault: Diagnosis) -> OnMain:
        columns = self._history.columns
        new_commit = np.diff(columns.commit[indices], prepend=-1) != 0
        seen, started_at = self.seen(indices, fault), columns.started_at[indices]
        return on_main(seen, started_at, new_commit, symptom=fault.symptom)

    def records(self, indices: Integers) -> list[Attempt]:
        return list(self.store.records(self._history.columns.key[indices].tolist()))


def merge_base(repo: Path, commit: str, branches: tuple[str, ...]) -> str | None:
    """Find where a change left the tracked branch, if the repository has both."""
    for name in (f"{remote}{branch}" for remote in ("origin/", "") for branch in branches):
        with suppress(GitError):
            return git(repo, "merge-base", "--end-of-options", commit, name).strip()
    return None


def resolved(repo: Path, name: str) -> str:
    """Give the hash of a branch or the like; a name that git does not know stays."""
    arguments = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return git(repo, "rev-parse", *arguments, allow=[1]).strip() or name


def _same(commit: str, base: str | None, ranks: dict[str, int]) -> bool:
    if base is None or commit == base:
        return commit == base
    if commit in ranks and base in ranks:
        return ranks[commit] == ranks[base]
    shorter, longer = sorted((commit, base.lower()), key=len)
    return bool(COMMIT_HASH.fullmatch(shorter)) and longer.startswith(shorter)
