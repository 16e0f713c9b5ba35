"""Issue drafts in Markdown. Text from logs, commits and users stays text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from flaky_tracker.hunts import Commit, ComparisonRow, Finding, Hunt
from flaky_tracker.markup import markdown_block, markdown_text, more, one_line
from nightowl_base.intervals import percent
from nightowl_base.wording import counted, short

# GitHub refuses a title past 256 characters and a body past 65,536.
_LONGEST_TITLE = 250
_MOST_ROWS = 40
_MOST_TESTS = 20
_LONGEST_EXCERPT = 8000


@dataclass(frozen=True)
class Draft:
    title: str  # plain text
    body: str

    def as_markdown(self) -> str:
        return f"# {markdown_text(self.title)}\n\n{self.body}\n"


def failure_draft(
    subject: str,
    fault: str,
    *,
    tests: Sequence[str],
    is_flaky: bool,
    is_reproduced: bool,
    description: Iterable[str],
    history: Iterable[str],
) -> Draft:
    """Fill in vLLM's form for a CI failure, as GitHub renders it. The last two are Markdown."""
    boxes = {
        "Flaky test": is_flaky,
        "Can reproduce locally": is_reproduced,
        "Caused by external libraries (e.g. bug in `transformers`)": False,
    }
    names = "\n".join(one_line(test, 300) for test in tests[:_MOST_TESTS])
    fields = {
        "Name of failing test": [markdown_block(names), more(len(tests), _MOST_TESTS, "test")],
        "Basic information": ["\n".join(f"- [{' x'[on]}] {box}" for box, on in boxes.items())],
        "🧪 Describe the failing test": description,
        "📝 History of failing test": history,
        "CC List.": ["_No response_"],
    }
    parts = (part for label, answer in fields.items() for part in (f"### {label}", *answer))
    title = f"[CI Failure]: {one_line(subject, 100)} - {one_line(fault, 135)}"
    return Draft(title, "\n\n".join(filter(None, parts)))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([markdown_text(str(c)) for c in r] for r in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def comparison_table(rows: Sequence[ComparisonRow]) -> str:
    header = ("lane", "check", "measure", "before", "after", "verdict", "evidence")
    return table(header, _comparison_cells(rows))


def _comparison_cells(rows: Sequence[ComparisonRow]) -> Iterator[Sequence[str]]:
    """A lane that gave nothing, for one reason, takes one line."""
    for lane in dict.fromkeys(row.lane for row in rows):
        own = [row for row in rows if row.lane == lane]
        if {(row.verdict, row.evidence) for row in own} == {("missing", own[0].evidence)}:
            checks = ", ".join(row.check for row in own)
            yield (lane, checks, "", "", "", "missing", own[0].evidence)
            continue
        for row in own:
            mark = row.verdict.upper() if row.verdict == "worse" else row.verdict
            figures = (row.before_text, row.after_text)
            yield (lane, row.check, row.measure, *figures, mark, row.evidence)


def hunt_draft(hunt: Hunt) -> Draft:
    blamed = short(hunt.blamed[0]) if hunt.verdict == "culprit" and hunt.blamed else None
    since = f"{', fixed by' if hunt.seeks_fix else ' since'} {blamed}" if blamed else ""
    what = f"{hunt.metric} moved" if hunt.metric else hunt.title or "a failure"
    finding = what if blamed else hunt.title or (hunt.verdict or hunt.status).replace("_", " ")
    subject = f"{one_line(hunt.check, 80)} on {hunt.lane}"
    is_about_a_change = hunt.kind in ("compare", "verify") or hunt.seeks_fix or hunt.metric
    if is_about_a_change or not hunt.faults:
        title = one_line(f"{subject}: {one_line(finding, 120)}{since}", _LONGEST_TITLE)
        return Draft(title, "\n\n".join(filter(None, [*_finding(hunt), *_evidence(hunt)])))
    return failure_draft(
        subject,
        f"{one_line(finding, 110)}{since}",
        tests=[hunt.check],
        is_flaky=any(0 < commit.failures < commit.runs for commit in hunt.commits),
        is_reproduced=True,
        description=_finding(hunt),
        history=_evidence(hunt),
    )


def _finding(hunt: Hunt) -> Iterator[str]:
    # A sentence at a time, since long text is clipped.
    for paragraph in (hunt.sentence, *hunt.notes):
        yield ". ".join(map(markdown_text, paragraph.split(". ")))
    chased = [fault for fault in hunt.faults if fault.signature == hunt.signature] or hunt.faults
    if chased and chased[0].excerpt:
        yield markdown_block(chased[0].excerpt[-_LONGEST_EXCERPT:])
    if hunt.script and hunt.serve:
        yield markdown_text(f"Attach {hunt.script}, from Nightowl's home. It shows the fault:")
        yield markdown_block(f"{hunt.serve}\npython3 reproduce.py http://127.0.0.1:8000", "sh")
    yield "To repeat it:"
    yield markdown_block(hunt.command, "sh")


def _evidence(hunt: Hunt) -> Iterator[str]:
    yield from _evidence_tables(hunt)
    yield markdown_text(f"Hunt {hunt.id}, on {hunt.host or 'an unnamed host'}. Runs: {hunt.runs}.")


def _evidence_tables(hunt: Hunt) -> Iterator[str]:
    told = [c for c in hunt.commits if c.runs or c.unjudgeable or c.commit in hunt.blamed]
    likeliest = sorted(told, key=lambda commit: -(commit.probability or 0))[:_MOST_ROWS]
    if hunt.rows:
        yield comparison_table(hunt.rows[:_MOST_ROWS])
        yield more(len(hunt.rows), _MOST_ROWS, "row")
    elif told:
        rows = [
            (
                commit.commit[:12],
                commit.subject,
                commit.unjudgeable or _measured(hunt, commit),
                "" if commit.probability is None else percent(round(commit.probability, 3)),
            )
            for commit in told
            if commit in likeliest
        ]
        yield table(["commit", "subject", hunt.metric or "failed", f"is the {hunt.sought}"], rows)
        yield more(len(told), len(rows), "commit")
    if hunt.findings:
        yield table(
            ["switch", "setting", hunt.metric or "failed", "effect"],
            ((f.switch, f.setting, _measured(hunt, f), f.effect) for f in hunt.findings),
        )
    if hunt.faults:
        shown = hunt.faults[:_MOST_ROWS]
        yield table(
            ["signature", "kind", "failure", "times"],
            ((fault.signature, fault.kind, fault.title, fault.failures) for fault in shown),
        )
        yield more(len(hunt.faults), len(shown), "signature")


def _measured(hunt: Hunt, found: Commit | Finding) -> str:
    if not hunt.metric:
        return f"{found.failures} of {found.runs}"
    return "" if found.level is None else f"{found.level:.5g} in {counted(found.runs, 'run')}"
