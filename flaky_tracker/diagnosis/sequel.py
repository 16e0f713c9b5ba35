"""What the program did after a line: whether it stopped there, or went on with its work."""

import re
from itertools import islice

from flaky_tracker.diagnosis.lines import Level, parse_line
from flaky_tracker.diagnosis.scanning import RuleMatch

_LINES_LOOKED_AT = 40
_SPARE_AFTER_LAST_WORDS = 2
_AN_EXIT = re.compile(r"(?i)\bexit(?:ed|ing)?\b|\bdied\b|\baborted\b|core dumped|^make\b|^FAILED")
# Something else goes wrong, a traceback begins, or a test runner turns to its report.
_MORE_TROUBLE = re.compile(
    r"(?i:\b(?:failed|failure|error|fatal|unable|cannot)\b)|\wError\b"
    r"|^Traceback \(|^(?:={3}|_{3}|-{3})|above exception"
)
_WINDING_UP = re.compile(r"(?i)shut(?:ting)? ?down|clean(?:ing|ed)? ?up|stopp|terminat|closing")
_ANOTHER_GO = re.compile(r"(?i)\bretrying\b|^Traceback \(")


def went_on(sighting: RuleMatch, spare_lines: int) -> bool:
    """Whether more than `spare_lines` of ordinary output came before any further trouble."""
    return _has_ordinary_sequel(sighting, spare_lines, until_trouble=True)


def stopped_at(sighting: RuleMatch) -> bool:
    """Whether only more trouble and winding up lie between the line and the program's end."""
    return not _has_ordinary_sequel(sighting, _SPARE_AFTER_LAST_WORDS, until_trouble=False)


def _has_ordinary_sequel(sighting: RuleMatch, spare_lines: int, *, until_trouble: bool) -> bool:
    for below in islice(sighting.following(), _LINES_LOOKED_AT):
        line = parse_line(below.raw)
        is_loud = line.level > Level.WARNING
        is_trouble = line.level == Level.ERROR or (is_loud and _MORE_TROUBLE.search(line.text))
        if (is_loud and _AN_EXIT.search(line.text)) or (is_trouble and until_trouble):
            return False
        is_aside = is_trouble or line.level == Level.WARNING or not line.text[:1].strip()
        spare_lines -= not is_aside and not _WINDING_UP.search(line.text)
        if spare_lines < 0 or (not until_trouble and _ANOTHER_GO.search(line.text)):
            return True
    return False
