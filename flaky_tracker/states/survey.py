"""The one way to ask what the history says. `status` and the report both come through here."""

from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.records import now
from flaky_tracker.renames import load_renames
from flaky_tracker.scope import tracked_branches
from flaky_tracker.states.commit_order import git_ranks
from flaky_tracker.states.history import History, arrange
from flaky_tracker.states.hosts import survey_hosts
from flaky_tracker.states.incidents import find_incidents
from flaky_tracker.states.offers import Offers, Workplace
from flaky_tracker.states.results import WORST_FIRST, Difference, HostRate, Survey, Suspect
from flaky_tracker.states.rows import Judged, judge_cell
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
    workplace: Workplace | None = None,
) -> Survey:
    """With `as_of`, later attempts are not seen. Each row lists its last `recent` attempts."""
    return Surveyor(store, branch, repo, workplace).examine(as_of, recent)[0]


def examine(
    store: Store,
    *,
    as_of: datetime | None = None,
    branch: str | None = None,
    repo: Path | None = None,
    recent: int = 30,
) -> tuple[Survey, History]:
    """A survey, with the ordered attempts that it was judged from, for charts."""
    return Surveyor(store, branch, repo).examine(as_of, recent)


class Surveyor:
    """Reads the index and the repository once, to survey the history as of any moment."""

    def __init__(
        self,
        store: Store,
        branch: str | None = None,
        repo: Path | None = None,
        workplace: Workplace | None = None,
    ) -> None:
        self.store, self.columns, self.branches = store, store.columns(), tracked_branches(branch)
        self._offers = Offers(store, workplace or Workplace(), repo)
        self._problems: list[InputError] = []
        repo = known_repository(repo)
        self._ranks = git_ranks(repo, self.columns.words.commit) if repo else {}
        if repo and not self._ranks and len(self.columns.key):
            cause = "has none of the commits, so they are ordered by time"
            self._problems.append(InputError(cause, repo))
        self.renames = load_renames(store.home, self._problems)

    def examine(self, as_of: datetime | None = None, recent: int = 0) -> tuple[Survey, History]:
        bare, history, judged = self._judge(as_of, recent)
        rows = self._offers.with_commands([cell.row for cell in judged])
        cells = [Judged(row, c.judged, c.cuts) for row, c in zip(rows, judged, strict=True)]
        hosts, suspects = _survey_hosts(bare, history, cells)
        found = replace(
            bare,
            rows=sorted(rows, key=lambda row: WORST_FIRST.index(row.state)),
            hosts=hosts,
            suspects=suspects,
            shifts=self._offers.with_bisections(find_shifts(history, self.store), rows),
            incidents=find_incidents(history, cells, self._offers),
            warnings=[str(problem) for problem in (*self.store.problems, *self._problems)],
        )
        return found, history

    def before(self, as_of: datetime, later: Survey) -> Survey:
        """Survey an earlier moment, but only as far as it takes to tell what is new in `later`."""
        bare, history, cells = self._judge(as_of, 0)
        return replace(
            bare,
            suspects=_survey_hosts(bare, history, cells)[1] if later.suspects else [],
            shifts=find_shifts(history, self.store) if later.shifts else [],
        )

    def _judge(self, as_of: datetime | None, recent: int) -> tuple[Survey, History, list[Judged]]:
        """Give a survey that has only its rows and signatures."""
        store, columns = self.store, self.columns
        if as_of is not None:
            columns = columns.take(columns.started_at <= as_of.timestamp())
        as_of = as_of or now()
        history = arrange(columns, self.renames, self.branches, self._ranks, as_of.timestamp())

        def compare(passes: list[int], failures: list[int]) -> list[Difference]:
            return differences(store.records(passes), store.records(failures))

        cells = [
            judge_cell(history, cell, as_of.timestamp(), recent, compare) for cell in history.cells
        ]
        bare = Survey(
            as_of=as_of,
            branches=self.branches,
            commit_order="git" if self._ranks else "time",
            rows=[cell.row for cell in cells],
            signatures=group_signatures(history, cells),
            hosts=[],
            suspects=[],
            left_out=history.left_out,
            warnings=[],
        )
        return bare, history, cells


def _survey_hosts(
    found: Survey, history: History, cells: list[Judged]
) -> tuple[list[HostRate], list[Suspect]]:
    cuts = [cut for cell in cells for cut in cell.cuts]
    return survey_hosts(history, cuts, found.as_of.timestamp())
