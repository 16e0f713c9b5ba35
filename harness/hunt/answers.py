"""A hunt's answer as text, as JSON and as an exit status."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from flaky_tracker.home import Home
from flaky_tracker.hunt_offers import advice, next_commands
from flaky_tracker.hunts import Commit, Finding, Hunt
from harness.hunt.core.session import Answer
from harness.hunt.core.storage import draft_path
from nightowl_base.exits import Exit, exit_for
from nightowl_base.intervals import describe_rate, percent
from nightowl_base.wording import counted, short_path

_MOST_ROWS = 12


def exit_of(hunt: Hunt) -> Exit:
    # A repro is inconclusive only when too little could run.
    ran_nothing = hunt.kind == "repro" and hunt.verdict == "inconclusive"
    verdict = "incomplete" if ran_nothing else hunt.verdict or "inconclusive"
    if hunt.kind == "shrink" and verdict == "not_reproduced":  # there, it answers nothing
        verdict = "inconclusive"
    return exit_for(verdict, interrupted=hunt.status == "interrupted")


def answer_as_json(answer: Answer, home: Home) -> dict[str, Any]:
    hunt = answer.hunt
    shared = ("verdict", "check", "lane", "signature", "title", "runs", "notes", "resume")
    return {
        **{key: getattr(hunt, key) for key in shared},
        "summary": hunt.sentence,
        **answer.details,
        "faults": [msgspec.structs.asdict(fault) for fault in hunt.faults],
        "interrupted": hunt.status == "interrupted",
        "hunt": hunt.id,
        "draft": draft_path(home, hunt),
    }


def answer_lines(answer: Answer, home: Home) -> Iterator[str]:
    hunt = answer.hunt
    for table in (_commit_rows(hunt), _finding_rows(hunt)):
        if table[1:]:
            yield from _aligned(table)
            yield ""
    yield "Interrupted. " * (hunt.status == "interrupted") + hunt.sentence
    if hunt.kind == "repro":
        yield from _fault_lines(hunt, answer.details["attempts"], home)
    yield from hunt.notes
    if hunt.trace and hunt.script:
        yield f"Trace:  {short_path(home.folder / hunt.trace)}"
        yield f"Server: {hunt.serve}"
        script = shlex.quote(short_path(home.folder / hunt.script))
        yield f"Script: python3 {script} http://127.0.0.1:8000"
    if not hunt.resume and (step := advice(hunt)):
        yield step
    yield from (f"{label}: {command}" for label, command in next_commands(hunt, home))
    if hunt.faults:
        yield f"Issue draft: {short_path(draft_path(home, hunt))}"


def _fault_lines(hunt: Hunt, attempts: int, home: Home) -> Iterator[str]:
    for fault in hunt.faults[:_MOST_ROWS]:
        share = f" ({describe_rate(fault.failures, attempts)})" if hunt.faults[1:] else ""
        yield f'  {fault.failures:,} x "{fault.title}", signature {fault.signature}{share}'
        yield f"    logs: {short_path(home.bundle(hunt.id).folder / 'logs' / fault.attempt)}"
    if left := len(hunt.faults[_MOST_ROWS:]):
        yield f"  and {counted(left, 'more signature')}"


def _commit_rows(hunt: Hunt) -> Sequence[Sequence[str]]:
    """The commits that were run, in order; of many, those nearest to the likeliest."""
    if hunt.kind != "bisect":
        return []
    told = [c for c in hunt.commits if c.runs or c.unjudgeable or (c.probability or 0) >= 0.05]
    leader = max(range(len(told)), key=lambda index: told[index].probability or 0, default=0)
    start = max(0, min(leader - _MOST_ROWS // 2, len(told) - _MOST_ROWS))
    return [
        ("commit", hunt.metric or "failed", "fix" if hunt.seeks_fix else "culprit", "subject")
    ] + [
        (
            commit.commit[:12],
            _showing(hunt, commit) if commit.runs or not commit.unjudgeable else "-",
            "" if commit.probability is None else percent(round(commit.probability, 3)),
            commit.subject[:72] + (f" ({commit.unjudgeable[:100]})" if commit.unjudgeable else ""),
        )
        for commit in told[start : start + _MOST_ROWS]
    ]


def _finding_rows(hunt: Hunt) -> Sequence[Sequence[str]]:
    return [("switch", hunt.metric or "failed", "effect", "setting")] + [
        (finding.switch, _showing(hunt, finding), finding.effect, finding.setting)
        for finding in hunt.findings
    ]


def _showing(hunt: Hunt, arm: Commit | Finding) -> str:
    if not hunt.metric:
        return f"{arm.failures} of {arm.runs}"
    return "-" if arm.level is None else f"{arm.level:.5g} in {counted(arm.runs, 'run')}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
