"""Bound the time that a log of endless errors takes, by skimming it once enough has been read."""

from collections.abc import Callable

from flaky_tracker.diagnosis.scanning import RuleMatch, Window

# In lines parsed: about a second's work at first, and then three seconds for each GB.
_LINES_AT_FIRST, _LINES_PER_WINDOW = 10_000, 8
_NEIGHBOURS_PER_LINE = 4  # a line that is only glanced at costs less
_LAST_WORDS_BYTES = 8 * 1024


class Pace:
    """A skimmed window gives one line for each set of phrases. The log's end is never skimmed."""

    def __init__(self, lines_parsed: Callable[[], int], in_a_hurry: Callable[[], bool]) -> None:
        self._lines_parsed = lines_parsed
        self._in_a_hurry = in_a_hurry
        self._allowance = _LINES_AT_FIRST
        self._glances = 0
        self._window: Window | None = None
        self._seen: set[frozenset[int]] = set()

    def skims_next_window(self) -> bool:
        self._allowance += _LINES_PER_WINDOW
        return self._is_spent()

    def passes_over(self, sighting: RuleMatch) -> bool:
        window = sighting.window
        if window is not self._window:
            self._glances += self._window.glances if self._window else 0
            self._window, self._seen = window, set()
        if len(window.content) - sighting.start < _LAST_WORDS_BYTES or not self._is_spent():
            return False
        window.glances += 1  # else every window would be searched in full, and then passed over
        was_seen = sighting.matched in self._seen
        self._seen.add(sighting.matched)
        return was_seen

    def _is_spent(self) -> bool:
        glances = self._glances + (self._window.glances if self._window else 0)
        work = self._lines_parsed() + glances // _NEIGHBOURS_PER_LINE
        return work > self._allowance or self._in_a_hurry()
