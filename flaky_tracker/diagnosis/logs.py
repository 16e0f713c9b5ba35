"""Run a whole log through the rules."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.diagnosis.findings import ALARMING, UNKNOWN_ERROR, LogFinding, describe
from flaky_tracker.diagnosis.lines import Level, parse_line
from flaky_tracker.diagnosis.pace import Pace
from flaky_tracker.diagnosis.reading import BLOCK_BYTES, DamagedLogError
from flaky_tracker.diagnosis.scanning import RuleMatch, Window, sightings
from flaky_tracker.diagnosis.signatures import normalise_as_released
from flaky_tracker.diagnosis.story import Story
from flaky_tracker.diagnosis.surroundings import ProgramEnd
from flaky_tracker.diagnosis.table import RuleTable
from flaky_tracker.records import Diagnosis

_TAIL_LINES, _TAIL_CHARACTERS = 40, 16 * 1024
_NO_MESSAGE = re.compile(r'\s*(?:at |File "|Traceback \(|[\W_]*$)|\S+:\d+: (?:in )?\w+$')
_COMPLAINT = re.compile(r"(?i)expected|assert|mismatch|cannot|could not|not found|denied")


def rule_table(paths: Sequence[Path]) -> RuleTable:
    """Compiled once for each version of the users' files."""
    return _compile(tuple((path.absolute(), _version(path)) for path in paths))


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None  # loading it names the cause
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=4)
def _compile(files: tuple[tuple[Path, object], ...]) -> RuleTable:
    if not files:
        return RuleTable([])
    from flaky_tracker.diagnosis.user_rules import load_rules

    return RuleTable([rule for path, _ in files for rule in load_rules(path)])


def text_blocks(text: str) -> Iterator[bytes]:
    for start in range(0, len(text), BLOCK_BYTES):
        yield text[start : start + BLOCK_BYTES].encode(errors="replace")


def diagnose_blocks(
    blocks: Iterable[bytes],
    table: RuleTable,
    *,
    known_error: bool = False,
    end: ProgramEnd = "exit",
    in_a_hurry: Callable[[], bool] = lambda: False,
) -> Diagnosis | None:
    story = Story(table, known_error=known_error)
    pace = Pace(lambda: story.lines_parsed, in_a_hurry)
    try:
        for sighting in sightings(blocks, table.matcher, pace.skims_next_window):
            if not pace.passes_over(sighting):
                story.read(sighting)
    except DamagedLogError:
        # A killed job leaves half a file. A fault in it stands; the lack of one proves nothing.
        if story.diagnosis() is None:
            raise
    return story.diagnosis(end)


def diagnose_last_words(text: str) -> Diagnosis | None:
    """For a failure whose text fits no rule: its last complaint, or else its last message."""
    text = text.rstrip()
    tail = text[-_TAIL_CHARACTERS:].encode(errors="replace")
    first_line = text.count("\n", 0, max(0, len(text) - _TAIL_CHARACTERS)) + 1
    window, end = Window(tail, 0, len(tail), first_line), len(tail)
    chosen = None
    for raw in reversed(tail.rsplit(b"\n", _TAIL_LINES)[-_TAIL_LINES:]):
        sighting = RuleMatch(window, end - len(raw), end)
        end -= len(raw) + 1
        line = parse_line(sighting.raw, as_released=True)  # so that its signature stays
        if line.level < Level.UNSTATED or _NO_MESSAGE.match(line.text):
            continue
        complains = ALARMING.search(line.text) or _COMPLAINT.search(line.text)
        if complains or not chosen:
            chosen = LogFinding(UNKNOWN_ERROR, line, sighting, sighting.line_number, chain=0)
        if complains:
            break
    if chosen is None:
        return None
    found, former = describe(chosen, None), describe(chosen, None, normalise_as_released)
    return replace(found, formerly=tuple({former.signature} - {found.signature}))
