"""The Python frames of an exception or of a crash, and the one among them that tells it apart."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from flaky_tracker.diagnosis.lines import parse_line
from flaky_tracker.diagnosis.scanning import RuleMatch

CRASHING_THREAD = "Current thread 0x"  # how faulthandler marks it
_LINES_READ = 80
_FRAME = re.compile(r'File "(?P<file>[^"]+)", line \d+,? in (?P<function>\S+)')
_PYTEST_FRAME = re.compile(r"(?P<file>\S+\.py):\d+: (?:in (?P<function>\S+)$|\w+$)")
# Every call passes through these, whoever made it.
_SHARED = re.compile(
    r"[/\\](?:torch|triton|numpy|ctypes|unittest|_pytest)[/\\]|[/\\]python3[\d.]*[/\\](?!\w+-packages)|^<"
)
_CLEAN_UP = re.compile(r"(?i)__del__|__a?exit__|shutdown|close|clean|tear_?down|destroy")
_FROM_NATIVE_CODE = re.compile(r"\S+\.(?:c|cc|cpp|cu|cuh|h|m):\d+: (?!warning|note)\w")
_OF_A_BACKTRACE = re.compile(r"^\s*$|0x[0-9a-f]+|^#\d|^\[|ptrace|No stack|not being run")


class Frame(NamedTuple):
    file: str
    function: str = ""
    source: str = ""


def crash_site(heading: RuleMatch) -> str | None:
    """Name the frame in which the thread that faulthandler lists below `heading` crashed."""
    frames = []
    for below in islice(heading.following(), _LINES_READ):
        text = parse_line(below.raw).text.strip()
        if frame := _FRAME.match(text):
            frames.append(Frame(frame["file"], frame["function"]))
        elif not text or text.startswith("Thread 0x"):
            break
    return _named(_own(frames))


def innermost_own_frame(traceback: list[str]) -> str | None:
    """Name the last of the program's own frames in these lines."""
    found = (_FRAME.search(line) for line in reversed(traceback))
    return _named(_own(Frame(frame["file"], frame["function"]) for frame in found if frame))


def _named(frame: Frame | None) -> str | None:
    return frame and "{} ({})".format(frame.function, re.split(r"[/\\]", frame.file)[-1])


def raising_frame(exception: RuleMatch) -> Frame | None:
    """The innermost of an exception's frames that is the program's own."""
    frames, source = [], ""
    for line in map(parse_line, reversed(exception.before(_LINES_READ))):
        text = line.text.strip()
        if text.startswith("Traceback (") or re.match("_{3} ", text) or line.raised:
            break
        if frame := _FRAME.match(text) or _PYTEST_FRAME.match(text):
            frames.append(Frame(frame["file"], frame["function"] or "", source))
            source = ""
        elif not frames and re.match(" {0,2}>  ", line.text):
            return Frame(_file_below(exception), source=text[1:].strip())
        elif line.text.startswith("    ") and text.strip("^~"):
            source = text
    return _own(frames)


def is_cleaning_up(exception: RuleMatch) -> bool:
    frame = raising_frame(exception)
    return frame is not None and _CLEAN_UP.search(frame.function) is not None


def said_before_aborting(abort: RuleMatch) -> RuleMatch | None:
    """Find the line with which native code gave up, just above `abort` or above its backtrace."""
    for above in abort.preceding(_LINES_READ):
        text = parse_line(above.raw).text
        if _FROM_NATIVE_CODE.match(text):
            return above
        if not _OF_A_BACKTRACE.search(text):
            break
    return None


def _file_below(exception: RuleMatch) -> str:
    lines = (parse_line(below.raw).text for below in islice(exception.following(), _LINES_READ))
    return next((frame["file"] for frame in map(_PYTEST_FRAME.match, lines) if frame), "")


def _own(innermost_first: Iterable[Frame]) -> Frame | None:
    return next((frame for frame in innermost_first if not _SHARED.search(frame.file)), None)
