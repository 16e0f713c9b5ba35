"""The verdict on a comparison's rows, and the Markdown for a pull request."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from flaky_tracker.drafts import comparison_table
from flaky_tracker.hunts import ComparisonRow, Mark
from flaky_tracker.markup import markdown_text

# The first mark that any row has gives the verdict.
_VERDICTS = {
    "worse": "worse",
    "missing": "incomplete",
    "undecided": "inconclusive",
    "better": "better",
    "same": "same",
}


def verdict_of(rows: Sequence[ComparisonRow]) -> str:
    marks = {row.verdict for row in rows} or {"missing"}
    return next(verdict for mark, verdict in _VERDICTS.items() if mark in marks)


def sentence_of(verdict: str, rows: Sequence[ComparisonRow], before: str, after: str) -> str:
    counts = Counter(row.verdict for row in rows)
    marks = ", ".join(f"{counts[mark]} {mark}" for mark in get_args(Mark) if counts[mark])
    lanes = ", ".join(dict.fromkeys(row.lane for row in rows))
    where = f" on {lanes}: {marks}" if rows else ": nothing was due"
    return f"{verdict.capitalize()}: {after[:12]} against {before[:12]}{where}."


def next_step_of(rows: Sequence[ComparisonRow]) -> str | None:
    undecided = [row for row in rows if row.verdict == "undecided"]
    if any(row.measure == "failures" for row in undecided):
        return "For a check that fails only at times, see `nightowl verify --help`."
    if undecided:
        return "To settle undecided rows, raise --rounds (speed) or ask more questions (accuracy)."
    return None


def markdown(sentence: str, rows: Sequence[ComparisonRow]) -> str:
    parts = [f"**{markdown_text(sentence)}**", comparison_table(rows), next_step_of(rows)]
    return "\n\n".join(filter(None, parts))
