"""One row of the table that recognises faults."""

from dataclasses import dataclass
from enum import Enum, auto

from flaky_tracker.diagnosis.lines import Level

HARMLESS = "none"


class Weight(Enum):
    """How much a line says about the cause."""

    SPECIFIC = auto()  # names a fault
    VAGUE = auto()  # names a kind that other faults also bring about
    EXCEPTION = auto()  # an exception that no rule knows
    CONSEQUENCE = auto()  # something died, of a cause stated elsewhere
    ERROR_LINE = auto()  # says that something failed, outside any traceback


@dataclass(frozen=True)
class Rule:
    """A line fits when it contains one of the phrases and meets every other condition."""

    kind: str
    title: str | None  # `{name}` takes a group of the pattern; None takes the line itself
    contains: tuple[str, ...]  # in any letter case
    pattern: str | None = None  # searched in the line, without its prefixes
    unless: str | None = None
    stack: str | None = None  # searched in the innermost frames above an exception
    whole_stack: bool = False  # search all of the traceback's frames instead
    weight: Weight = Weight.SPECIFIC
    symptom: bool = False
    needs_error: bool = False  # the phrase is everyday English, so the line must report an error
    lowest_level: Level = Level.UNSTATED
    later: bool = False  # the first release did not have it, and so signed its lines otherwise
