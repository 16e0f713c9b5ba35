"""Find the few lines worth reading, in one pass of the multi-pattern matcher Hyperscan."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

import hyperscan

from flaky_tracker.diagnosis.lines import plainly_harmless
from flaky_tracker.diagnosis.reading import DamagedLogError
from flaky_tracker.diagnosis.sieve import Sieve

LONGEST_PHRASE = 200
# Bytes kept on each side of a match: a dozen long traceback lines, or the start of a config dump.
_CONTEXT = 16 * 1024
# A longer line is read in pieces, so that the work per match is bounded.
_LONGEST_PIECE = 2048
# A sieve takes about as long to make as these take to scan.
_WINDOWS_WITHOUT_SIEVE = 32


class Matcher:
    """Finds phrases, in any letter case, and says which of the given lists each came from."""

    def __init__(
        self, phrase_lists: Sequence[Iterable[str]], in_quiet_lines: Collection[int] | None = None
    ) -> None:
        """Only the lists with the indexes `in_quiet_lines` matter in a plainly harmless line."""
        owners: dict[bytes, set[int]] = {}
        for index, phrases in enumerate(phrase_lists):
            for phrase in phrases:
                owners.setdefault(phrase.encode().lower(), set()).add(index)
        self._owners = [frozenset(indexes) for indexes in owners.values()]
        self._phrases = list(owners)
        self._in_quiet_lines = [
            phrase
            for phrase, indexes in owners.items()
            if in_quiet_lines is None or not indexes.isdisjoint(in_quiet_lines)
        ]
        self._databases: dict[bool, hyperscan.Database] = {}
        self._of_thread = threading.local()

    def sieve(self, sample: bytes) -> Sieve:
        return Sieve(self._phrases, self._in_quiet_lines, sample)

    def _prepared(self, once_each: bool) -> tuple[hyperscan.Database, hyperscan.Scratch]:
        if once_each not in self._databases:
            flags = hyperscan.HS_FLAG_CASELESS | (hyperscan.HS_FLAG_SINGLEMATCH * once_each)
            ids, database = list(range(len(self._phrases))), hyperscan.Database()
            database.compile(expressions=self._phrases, ids=ids, flags=flags, literal=True)
            self._databases.setdefault(once_each, database)
        database, scratches = self._databases[once_each], vars(self._of_thread)
        if (name := str(once_each)) not in scratches:
            scratches[name] = hyperscan.Scratch(database)
        return database, scratches[name]

    def find(
        self, content: memoryview, once_each: bool = False
    ) -> list[tuple[int, frozenset[int]]]:
        """The end of each match, in order, with the indexes of the lists that hold its phrase."""
        database, scratch = self._prepared(once_each)
        found: list[tuple[int, frozenset[int]]] = []
        owners = self._owners
        database.scan(  # type: ignore[type-var]  # it takes any buffer
            content,
            lambda phrase, _start, end, _flags, _context: found.append((end, owners[phrase])),
            scratch=scratch,
        )
        found.sort(key=itemgetter(0))
        return found


class Window:
    """A stretch of the log: `content[start:end]` is new, and the rest is context."""

    def __init__(self, content: bytes, start: int, end: int, first_line: int) -> None:
        self.content = content
        self.start = start
        self.end = end
        self.glances = 0  # at the lines around its matches
        self._counted = (start, first_line)

    def line_at(self, position: int) -> int:
        """Counts on from the last position asked for, which keeps the total linear."""
        known, line = self._counted
        line += self.content.count(b"\n", known, position)
        line -= self.content.count(b"\n", position, known)
        self._counted = (position, line)
        return line


class RuleMatch:
    """A line, or a piece of one, that holds phrases of the lists in `matched`."""

    __slots__ = ("end", "matched", "start", "window")

    def __init__(
        self, window: Window, start: int, end: int, matched: frozenset[int] = frozenset()
    ) -> None:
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
        content = self.window.content
        return [content[x.start : x.end][:_LONGEST_PIECE] for x in self.preceding(count)][::-1]

    def preceding(self, count: int) -> Iterator["RuleMatch"]:
        """Up to `count` lines, from the one above upwards."""
        content, floor = self.window.content, max(0, self.start - _CONTEXT)
        end = content.rfind(b"\n", floor, self.start)
        for _ in range(count):
            if end < 0:
                return
            previous = content.rfind(b"\n", floor, end)
            self.window.glances += 1
            yield RuleMatch(self.window, max(previous + 1, floor), end)
            end = previous

    def following(self) -> Iterator["RuleMatch"]:
        """The lines below, as far as the context reaches."""
        content = self.window.content
        ceiling = min(len(content), self.end + _CONTEXT)
        start = content.find(b"\n", self.end, ceiling) + 1
        while 0 < start < ceiling:
            end = content.find(b"\n", start, ceiling)
            self.window.glances += 1
            yield RuleMatch(self.window, start, ceiling if end < 0 else end)
            start = end + 1

    def after(self, count: int) -> list[bytes]:
        return [line.raw for line in islice(self.following(), count)]


def sightings(
    blocks: Iterable[bytes], matcher: Matcher, skims: Callable[[], bool] = lambda: False
) -> Iterator[RuleMatch]:
    """`skims` is asked before each window but the last: may each phrase be reported just once?"""
    sieve = None
    for number, window in enumerate(_windows(blocks)):
        once_each = window.end < len(window.content) and skims()
        content, start, end, matched = window.content, 0, window.start, frozenset[int]()
        offset = max(0, window.start - LONGEST_PHRASE)
        if number < _WINDOWS_WITHOUT_SIEVE or once_each:
            matches = matcher.find(memoryview(content)[offset : window.end], once_each)
        else:
            sieve = sieve or matcher.sieve(content)
            matches = _sifted_matches(window, offset, sieve, matcher)
        for match_end, indexes in matches:
            position = offset + match_end - 1
            if position < end:
                if matched:  # else the previous window has reported it
                    matched |= indexes
                continue
            if matched:
                yield RuleMatch(window, start, end, matched)
            start, end = _line_around(content, position)
            matched = indexes
        if matched:
            yield RuleMatch(window, start, end, matched)


def _sifted_matches(
    window: Window, offset: int, sieve: Sieve, matcher: Matcher
) -> list[tuple[int, frozenset[int]]]:
    """What `matcher.find` gives from `offset` on, less what does not matter in harmless lines."""
    content, view = window.content, memoryview(window.content)[offset : window.end]
    matches: list[tuple[int, frozenset[int]]] = []
    searched = harmless = 0  # up to here, counted from the offset
    for place, matters_anywhere in sieve.find(view):
        if place <= searched or (place <= harmless and not matters_anywhere):
            continue
        start, end = _line_around(content, offset + place - 1)
        if not matters_anywhere and plainly_harmless(content[start:end]):
            harmless = end - offset
            continue
        # A long line is searched in pieces, which a phrase may straddle.
        first = max(0, start - offset, searched - LONGEST_PHRASE)
        found = matcher.find(view[first : end - offset])
        matches += ((first + at, lists) for at, lists in found if first + at > searched)
        searched = end - offset - (LONGEST_PHRASE if end - start >= _LONGEST_PIECE else 0)
    return sorted(matches, key=itemgetter(0))


def _line_around(content: bytes, position: int) -> tuple[int, int]:
    floor = position - _CONTEXT if position > _CONTEXT else 0
    start = content.rfind(b"\n", floor, position) + 1 or floor
    end = content.find(b"\n", position, position + _LONGEST_PIECE)
    if end < 0:
        end = min(len(content), position + _LONGEST_PIECE)
    redrawn = content.find(b"\r", position, end)
    return content.rfind(b"\r", start, position) + 1 or start, end if redrawn < 0 else redrawn


def _line_ends(text: bytes) -> int:
    """Three times as fast as `count`, which compares byte by byte."""
    return len(text) - len(text.replace(b"\n", b""))


def _windows(blocks: Iterable[bytes]) -> Iterator[Window]:
    content, start, line, line_ends = b"", 0, 1, 0
    try:
        for block in blocks:
            line_ends += _line_ends(block)
            # A browser's copy has no-break spaces; looking for one byte first is much faster.
            content += block.replace(b"\xc2\xa0", b" ") if b"\xc2" in block else block
            limit = len(content) - _CONTEXT
            if limit - start < _CONTEXT:
                continue
            end = content.rfind(b"\n", limit - _CONTEXT, limit) + 1 or limit
            yield Window(content, start, end, line)
            line = 1 + line_ends - _line_ends(content[end:])
            content, start = content[max(0, end - _CONTEXT) :], min(end, _CONTEXT)
    except DamagedLogError:
        yield Window(content, start, len(content), line)
        raise
    yield Window(content, start, len(content), line)
