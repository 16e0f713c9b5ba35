"""A verdict as text: each attempt with its evidence, then the sentence and the next step."""

from collections.abc import Iterator

from flaky_tracker.records import Attempt, BrokenRule
from harness.run.verdict import Verdict
from nightowl_base.advice import repro_attempt_command
from nightowl_base.wording import counted, duration, listed, short_path

_INDENT = " " * 9


def summary_lines(verdict: Verdict) -> Iterator[str]:
    for attempt in verdict.attempts:
        yield from _attempt_lines(verdict, attempt)
    if verdict.attempts:
        yield ""
    yield verdict.sentence()
    unexcused = [a for a in verdict.attempts if a.outcome == "failed" and not verdict.is_excused(a)]
    if unexcused:
        options = [*verdict.places, *(["--on", "slurm"] if verdict.on_slurm else [])]
        yield f"Reproduce: {repro_attempt_command(unexcused[0].id, options)}"
    if verdict.triage:
        from flaky_tracker.triage.showing import triage_lines

        yield ""
        yield from triage_lines(verdict.triage)


def _attempt_lines(verdict: Verdict, attempt: Attempt) -> Iterator[str]:
    facts = [attempt.kind] if attempt.kind and attempt.kind != "unknown" else []
    if attempt.duration_seconds and attempt.outcome != "skipped":
        facts.append(duration(attempt.duration_seconds))
    lane = f" on {attempt.lane}" if attempt.lane != verdict.lane else ""  # it has several
    heading = f"{attempt.outcome:<8} {attempt.check}{lane}"
    yield f"{heading} ({', '.join(facts)})" if facts else heading
    yield _INDENT + attempt.message
    for broken in attempt.violations:
        yield from (_INDENT + line for line in _violation_lines(broken))
    unverified = (step for step in attempt.steps if step.status == "not_verified")
    # Cycles repeat a step under one reason, which is said once.
    for name, reason in dict.fromkeys((s.name.rpartition(": ")[2], s.detail) for s in unverified):
        yield f"{_INDENT}not verified: {name} ({reason})"
    for note in attempt.notes:
        yield f"{_INDENT}note: {note}"
    if attempt.id in verdict.excuses:
        yield _INDENT + verdict.excuses[attempt.id].sentence
    if attempt.diagnosis and attempt.logs and verdict.bundle:
        diagnosis = attempt.diagnosis
        log = attempt.logs.get(diagnosis.log or "") or _own_log(attempt)
        line = f":{diagnosis.line}" if diagnosis.log and diagnosis.line else ""
        yield f"{_INDENT}log: {short_path(verdict.bundle / log)}{line}"


def _own_log(attempt: Attempt) -> str:
    """A gate's evidence is in what the check wrote, and not in the engine's log."""
    return attempt.logs[
        min(attempt.logs, key=lambda name: (name == "trace", name.startswith("engine")))
    ]


def _violation_lines(broken: BrokenRule) -> Iterator[str]:
    word = "expected" if broken.expected else "violation"
    yield f"{word} {broken.signature}: {broken.title} ({counted(broken.count, 'time')})"
    where = "" if broken.request is None else f"request {broken.request}"
    if where and broken.neighbours:
        where += f", beside {listed(list(map(str, broken.neighbours)), 'and')}"
    yield f"  {broken.reason or ': '.join(filter(None, [where, broken.detail]))}"
