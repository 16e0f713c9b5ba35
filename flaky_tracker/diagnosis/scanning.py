"""Find the few lines worth reading, in one pass of a multi-pattern matcher."""

import threading
from collections.abc import Iterable, Iterator, Sequence

import hyperscan

from flaky_tracker.diagnosis.reading import DamagedLogError

LONGEST_PHRASE = 200
# Bytes kept on each side of a match: a dozen long traceback lines, or the start of a config dump.
_CONTEXT = 16 * 1024
# A longer line is read in pieces, so that the work per match is bounded.
_LONGEST_PIECE = 2048
# numpy counts lines seven times as fast as `bytes.count`; past this size that repays its import.
_NUMPY_AFTER = 32 * 1024 * 1024


class Matcher:
    """Finds phrases, in any letter case, and says which of the given lists each came from."""

    def __init__(self, phrase_lists: Sequence[Iterable[str]]) -> None:
        pairs = [(p.encode(), index) for index, each in enumerate(phrase_lists) for p in each]
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[phrase for phrase, _ in pairs],
            ids=[index for _, index in pairs],
            flags=hyperscan.HS_FLAG_CASELESS,
            literal=True,
        )
        self._of_thread = threading.local()

    def find(self, content: bytes) -> list[tuple[int, int]]:
        """The end and the list's index of each match, in order."""
        if not hasattr(self._of_thread, "scratch"):
            self._of_thread.scratch = hyperscan.Scratch(self._database)
        found: list[tuple[int, int]] = []
        self._database.scan(
            content,
            lambda index, _start, end, _flags, _context: found.append((end, index)),
            scratch=self._of_thread.scratch,
        )
        found.sort()
        return found


class Window:
    """A stretch of the log: `content[start:end]` is new, and the rest is context."""

    def __init__(self, content: bytes, start: int, end: int, first_line: int) -> None:
        self.content = content
        self.start = start
        self.end = end
        self._counted = (start, first_line)

    def line_at(self, position: int) -> int:
        """Counts on from the last position asked for, which keeps the total linear."""
        known, line = self._counted
        line += self.content.count(b"\n", known, position)
        line -= self.content.count(b"\n", position, known)
        self._counted = (position, line)
        return line


class Sighting:
    """A line, or a piece of one, that holds phrases of the lists in `matched`."""

    __slots__ = ("end", "matched", "start", "window")

    def __init__(self, window: Window, start: int, end: int, matched: set[int]) -> None:
        self.window = window
        self.start = start
        self.end = end
        self.matched = matched

    @property
    def raw(self) -> bytes:
        content = self.window.content
        if self.end - self.start <= 2 * _LONGEST_PIECE:
            return content[self.start : self.end]
        # The head has the level, and the match lies near the end.
        head = content[self.start : self.start + 300]
        return head + b" ... " + content[self.end - _LONGEST_PIECE - 300 : self.end]

    @property
    def line_number(self) -> int:
        return self.window.line_at(self.start)

    def before(self, count: int) -> list[bytes]:
        """Up to `count` lines, ending with the one above."""
        content, lines = self.window.content, list[bytes]()
        floor = max(0, self.start - _CONTEXT)
        end = content.rfind(b"\n", floor, self.start)
        while end >= 0 and len(lines) < count:
            previous = content.rfind(b"\n", floor, end)
            lines.append(content[max(previous + 1, floor) : end][:_LONGEST_PIECE])
            end = previous
        return lines[::-1]

    def after(self, count: int) -> list[bytes]:
        """Up to `count` lines, starting with the one below."""
        content, lines = self.window.content, list[bytes]()
        ceiling = min(len(content), self.end + _CONTEXT)
        start = content.find(b"\n", self.end, ceiling) + 1
        while 0 < start < ceiling and len(lines) < count:
            end = content.find(b"\n", start, ceiling)
            lines.append(content[start : ceiling if end < 0 else end][:_LONGEST_PIECE])
            start = end + 1
        return lines


def sightings(blocks: Iterable[bytes], matcher: Matcher) -> Iterator[Sighting]:
    for window in _windows(blocks):
        content, current = window.content, None
        offset = max(0, window.start - LONGEST_PHRASE)
        for end, index in matcher.find(content[offset : window.end]):
            position = offset + end - 1
            if position < window.start:
                continue
            if current and position < current.end:
                current.matched.add(index)
                continue
            if current:
                yield current
            current = Sighting(window, *_line_around(content, position), {index})
        if current:
            yield current


def _line_around(content: bytes, position: int) -> tuple[int, int]:
    floor, ceiling = max(0, position - _CONTEXT), min(len(content), position + _LONGEST_PIECE)
    start = content.rfind(b"\n", floor, position) + 1 or floor
    start = content.rfind(b"\r", start, position) + 1 or start
    for line_end in (b"\n", b"\r"):
        if (found := content.find(line_end, position, ceiling)) >= 0:
            ceiling = found
    return start, ceiling


def _windows(blocks: Iterable[bytes]) -> Iterator[Window]:
    content, start, line, total = b"", 0, 1, 0
    try:
        for block in blocks:
            content += block
            total += len(block)
            limit = len(content) - _CONTEXT
            if limit - start < _CONTEXT:
                continue
            end = content.rfind(b"\n", limit - _CONTEXT, limit) + 1 or limit
            yield Window(content, start, end, line)
            line += _count_lines(content, start, end, with_numpy=total > _NUMPY_AFTER)
            content, start = content[max(0, end - _CONTEXT) :], min(end, _CONTEXT)
    except DamagedLogError:
        yield Window(content, start, len(content), line)
        raise
    yield Window(content, start, len(content), line)


def _count_lines(content: bytes, start: int, end: int, *, with_numpy: bool) -> int:
    if not with_numpy:
        return content.count(b"\n", start, end)
    import numpy

    return int(numpy.count_nonzero(numpy.frombuffer(content, "u1", end - start, start) == 10))
