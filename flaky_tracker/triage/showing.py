"""Triage in words: for a terminal, and as Markdown for a comment or an annotation."""

from collections.abc import Iterator
from itertools import groupby

from flaky_tracker.markup import markdown_link, markdown_text, more, one_line
from flaky_tracker.triage.results import Triage, TriageRow
from nightowl_base.wording import listed

# GitHub refuses a comment past 65,536 characters.
_LONGEST_MARKDOWN = 60_000
_MOST_GROUPS = 30
_INDENT = " " * 15


def triage_lines(found: Triage) -> Iterator[str]:
    for rows in _alike(found.rows):
        row = rows[0]
        for each in rows:
            yield f"{row.verdict:<14} {one_line(each.check)} on {one_line(each.lane)}"
        yield from (_INDENT + one_line(text, 1000) for text in _details(row))
    if found.rows:
        yield ""
    yield found.summary


def triage_markdown(found: Triage) -> str:
    """Write the answer. A change's own text stays text, and mentions nobody."""
    headline, _, against = found.summary.partition(". ")
    blocks = [f"### {markdown_text(headline)}", markdown_text(against)]
    room, shown = _LONGEST_MARKDOWN, 0
    for rows in _alike(found.rows)[:_MOST_GROUPS]:
        block = _markdown_item(rows)
        if (room := room - len(block)) < 0:
            break
        blocks.append(block)
        shown += len(rows)
    blocks.append(more(len(found.rows), shown, "check"))
    blocks += [f"Warning: {markdown_text(text[:200])}" for text in found.warnings[:2]]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _alike(rows: list[TriageRow]) -> list[list[TriageRow]]:
    """Group the checks that one fault failed in the same way, which can be hundreds."""
    ranks = {verdict: rank for rank, verdict in enumerate(dict.fromkeys(r.verdict for r in rows))}

    def story(row: TriageRow) -> tuple[object, ...]:
        return ranks[row.verdict], row.lane, *_details(row)

    return [list(group) for _, group in groupby(sorted(rows, key=story), story)]


def _details(row: TriageRow) -> list[str]:
    return [row.title, row.evidence, *([row.culprit.sentence] if row.culprit else [])]


def _markdown_item(rows: list[TriageRow]) -> str:
    row, checks = rows[0], listed([markdown_text(each.check) for each in rows], "and")
    heading = f"**{row.verdict.replace('_', ' ')}** {checks} on {markdown_text(row.lane)}"
    title, *evidence = map(markdown_text, _details(row))
    lines = [f"- {heading} {markdown_link('job', row.url)}".rstrip(), f"“{title}”", *evidence]
    return "\\\n  ".join(lines)
