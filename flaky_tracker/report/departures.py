"""The questions and tokens on which an attempt departed from its baseline."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import msgspec

from flaky_tracker.records import Attempt
from flaky_tracker.report.logs import Logs
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes

SHOWN_ROWS = 10
_MAX_BYTES = 32 * MIB


class StoredFlip(msgspec.Struct, frozen=True):
    """A line of the log `flipped`."""

    flip: Literal["lost", "gained"]
    question: str
    score: str = "accuracy"
    expected: str = ""
    answer: str = ""
    baseline_answer: str = ""


class StoredDivergence(msgspec.Struct, frozen=True):
    """A line of the log `diverged`."""

    context: str
    token: str
    logprob: float
    baseline_logprob: float


Line = TypeVar("Line", StoredFlip, StoredDivergence)


@dataclass(frozen=True)
class Departures(Generic[Line]):
    attempt: Attempt
    lines: list[Line]  # the first few, which are the worst
    total: int
    problem: str = ""


def departures(
    attempts: list[Attempt], logs: Logs, name: str, kind: type[Line]
) -> list[Departures[Line]]:
    found = []
    for attempt in (attempt for attempt in attempts if name in attempt.logs):
        try:
            lines = read_bytes(logs.locate(attempt, name), _MAX_BYTES).splitlines()
            shown = [msgspec.json.decode(line, type=kind) for line in lines[:SHOWN_ROWS]]
            found += [Departures(attempt, shown, len(lines))] if lines else []
        except InputError as error:
            found.append(Departures(attempt, [], 0, error.cause))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            found.append(Departures(attempt, [], 0, f"damaged ({error})"))
    return found
