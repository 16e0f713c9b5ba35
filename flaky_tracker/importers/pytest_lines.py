"""The forms of the lines that pytest prints, with those that PyTorch and plugins add."""

import re

_WORD = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
_FILE = r"[\w./\\-]{1,500}\.\w{1,8}"
_NODE = rf"{_FILE}::[^\s\[]{{1,1000}}(?:\[.{{0,20000}}?\](?:@\S+)?)?(?=\s|$)"
_SECONDS = r"(?: \[[\d.]+s\])?"  # PyTorch adds them to each result
_TAIL = rf"{_SECONDS}(?: \((?P<reason>.*)\))?\s*(?:\[ *\d+(?:%|/\d+)\]|[\d.]+[mu]?s)?$"
TEST = re.compile(rf"(?P<node>{_NODE})(?: <- \S+)?\s*(?P<rest>.*)")
WORKER = re.compile(rf"\[gw\d+\](?: \[[ \d%/]+\])? (?P<word>{_WORD}){_SECONDS} (?P<node>{_NODE})")
STATUS = re.compile(rf"(?P<word>{_WORD}){_TAIL}")
# With -s the word may touch the test's own output. ERROR also begins the engine's log lines.
TOUCHING = re.compile(r"^(PASSED|FAILED|RERUN)(?=[A-Z\[(])|[^\sA-Z_](PASSED|FAILED|RERUN)$")
SUMMARY = re.compile(
    rf"(?P<word>{_WORD}){_SECONDS} (?P<node>{_NODE}|{_FILE}(?= - |$))(?: - (?P<why>.*))?"
)
# pytest 9 puts a subtest's label behind its word, and the pytest-subtests plugin before it.
SUBTEST = re.compile(r"(?:^|[\s)\]])SUB(?P<word>PASS|FAIL|SKIP|XFAIL|XPASS)(?:P?ED)?(?=[\s(\[]|$)")
NAMED_TEST = re.compile(rf"(?<!\S)(?P<node>{_NODE})(?: - (?P<why>.*))?")
_PYTORCH_RERUN = "('RERUN', {'yellow': True})"
_RETRY = re.compile(r"(?<!\S)RETRY(?=\s*(?:\[ *\d+%\])?$)")  # the pytest-retry plugin's word
HEADING = re.compile(r"=+ (.+) =+")
TRACEBACK = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*|_+[^_ ].*) _+")
TOTALS = re.compile(
    r"(?:=+ )?(\d+ (?:passed|failed|skipped|x\w+ed|deselected|errors?|warnings?|subtests \w+)"
    r"(?:, \d+ [a-z ]+)*"
    r"|no tests ran) in [\d.]+ ?s(?:econds)?(?: \([\w:, ]+\))?(?: =+)?"
)
START = re.compile(r"=+ test session starts =+$")


def with_plain_reruns(line: str) -> str:
    """Write each plugin's word for a failed try as `RERUN`."""
    line = line.replace(_PYTORCH_RERUN, "RERUN")
    return _RETRY.sub("RERUN", line) if "RETRY" in line and "::" in line else line
