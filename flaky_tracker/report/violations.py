"""The rules that an attempt's traffic broke, each with its request and both answers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from flaky_tracker.records import Attempt, BrokenRule
from flaky_tracker.report.exchanges import ShownAnswer, StoredRequest, side_by_side
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_bytes

VIOLATIONS_LOG = "violations"
MOST_VIOLATIONS = 50
_MAX_BYTES = 64 * MIB
_SCORED = ("The answer", "Scored again, alone and cold")
_SPELT = ("The answer", "What its tokens spell")
_ALONE = ("In company", "Alone")
_TITLES = {
    "stream": ("Streamed", "Asked for whole"),
    "seed": _ALONE,
    "neighbours": _ALONE,
    "score": _SCORED,
    "alternatives": _SCORED,
    "pick": _SCORED,
    "text": _SPELT,
    "stop": _SPELT,
}
# The counts that an attempt of traffic records, in the order in which they are shown.
_EXERCISED = {
    "requests": "requests",
    "most_at_once": "at once, at most",
    "longest_tokens": "tokens in the longest",
    "preemptions": "preemptions",
    "cache_hits": "cached tokens",
    "aborts": "hang-ups",
    "pairs": "pairs of options",
}


class StoredViolation(msgspec.Struct, frozen=True):
    """A line of the log `violations`."""

    signature: str
    round: str = ""
    request: StoredRequest | None = None
    neighbours: list[StoredRequest] = []
    answer: Any = None
    other_answer: Any = None
    symptom: str = ""

    @property
    def is_death(self) -> bool:
        return self.symptom == "the engine died"


@dataclass(frozen=True)
class ShownViolation:
    broken: BrokenRule
    href: str | None  # of its place on the attempt's page of violations, from the site's root
    example: StoredViolation | None = None  # the first request that broke the rule so
    answers: list[ShownAnswer] = field(default_factory=list)
    problem: str = "it has no request with this signature"  # of the log, if there is no example


def read_violations(path: Path) -> dict[str, StoredViolation]:
    """Give the first line of each signature. Raises InputError, with a note as its cause."""
    try:
        lines = msgspec.json.Decoder(StoredViolation).decode_lines(read_bytes(path, _MAX_BYTES))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"damaged ({error})") from None
    return {line.signature: line for line in reversed(lines)}


def shown_violation(
    broken: BrokenRule, example: StoredViolation | None, href: str | None
) -> ShownViolation:
    if example is None or example.request is None:
        return ShownViolation(broken, href, example)
    titles = _TITLES.get(broken.rule, ("The answer", "What it was held against"))
    answers = side_by_side(example.answer, example.other_answer, titles)
    return ShownViolation(broken, href, example, answers)


def is_traffic(attempt: Attempt) -> bool:
    return "most_at_once" in attempt.metrics


def exercised(attempt: Attempt) -> list[tuple[float | None, str]]:
    """List what the traffic reached. None is something that the server does not count."""
    return [(attempt.metrics.get(name), label) for name, label in _EXERCISED.items()]
