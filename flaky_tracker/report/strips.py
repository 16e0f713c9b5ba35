"""Strips of outcomes. Each outcome has a shape of its own, so colour is never the only sign."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from flaky_tracker.index.packing import OUTCOMES
from flaky_tracker.markup import visible
from flaky_tracker.report.verdict import describe_outcomes

STRIP_ATTEMPTS = 30
_VACANT = len(OUTCOMES)  # a place with nothing in it
_PITCH = 6
# A run of passes, failures or skips is one dashed line; the others are drawn one by one.
_SHAPES = {"infra": "M{x} 13l2.2 -10l2.2 10z", "missing": "M{x}.5 2.5h3v11h-3z"}
_RUNS = re.compile(rb"(.)\1*", re.DOTALL)


class NightMark(NamedTuple):
    """A mark that stands for a whole night, and what its card says."""

    outcome: str
    title: str
    detail: str
    href: str | None  # from the site's root


@lru_cache(maxsize=4096)
def strip(codes: bytes, places: int = STRIP_ATTEMPTS) -> Markup:
    """`codes` index OUTCOMES, oldest first. The newest stands at the right edge."""
    codes = codes[-places:].rjust(places, bytes([_VACANT]))
    paths: dict[str, str] = {}
    for run in _RUNS.finditer(codes):
        outcome, (start, end) = (*OUTCOMES, "vacant")[run[0][0]], run.span()
        if outcome in _SHAPES:
            path = "".join(_SHAPES[outcome].format(x=n * _PITCH) for n in range(start, end))
        else:
            path = f"M{start * _PITCH} 8h{(end - start) * _PITCH - 2}"
        paths[outcome] = paths.get(outcome, "") + path
    counts: dict[str, int] = {outcome: codes.count(n) for n, outcome in enumerate(OUTCOMES)}
    latest = f"; latest {OUTCOMES[codes[-1]]}" if codes[-1] != _VACANT and places > 1 else ""
    width = places * _PITCH - 1
    return Markup(
        f'<svg class="strip" width="{width}" height="16" viewBox="0 0 {width} 16" '
        'preserveAspectRatio="none" role="img" '
        f'aria-label="{describe_outcomes(counts) or "nothing"}{latest}">'
        + "".join(f'<path class="{outcome}" d="{path}"/>' for outcome, path in paths.items())
        + "</svg>"
    )


def strip_of(outcomes: Iterable[str | None], places: int = STRIP_ATTEMPTS) -> Markup:
    codes: dict[str | None, int] = {outcome: code for code, outcome in enumerate(OUTCOMES)}
    return strip(bytes(codes.get(outcome, _VACANT) for outcome in outcomes), places)


def linked_strip(marks: Sequence[NightMark | None]) -> Markup:
    """Draw nights, oldest first, whose marks open a card. None is a place with nothing in it."""
    marks = marks[-STRIP_ATTEMPTS:]
    cards = [m and (m.outcome, visible(m.title), visible(m.detail), m.href) for m in marks]
    return Markup('<button type="button" class="marks" data-nights="{}">{}</button>').format(
        msgspec.json.encode(cards).decode(), strip_of(m.outcome if m else None for m in marks)
    )
