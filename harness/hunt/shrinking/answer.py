"""What a shrink has found: its verdict, its trace and its script."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evals.traffic.rules.witness import Noise
from evals.traffic.trace_file import TracedFault, TraceFile, encode_trace
from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.engine.launch import ServerRequest, option_name, server_command, split_options
from harness.hunt.core.fast_starts import was_forked
from harness.hunt.core.session import Answer
from harness.hunt.decide.repro import rate_ruled_out
from harness.hunt.repro import describe_unjudged
from harness.hunt.shrinking.procedure import BEFORE, MEASURING
from harness.hunt.shrinking.question import ShrinkQuestion
from harness.hunt.shrinking.script import script_for
from harness.hunt.shrinking.trial import Trial
from harness.matrix.job import Job
from nightowl_base.counts import Counts
from nightowl_base.intervals import describe_rate, percent
from nightowl_base.secrets import Masker
from nightowl_base.textfile import write_atomically
from nightowl_base.wording import counted

_RELIABLE = 0.9
_SCRIPTS_PORT = 8000


def conclude(home: Home, failure: Attempt | None, hunt: Hunt, question: ShrinkQuestion) -> Answer:
    """Write the result, or else the smallest trace that has failed so far."""
    procedure, first = question.procedure, question.chase.first
    before, after = _counts(question, BEFORE), _counts(question, MEASURING)
    failing = [trial for trial, _, failed in question.runs if failed]
    best = procedure.result or min(failing, key=lambda trial: len(trial.content), default=None)
    fault = first.diagnosis if first else question.chase.recorded
    hunt = replace(hunt, signature=fault and fault.signature, title=fault and fault.title)
    details: dict[str, Any] = {"trace": None, "script": None, "serve": None}
    if best and first:
        details = _write(home.bundle(hunt.id).folder, best, first, question)
        stored = {key: str(details[key].relative_to(home.folder)) for key in ("trace", "script")}
        hunt = replace(hunt, **stored, serve=details["serve"], requests=len(best.trace.requests))
    verdict, sentence, step = _verdict(hunt, question, best, after)
    notes = [*_notes(question, best, failure, hunt), *describe_unjudged(question.unjudged)]
    left = best.trace if best else procedure.whole.trace
    details |= {
        "before": {"requests": len(procedure.whole.trace.requests), **asdict(before)},
        "after": {"requests": len(left.requests), **asdict(after), "rounds": left.rounds},
    }
    hunt = replace(hunt, verdict=verdict, sentence=sentence, next_step=step)
    return Answer(replace(hunt, notes=[*hunt.notes, *notes]), details)


def _verdict(
    hunt: Hunt, question: ShrinkQuestion, best: Trial | None, after: Counts
) -> tuple[str, str, str | None]:
    subject = f"{hunt.check} on {hunt.lane}: " + (f'"{hunt.title}"' if hunt.title else "a fault")
    recorded, runs = len(question.procedure.whole.trace.requests), counted(hunt.runs, "run")
    if best is None and question.is_over:
        cold = sum(trial.start == "cold" for trial, _, _ in question.runs)
        sentence = (
            f"{subject} did not show in {runs}, and no way of playing the trace raised it. "
            f"{cold} of them played it whole, which rules out a rate of "
            f"{percent(rate_ruled_out(cold))} or more, at 95%."
        )
        return "not_reproduced", sentence, "Try switches of your own, with --switch."
    if best is None:
        return "inconclusive", f"{subject} has not shown in {runs}.", None
    left = len(best.trace.requests)
    if not (question.is_over and after.failures):
        why = "did not fail when it was measured" if question.is_over else "is not measured yet"
        sentence = f"{subject} has shown with {left:,} of {counted(recorded, 'request')}"
        return "inconclusive", f"{sentence}, after {runs}; that trace {why}.", None
    rounds = f", sent up to {best.trace.rounds} times to each engine," * (best.trace.rounds > 1)
    rate = describe_rate(after.failures, after.attempts)
    measured = f"in {after.failures} of {after.attempts} new runs ({rate})"
    if left:
        needs = (
            f"is down to {counted(left, 'request')}, from {recorded:,}. The trace{rounds} failed"
        )
    else:
        needs = "needs no request. The engine failed by itself"
    step = "To find the commit, give the trace to bisect; see `nightowl bisect --help`."
    return "shrunk", f"{subject} {needs} {measured}.", step


def _notes(
    question: ShrinkQuestion, best: Trial | None, failure: Attempt | None, hunt: Hunt
) -> Iterator[str]:
    procedure, recorded = question.procedure, question.chase.recorded
    before, after = _counts(question, BEFORE), _counts(question, MEASURING)
    if recorded and hunt.signature != recorded.signature:
        yield f'It was recorded as "{recorded.title}", and is taken to be the same fault.'
    if best and before.attempts:
        yield f"The whole trace failed in {before.failures} of {counted(before.attempts, 'run')}."
    if best and best.switch:
        yield f"It was raised under {best.switch.setting}, which the result keeps."
    if after.failures and question.is_over and after.failures < _RELIABLE * after.attempts:
        yield "No way of playing it made it fail 9 times in 10."
    measured = [(a, failed) for trial, a, failed in question.runs if trial.stage == MEASURING]
    if forked := sum(was_forked(attempt) for attempt, _ in measured):
        cold = [failed for attempt, failed in measured if not was_forked(attempt)]
        yield (
            f"To save time, {forked} of those engines were forked from one import of vLLM. "
            f"Of those started normally, {sum(cold)} of {len(cold)} failed."
        )
    if best and question.job.engine.is_remote:
        yield "Every run went to one server, so what earlier runs left in it may play a part."
    for other in (fault for fault in hunt.faults if fault.signature != hunt.signature):
        times = counted(other.failures, "run")
        yield f'{times} failed otherwise: "{other.title}" (--signature {other.signature}).'
    for left in question.chase.others:
        yield f'The whole trace also has "{left.title}" (--signature {left.signature}).'
    if best is None and procedure.whole.trace.forgotten:
        yield f"The trace lacks its first {counted(procedure.whole.trace.forgotten, 'request')}."
    engine = failure.engine if failure else None
    if best is None and engine and not engine.fresh and not engine.is_remote:
        yield "The attempt's engine had served other checks, whose requests the trace lacks."


def _counts(question: ShrinkQuestion, stage: str) -> Counts:
    results = [failed for trial, _, failed in question.runs if trial.stage == stage]
    return Counts(len(results), sum(results))


def _write(folder: Path, trial: Trial, first: Attempt, question: ShrinkQuestion) -> dict[str, Any]:
    job = trial.switch.applied_to(question.job) if trial.switch else question.job
    trace = _as_stored(trial.trace, first, job)
    serve = _serve_line(job, trace, first)
    noise = Noise(first.metrics.get("tolerance"), top=int(first.metrics.get("alternatives", 0)))
    write_atomically(folder / "trace.json", encode_trace(trace))
    write_atomically(folder / "reproduce.py", script_for(trace, serve, noise))
    return {"trace": folder / "trace.json", "script": folder / "reproduce.py", "serve": serve}


def _as_stored(trace: TraceFile, first: Attempt, job: Job) -> TraceFile:
    found, server = first.diagnosis, job.server
    assert found
    assert server
    broken = next((each for each in first.violations if each.signature == found.signature), None)
    fault = TracedFault(
        signature=found.signature,
        title=found.title,
        kind=found.kind,
        rule=broken.rule if broken else None,
        is_logged=found.log is not None,
    )
    # Only the order of the times matters, and small numbers are easier to read.
    times = sorted({time for each in trace.requests for time in (each.start, each.end)})
    rank = {time: number for number, time in enumerate(times)}
    requests = [replace(r, start=rank[r.start], end=rank[r.end]) for r in trace.requests]
    trace = replace(trace, requests=requests, faults=[fault], in_flight=[], forgotten=0)
    if job.engine.is_remote:
        return trace
    last_of_each = {option_name(option): option for option in split_options(server.arguments)}
    arguments = [word for option in last_of_each.values() for word in option]
    masked = Masker(server.environment, arguments).command(arguments)
    return replace(trace, server_args=masked, variables=sorted(server.environment))


def _serve_line(job: Job, trace: TraceFile, first: Attempt) -> str:
    """For someone else's server, it has only what the trace knows of it."""
    server = ServerRequest(trace.model, tuple(trace.server_args))
    command = ["vllm", "serve", server.model, *server.arguments]
    if job.engine.command:
        command = server_command(job.engine, None, server, _SCRIPTS_PORT)
    # Nightowl gives these to vLLM on a CPU by itself.
    variables = {k: v for k, v in first.environment.items() if k.startswith("VLLM_CPU_")}
    variables = {} if job.engine.is_remote else variables | job.engine.env | job.check.env
    masker = Masker(variables, command)
    settings = [f"{k}={shlex.quote(v)}" for k, v in masker.environment(variables).items()]
    return " ".join([*settings, shlex.join(masker.command(command))])
