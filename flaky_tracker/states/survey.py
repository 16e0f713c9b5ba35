"""The one way to ask what the history says. `status` and the report both come through here."""

from datetime import datetime
from pathlib import Path

from flaky_tracker.records import now
from flaky_tracker.renames import load_renames
from flaky_tracker.scope import tracked_branches
from flaky_tracker.states.commit_order import git_ranks
from flaky_tracker.states.history import History, arrange
from flaky_tracker.states.hosts import survey_hosts
from flaky_tracker.states.incidents import find_incidents
from flaky_tracker.states.results import WORST_FIRST, Difference, Survey
from flaky_tracker.states.rows import judge_cell
from flaky_tracker.states.shifts import find_shifts
from flaky_tracker.states.signatures import group_signatures
from flaky_tracker.states.surroundings import differences
from flaky_tracker.store import Store
from nightowl_base.errors import InputError
from nightowl_base.git import known_repository


def survey(
    store: Store,
    *,
    as_of: datetime | None = None,
    branch: str | None = None,
    repo: Path | None = None,
    recent: int = 30,
) -> Survey:
    """With `as_of`, later attempts are not seen. Each row lists its last `recent` attempts."""
    return examine(store, as_of=as_of, branch=branch, repo=repo, recent=recent)[0]


def examine(
    store: Store,
    *,
    as_of: datetime | None = None,
    branch: str | None = None,
    repo: Path | None = None,
    recent: int = 30,
) -> tuple[Survey, History]:
    """A survey, with the ordered attempts that it was judged from, for charts."""
    problems: list[InputError] = []
    columns = store.columns()
    if as_of is not None:
        columns = columns.take(columns.started_at <= as_of.timestamp())
    as_of, repo, branches = as_of or now(), known_repository(repo), tracked_branches(branch)
    ranks = git_ranks(repo, columns.words.commit) if repo else {}
    if repo and not ranks and len(columns.key):
        problems.append(InputError("has none of the commits, so they are ordered by time", repo))
    renames = load_renames(store.home, problems)
    history = arrange(columns, renames, branches, ranks, as_of.timestamp())

    def compare(passes: list[int], failures: list[int]) -> list[Difference]:
        return differences(store.records(passes), store.records(failures))

    cells = [
        judge_cell(history, cell, as_of.timestamp(), recent, compare) for cell in history.cells
    ]
    cuts = [cut for cell in cells for cut in cell.cuts]
    hosts, suspects = survey_hosts(history, cuts, as_of.timestamp())
    found = Survey(
        as_of=as_of,
        branches=branches,
        commit_order="git" if ranks else "time",
        rows=sorted((cell.row for cell in cells), key=lambda row: WORST_FIRST.index(row.state)),
        signatures=group_signatures(history, cells),
        hosts=hosts,
        suspects=suspects,
        shifts=find_shifts(history, store),
        left_out=history.left_out,
        incidents=find_incidents(history, cells),
        warnings=[str(problem) for problem in (*store.problems, *problems)],
    )
    return found, history
