"""Find the lines of a long log that may hold a phrase, more quickly than the matcher can.

Hyperscan looks at a phrase's last eight bytes first, and slows down wherever those resemble the
text. So each phrase is cut where it least resembles this log.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise

import hyperscan

_TAIL_BYTES = 8
_SAMPLE_BYTES = 64 * 1024


class Sieve:
    """Reports every place where a phrase occurs, and a few where only its beginning does."""

    def __init__(self, phrases: Iterable[bytes], marked: Collection[bytes], sample: bytes) -> None:
        sample = sample[-_SAMPLE_BYTES:].lower()
        pairs = Counter(pairwise(sample[-_SAMPLE_BYTES // 4 :]))
        groups = (_without_longer_forms(set(phrases) - set(marked)), _without_longer_forms(marked))
        cuts = {
            (_cut(phrase, pairs, sample), is_marked)
            for is_marked, group in enumerate(groups)
            for phrase in group
        }
        expressions, marks = zip(*sorted(cuts), strict=True)
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=expressions, ids=marks, flags=hyperscan.HS_FLAG_CASELESS, literal=True
        )

    def find(self, content: memoryview) -> list[tuple[int, int]]:
        """The end of each place, in order, and whether its phrase is one of the marked."""
        found: list[tuple[int, int]] = []
        self._database.scan(  # type: ignore[type-var]  # it takes any buffer
            content, lambda is_marked, _start, end, _flags, _context: found.append((end, is_marked))
        )
        found.sort()
        return found


def _without_longer_forms(phrases: Collection[bytes]) -> list[bytes]:
    kept: list[bytes] = []
    for phrase in sorted(phrases, key=len):
        if not any(shorter in phrase for shorter in kept):
            kept.append(phrase)
    return kept


def _cut(phrase: bytes, pairs: Counter[tuple[int, int]], sample: bytes) -> bytes:
    likeness = [math.log1p(pairs[pair]) for pair in pairwise(phrase)]
    ends = range(len(phrase), _TAIL_BYTES - 1, -1)
    end = min(ends, key=lambda end: sum(likeness[end - _TAIL_BYTES : end - 1]), default=None)
    return phrase if phrase[:end] in sample else phrase[:end]
