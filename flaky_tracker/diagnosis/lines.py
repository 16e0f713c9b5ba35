"""Peel the prefixes off a log line, and tell what sort of line is left."""

import re
from enum import IntEnum
from typing import NamedTuple


class Level(IntEnum):
    INFO = 0
    WARNING = 1
    UNSTATED = 2
    ERROR = 3


_LEVELS = {
    **dict.fromkeys(("TRACE", "DEBUG", "INFO", "NOTICE", "I"), Level.INFO),
    **dict.fromkeys(("WARNING", "WARN", "W"), Level.WARNING),
    **dict.fromkeys(("ERROR", "CRITICAL", "FATAL", "E", "F"), Level.ERROR),
}
_LEVEL = "TRACE|DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL"
_TIME = r"(?:(?:\d{4}[-/])?\d\d[-/]\d\d[T :])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"

_ESCAPES = re.compile(
    r"\x1b?_bk;t=\d+\x07?|\x1b\][^\x07\x1b]{0,200}(?:\x07|\x1b\\)|\x1b\[[0-9;?]*[A-Za-z]"
    r"|(?:\^\[|\u241b|\ufffd)?\[\d{1,2}(?:;\d{1,3}){0,4}m(?![\]s])|[\x00-\x08\x0b-\x1f\x7f\ufeff]"
)
_PROGRESS_BAR = re.compile(
    r"\d+ \[[\d:]+<[^\]]{0,160}\]|\dit \[[\d:]+, [^\]]{0,160}\]|\d%\|[ #\d\u2580-\u259f]*\|?"
)
# Each layer takes one space with it, so that source code keeps its indentation.
_PREFIX = re.compile(
    rf"""(?:
      [^\t]{{1,200}}\t[^\t]{{1,200}}\t(?=\d{{4}}-)          # gh run view --log: job, step
    | \ *\[?{_TIME}(?:\ (?:[A-Z]{{2,4}}\d+\ ?)+)?\]?(?:\ -)?:?(?:\ std(?:out|err)\ [FP])?
    | [A-Z][a-z]{{2}}\ +\d+\ {_TIME}(?:\ [\w.-]+\ (?:kernel|[\w.-]+\[\d+\]):)?    # syslog
    | \ {{0,3}}\d{{1,4}}:(?=\ |$) | \#\d+\ \d+\.\d+(?=\ |$)  # srun --label; docker build
    | \ *\|(?=\ |$) | [\w.-]{{1,60}}\ +\|(?=\ |$)           # a browser copy; docker compose
    | \ *\([^()]{{0,80}}pid=\d+[^()]{{0,40}}\)              # vLLM's and Ray's processes
    | \ *\[(?:rank|default|gw)\ ?\d+\]:?
    | \[?(?P<glog>[IWEF])(?:\d{{3,4}}\ [\d:.]+)?\ (?:\d+\ )?[^\s\]]+:\d+\]
    | (?:-\ )?\[?(?P<level>{_LEVEL})\]?(?::[\w.]+:(?!\ )|:\ *|\ +-(?=\ )|(?=\ ))
    | [\w.]+\ -(?=\ (?:{_LEVEL})\ )                         # a logger's name
    | \[?[\w./-]+\.py:\d+\]
    | \#\#\[(?P<github>error|warning|debug)\]
    | \ {{0,2}}(?P<pytest>E)(?:\ {{3,}}|$)
    | (?<=ERROR\ )[\w./-]+\.py\ -(?=\ )                     # a module that pytest cannot collect
    | (?P<summary>(?:FAILED\ (?:\[[\d.]+s\]\ )?)?)
      [\w./-]+\.py::[^\s\[]+(?:\[.*?\](?=\ |$))?(?:\ -(?=\ ))?
    | [\w.]+\ :(?=\ \S)                                     # PowerShell: `python : message`
    | [\d.]+s\ (?:setup|call|teardown)\ +                   # pytest's slowest tests
    | \[[\w\ ./:%-]{{1,80}}\]:?(?=\ )                       # a pod, a stage, the uptime
    )[\ \t]?""",
    re.VERBOSE,
)
# The first release did not know these, and so signed their lines otherwise.
_LATER_PREFIX = re.compile(
    r"""(?:
      \[(?P<level>[IWE]|debug|info|notice|warning|error)\](?=\ )
    | \[(?:TensorRT-LLM|TRT-LLM|TRT)\](?=\[)
    | \d+\.\d\d\.\d{3}\.\d{3}(?:\ (?P<ggml>[IWE]))?(?=\ )    # llama.cpp's clock and level
    | \++(?=\ Timeout\ \+)                                  # pytest-timeout's banner
    )\ ?""",
    re.VERBOSE,
)
_JSON_LEVEL = re.compile(rf'"(?:level|levelname|severity)": ?"({_LEVEL})"', re.IGNORECASE)
_WARNING = re.compile(r"(?:\S+:\d+: )?\w*Warning\b|\[?warn(?:ing)?[:\]]", re.IGNORECASE)

_EXCEPTION = re.compile(
    r"(?:what\(\): +\S|(?:[A-Za-z_]\w*\.)*(?:(?:[A-Z]\w*)?(?:Error|Exception)|gaierror|(?<=\.)error"
    r"|[A-Z]\w*(?:Timeout|Expired|Failure|Exceeded|NotFound|IsEnabled)|Failed|OutOfResources)"
    r"(?:\(\w+\))?(?::(?!:)|$))"
)
_CODE = re.compile(
    r"""(?:>|\$|\++)\s|\s*(?:\#(?!\d)|File\ "|raise\ |except\b|(?:el)?if\ .*:$|with\ .*:$|return\b
    |def\ |class\ |import\ |from\ \S+\ import|assert\ |@\w|[frb]?["'][^"']*["']\s*[,)]*$|\"\"\"
    |(?<=\ {8})\w+:\ |(?<=\ {4})\w+:\ (?:[Ii]f|[Ww]hen)\   # a docstring's list of exceptions
    |[\w.]+\ =\ |[A-Z_0-9]+=
    |(?:print|echo|export|(?:logger|pytest|warnings)\.\w+)[(\ ])""",
    re.VERBOSE,
)
_NO_EVENT = re.compile(  # a test that did not fail, or what a model read or wrote
    r"(?:^|\s)(?:PASSED|SKIPPED|XFAIL|XPASS)\b|\.\.\. ok$|^(?:Prompt|Generated text|Output): "
)
# Finds most harmless lines without the cost of peeling them.
_QUIET_LEVEL = re.compile(rb" \d\d-\d\d (?:(?<=INFO .{6})|(?<=WARNING .{6})|(?<=DEBUG .{6}))")


class Line(NamedTuple):
    text: str  # without its prefixes
    level: Level = Level.UNSTATED
    reported: bool = False  # pytest gives it as the reason that a test failed
    summary: bool = False  # from pytest's closing list, which cuts messages short
    raised: bool = False  # a traceback ends on it
    later: bool = False  # it has a prefix that the first release did not know

    @property
    def quotes_code(self) -> bool:
        """Source in a traceback, an echoed command or a variable: words, not events."""
        return not self.reported and _CODE.match(self.text) is not None


def plainly_harmless(raw: bytes) -> bool:
    quiet = _QUIET_LEVEL.search(raw, 0, 250) or b" PASSED " in raw
    return bool(quiet) and b"%|" not in raw


def plain_text(raw: bytes) -> str:
    """What a terminal would show: the last redrawing of the line, without colours."""
    last_drawn = raw.rstrip(b"\r").rpartition(b"\r")[2]
    return _ESCAPES.sub("", last_drawn.decode(errors="replace")).rstrip()


def parse_line(raw: bytes, *, as_released: bool = False) -> Line:
    text = plain_text(raw)
    if ("%" in text or "it [" in text) and (bars := list(_PROGRESS_BAR.finditer(text))):
        # What follows a bar on its line was written by someone else.
        text = text[bars[-1].end() :].lstrip() or text
    level, reported, summary, position = Level.UNSTATED, False, False, 0
    later = False
    while True:
        if not as_released and (prefix := _LATER_PREFIX.match(text, position)):
            stated, later = prefix["level"] or prefix["ggml"], True
        elif prefix := _PREFIX.match(text, position):
            stated = prefix["level"] or prefix["glog"] or prefix["github"]
            summary |= bool(prefix["summary"])
            reported |= summary or bool(prefix["pytest"])
        else:
            break
        level, position = _LEVELS[stated.upper()] if stated else level, prefix.end()
    text = text[position:].partition(" [repeated ")[0]  # Ray counts equal lines
    if reported:
        level = Level.ERROR
    elif text.startswith("{") and (in_json := _JSON_LEVEL.search(text)):
        level = _LEVELS[in_json[1].upper()]
    elif level == Level.UNSTATED and _NO_EVENT.search(text) and not _EXCEPTION.match(text):
        level = Level.INFO
    elif level == Level.UNSTATED and _WARNING.match(text.lstrip()):
        level = Level.WARNING
    raised = _EXCEPTION.match(text.lstrip()) or (reported and text.startswith("assert "))
    return Line(text, level, reported, summary, bool(raised), later)
