"""What each mark of a strip stands for, in files that a page loads once a mark is asked about.

The index's columns give every attempt's time, commit, host and fault at almost no cost. Only a
message, a log or a CI job needs the whole record, so those have a budget.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec
import numpy as np
from markupsafe import Markup

from flaky_tracker.index.columns import Codes
from flaky_tracker.index.packing import PASSED
from flaky_tracker.markup import clipped, clipped_within, visible, web_url
from flaky_tracker.records import Attempt
from flaky_tracker.report.caveats import beyond_title
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.logs import Logs
from flaky_tracker.report.matrix import StateGrid
from flaky_tracker.report.names import shortened
from flaky_tracker.report.nights import Slot
from flaky_tracker.report.strips import STRIP_ATTEMPTS
from flaky_tracker.states.changes import Integers
from flaky_tracker.store import Store
from nightowl_base.wording import short

# Those that did not pass come first, then the newest.
MOST_WHOLE_RECORDS = 40_000
_ATTEMPTS_IN_A_FILE = 10_000  # about 150 kB
_LONGEST_MESSAGE = 400

Link = tuple[str, str | None]  # a text, and its address from the site's root or on the web
_Details = tuple[str, str, list[Link]]  # an attempt's id, its message and its evidence


class PagePaths(Protocol):
    def check_path(self, check: str) -> str | None: ...

    def signature_path(self, signature: str) -> str | None: ...

    def host_path(self, host: str) -> str | None: ...


class Marks:
    def __init__(self, findings: Findings, grid: StateGrid) -> None:
        self._findings, self._grid = findings, grid
        self._files: list[list[Slot]] = []
        self._addresses: dict[Slot, tuple[int, int]] = {}
        room = 0
        for slot in sorted(grid.squares):
            if room <= 0:
                self._files.append([])
                room = _ATTEMPTS_IN_A_FILE
            self._addresses[slot] = len(self._files) - 1, len(self._files[-1])
            self._files[-1].append(slot)
            room -= max(STRIP_ATTEMPTS, len(self._indices(slot)))
        # In the files' names, so that a page of an earlier report never shows another's attempts.
        layout = repr([(slot, grid.squares[slot].is_silent) for slot in self._addresses])
        times = findings.history.columns.started_at.tobytes()
        self._stamp = zlib.crc32(times, zlib.crc32(layout.encode()))

    def strip(self, check: str, lane: str) -> Markup:
        """Give the strip of a check on a lane, as a button that opens its marks."""
        file, place = self._addresses[check, lane]
        return Markup(
            f'<button type="button" class="marks" data-marks="{self._path(file)}#{place}">'
            f"{self._grid.squares[check, lane].strip}</button>"
        )

    def files(self, store: Store, logs: Logs, paths: PagePaths) -> Iterator[tuple[str, str]]:
        details = self._details(store, logs)
        for number, slots in enumerate(self._files):
            content = msgspec.json.encode(self._content(slots, details, paths)).decode()
            # A page that was opened from disk may load a script, and may not fetch JSON.
            yield self._path(number), f"document.currentScript.marks = {content};\n"

    def _path(self, file: int) -> str:
        return f"marks/{self._stamp:08x}-{file}.js"

    def _indices(self, slot: Slot) -> range:
        cell = self._findings.cells.get(slot)
        return range(cell.start, cell.end) if cell else range(0)

    def _details(self, store: Store, logs: Logs) -> dict[int, _Details]:
        history = self._findings.history
        columns = history.columns
        chosen = np.lexsort((-columns.started_at, columns.outcome == PASSED))[:MOST_WHOLE_RECORDS]
        details = {}
        records = store.records(columns.key[chosen].tolist())
        for index, attempt in zip(chosen.tolist(), records, strict=False):
            if attempt.started_at.timestamp() != columns.started_at[index]:
                break  # a bundle was removed meanwhile, so the rest would be out of step
            is_in_strip = history.cells[history.cell[index]].end - index <= STRIP_ATTEMPTS
            links = _evidence(attempt, logs, copies=is_in_strip or attempt.outcome != "passed")
            details[index] = visible(clipped(attempt.id, 100)), _message(attempt), links
        return details

    def _content(
        self, slots: list[Slot], details: dict[int, _Details], paths: PagePaths
    ) -> dict[str, Any]:
        columns = self._findings.history.columns
        words, ranges = columns.words, list(map(self._indices, slots))
        own: Integers = np.concatenate([np.arange(each.start, each.stop) for each in ranges])

        def host(code: int) -> Link | None:
            name = words.place[code].host
            return (visible(shortened(name)), paths.host_path(name)) if name else None

        def fault(code: int) -> Link | None:
            found = words.fault[code]
            if found is None:
                return None
            return visible(clipped(found.title, 300)), paths.signature_path(found.signature)

        return {
            "strips": [
                {
                    "check": (visible(shortened(check)), paths.check_path(check)),
                    "lane": visible(shortened(lane)),
                    "attempts": len(indices),
                    "silent": self._grid.squares[check, lane].is_silent,
                }
                for (check, lane), indices in zip(slots, ranges, strict=True)
            ],
            # The rest has the attempts of those strips, end to end.
            "outcomes": (columns.outcome[own] + ord("0")).tobytes().decode(),
            "minutes": np.diff(columns.started_at[own] // 60, prepend=0).astype(np.int64).tolist(),
            "commits": _coded(columns.commit[own], lambda code: _commit(words.commit[code])),
            "hosts": _coded(columns.place[own], host),
            "faults": _coded(columns.fault[own], fault),
            "details": {n: details[i] for n, i in enumerate(own.tolist()) if i in details},
        }


def _coded(codes: Codes, word: Callable[[int], Any]) -> dict[str, list[Any]]:
    used, places = np.unique(codes, return_inverse=True)
    return {"words": list(map(word, used.tolist())), "codes": places.tolist()}


def _commit(name: str) -> str:
    return visible(shortened(short(name), 60))


def _message(attempt: Attempt) -> str:
    return visible(clipped_within(beyond_title(attempt), _LONGEST_MESSAGE))


def _evidence(attempt: Attempt, logs: Logs, *, copies: bool) -> list[Link]:
    links: list[Link] = []
    if attempt.logs and not copies:
        links.append(("The logs of an older pass are only in its bundle", None))
    for log in logs.links(attempt) if copies else ():
        name = visible(clipped(log.name, 100)).replace("_", " ")
        if log.note != "empty":
            links.append((f"{name} log" if log.href else f"{name}: {visible(log.note)}", log.href))
    return [*links, ("CI job", attempt.url)] if web_url(attempt.url) else links
