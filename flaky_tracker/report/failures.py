"""Every attempt of a check that failed or ended in infra, on pages of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flaky_tracker.index.packing import FAILED, INFRA
from flaky_tracker.markup import page_path
from flaky_tracker.records import Attempt
from flaky_tracker.report.check_page import LISTED_ATTEMPTS
from flaky_tracker.report.findings import Findings
from flaky_tracker.states.changes import Integers
from flaky_tracker.states.history import History
from flaky_tracker.store import Store

FAILURES_ON_A_PAGE = 200
# The worst checks come first. Past this, a strip's marks still lead to every failure.
MOST_LISTED_FAILURES = 30_000


@dataclass(frozen=True)
class FailurePage:
    check: str
    path: str
    attempts: list[Attempt]  # newest first
    first: int  # the number of the first of them, from 1
    total: int
    newer: str | None  # the paths of its neighbours
    older: str | None


def troubled_newest_first(history: History) -> Integers:
    """Give the indices of the attempts that failed or ended in infra."""
    found = np.flatnonzero(np.isin(history.columns.outcome, (FAILED, INFRA)))
    return found[np.argsort(-history.columns.started_at[found], kind="stable")]


class FailureLists:
    def __init__(self, findings: Findings, checks: Sequence[str]) -> None:
        history = findings.history
        troubled = troubled_newest_first(history)
        self._keys: dict[str, list[int]] = {check: [] for check in checks}
        cells, keys = history.cell[troubled].tolist(), history.columns.key[troubled].tolist()
        for cell, key in zip(cells, keys, strict=True):
            self._keys.get(history.cells[cell].check, []).append(key)
        self._pages: dict[str, int] = {}
        room = MOST_LISTED_FAILURES
        # Page by page, so that one check's thousands do not crowd out another's dozen.
        waiting = [check for check in checks if self.total(check) > LISTED_ATTEMPTS]
        while waiting and room > 0:
            for check in waiting:
                if room > 0:
                    room -= min(FAILURES_ON_A_PAGE, self._unlisted(check))
                    self._pages[check] = self._pages.get(check, 0) + 1
            waiting = [check for check in waiting if self._unlisted(check) > 0]

    def total(self, check: str) -> int:
        return len(self._keys[check])

    def path(self, check: str, number: int = 0) -> str | None:
        if not 0 <= number < self._pages.get(check, 0):
            return None
        return page_path("failures", check).replace(".html", f"-{number + 1}.html")

    def pages(self, store: Store) -> Iterator[FailurePage]:
        for check, count in self._pages.items():
            for number in range(count):
                start = number * FAILURES_ON_A_PAGE
                yield FailurePage(
                    check=check,
                    path=self.path(check, number) or "",
                    attempts=list(store.records(self._keys[check][start:][:FAILURES_ON_A_PAGE])),
                    first=start + 1,
                    total=self.total(check),
                    newer=self.path(check, number - 1),
                    older=self.path(check, number + 1),
                )

    def _unlisted(self, check: str) -> int:
        return self.total(check) - self._pages.get(check, 0) * FAILURES_ON_A_PAGE
