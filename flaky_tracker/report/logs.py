"""Copy logs into the site, so that their links work wherever it is uploaded."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from flaky_tracker.diagnosis.lines import plain_text
from flaky_tracker.diagnosis.reading import read_blocks
from flaky_tracker.markup import clipped, page_path
from flaky_tracker.records import Attempt
from flaky_tracker.report.violations import (
    MOST_VIOLATIONS,
    VIOLATIONS_LOG,
    ShownViolation,
    read_violations,
    shown_violation,
)
from flaky_tracker.store import Store
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB

# GitHub Pages takes 1 GB in all, and an artifact should upload in seconds.
LOG_BUDGET_BYTES = 50 * MIB
MOST_LOGS = 2000
# A long log keeps this many lines at its start, at its end and on each side of its deciding line.
KEPT_LINES = 500
LONGEST_LINE = 2000
_NOT_FOR_PEOPLE = {"measurement", "trace"}

Passage = list[tuple[int, str]]  # lines, each with its number


@dataclass(frozen=True)
class LogLink:
    name: str
    href: str | None  # from the site's root
    note: str = ""  # why there is no link


@dataclass(frozen=True)
class LogCopy:
    path: str
    name: str
    attempt: Attempt
    lines: Passage  # none for the log of violations
    deciding: int | None


class Logs:
    """First come, first served, until the budget is spent."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._links: dict[str, list[LogLink]] = {}
        self._copies: list[LogCopy] = []
        self._bytes = self._count = 0

    def links(self, attempt: Attempt) -> list[LogLink]:
        if attempt.logs and attempt.id not in self._links:
            names = (name for name in attempt.logs if name not in _NOT_FOR_PEOPLE)
            self._links[attempt.id] = [self._copy(attempt, name) for name in names]
        return self._links.get(attempt.id, [])

    def violations(self, attempt: Attempt) -> list[ShownViolation]:
        """Show each rule that the attempt broke, the unexpected ones first."""
        if not attempt.violations:
            return []
        links = (link.href for link in self.links(attempt) if link.name == VIOLATIONS_LOG)
        page, broken = next(links, None), attempt.violations[:MOST_VIOLATIONS]
        places = [page and f"{page}#violation-{number}" for number in range(1, len(broken) + 1)]
        try:
            examples = read_violations(self.locate(attempt, VIOLATIONS_LOG))
        except InputError as error:
            shown = map(ShownViolation, broken, places)
            return [replace(each, problem=error.cause) for each in shown]
        found = (examples.get(each.signature) for each in broken)
        return list(map(shown_violation, broken, found, places))

    def take_copies(self) -> list[LogCopy]:
        """Those made since the last call."""
        copies, self._copies = self._copies, []
        return copies

    def locate(self, attempt: Attempt, name: str) -> Path:
        """Raises InputError, with the note for the page as its cause."""
        bundle = self._store.find(attempt.id)[1]
        if not bundle.folder.is_dir():
            raise InputError("its bundle is not on this host")
        if (path := bundle.log_path(attempt, name)) is None:
            raise InputError("missing from its bundle")
        return path

    def _copy(self, attempt: Attempt, name: str) -> LogLink:
        if self._bytes >= LOG_BUDGET_BYTES or self._count >= MOST_LOGS:
            return LogLink(name, None, "past the report's budget for logs; see its bundle")
        diagnosis = attempt.diagnosis
        deciding = diagnosis.line if diagnosis and diagnosis.log == name else None
        self._count += 1
        try:
            lines = _passages(self.locate(attempt, name), deciding)
        except InputError as error:
            return LogLink(name, None, error.cause)
        except OSError as error:
            return LogLink(name, None, f"cannot be read: {error.strerror}")
        if not lines:
            return LogLink(name, None, "empty")
        if name == VIOLATIONS_LOG and attempt.violations:  # its page lays them out instead
            self._bytes += self.locate(attempt, name).stat().st_size
            lines, deciding = [], None
        self._bytes += sum(len(text) for _, text in lines)
        path = page_path("logs", f"{attempt.id} {name}")
        self._copies.append(LogCopy(path, name, attempt, lines, deciding))
        return LogLink(name, f"{path}#deciding" if deciding else path)


def _passages(path: Path, deciding: int | None) -> Passage:
    kept: dict[int, bytes] = {}
    end: deque[tuple[int, bytes]] = deque(maxlen=KEPT_LINES)
    for number, line in enumerate(_lines(path), 1):
        if number <= KEPT_LINES or abs(number - (deciding or 0)) <= KEPT_LINES:
            kept[number] = line
        else:
            end.append((number, line))
    lines = sorted([*kept.items(), *end])
    return [(number, clipped(plain_text(line), LONGEST_LINE)) for number, line in lines]


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        rest = b""
        for block in read_blocks(stream, path):
            *whole, rest = (rest[-4 * LONGEST_LINE :] + block).split(b"\n")
            yield from whole
        if rest:
            yield rest
