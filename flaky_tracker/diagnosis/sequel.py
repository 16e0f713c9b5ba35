"""What the program did after a line: whether it stopped there, or went on with its work."""

import re
from itertools import islice

from flaky_tracker.diagnosis.lines import Level, parse_line
from flaky_tracker.diagnosis.scanning import RuleMatch

_LINES_LOOKED_AT = 60
# A launcher, a shell or a test runner reports the end, or a traceback begins to.
_AN_END = re.compile(
    r"(?i:\bexit(?:ed|ing)?\b|\bdied\b|\bfailed\b|\bfailure\b|\berror\b|\bfatal\b|\babort)"
    r"|\wError\b|^Traceback \(|^(?:={3}|_{3}|-{3})|^make\b|above exception"
)
_WINDING_UP = re.compile(r"(?i)shut(?:ting)? ?down|clean(?:ing|ed)? ?up|stopp|terminat|closing")


def went_on(sighting: RuleMatch, spare_lines: int) -> bool:
    """Whether more than `spare_lines` of ordinary output came before any sign of an end."""
    for below in islice(sighting.following(), _LINES_LOOKED_AT):
        line = parse_line(below.raw)
        if line.level == Level.ERROR or (line.level > Level.WARNING and _AN_END.search(line.text)):
            return False
        is_aside = line.level == Level.WARNING or not line.text[:1].strip()
        spare_lines -= not is_aside and not _WINDING_UP.search(line.text)
        if spare_lines < 0:
            return True
    return False
