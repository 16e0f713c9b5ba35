"""Set up a shrink: of a failed attempt, or of a trace file."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from evals.traffic.trace_file import read_trace
from flaky_tracker.home import Home
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from flaky_tracker.store import open_store
from harness.checks.replay import ReplayCheck, trace_keys
from harness.engine.plain_options import plain_request
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.ladder import Switch
from harness.hunt.shrinking.answer import conclude
from harness.hunt.shrinking.chase import Chase
from harness.hunt.shrinking.procedure import Procedure
from harness.hunt.shrinking.question import ShrinkQuestion, job_of_trial
from harness.hunt.shrinking.trial import Trial
from harness.hunt.shrinking.ways import pressure
from harness.process.progress import Display
from nightowl_base.errors import InputError

# In simulation, three causes among 500 requests at a rate of 1 in 10 take about 620 runs.
DEFAULT_BUDGET = 1000
# What a replay takes over from the check that failed, besides its server.
_CARRIED = ("devices", "memory_cap_gib", "host_memory_gib")


@dataclass(frozen=True)
class Shrinkage:
    answer: Answer
    target: Target | None  # replays the result under the same engine; None unless it was shrunk
    whole: Target  # replays the trace as it was recorded


def shrink(
    failure: Attempt,
    target: Target,
    options: HuntOptions,
    display: Display,
    wanted: str | None = None,
    switches: Sequence[Switch] = (),
) -> Shrinkage:
    """Shrink the trace of an attempt of `target`. Raises InputError if it has none to shrink."""
    path = trace_of(failure, options.home)
    return shrink_trace(path, replaying(target, path), options, display, wanted, switches, failure)


def trace_of(attempt: Attempt, home: Home) -> Path:
    with open_store(home) as store:
        if path := store.find(attempt.id)[1].log_path(attempt, "trace"):
            return path
    if "trace" in attempt.logs:
        why = "its logs have been pruned, or were not copied to this host"
    elif attempt.outcome in ("passed", "skipped"):
        why = f"it {attempt.outcome.replace('skipped', 'was skipped')}"
    else:
        why = "only a check that talks to a server keeps one; if this is one, make it fail again"
    raise InputError(f"attempt {attempt.id} has no trace: {why}")


def shrink_trace(
    path: Path,
    target: Target,
    options: HuntOptions,
    display: Display,
    wanted: str | None = None,
    switches: Sequence[Switch] = (),
    failure: Attempt | None = None,
) -> Shrinkage:
    """`target` replays the trace at `path`."""
    job, trace = target.job, read_trace(path)
    chase = Chase(trace, wanted, path)
    if job.engine.is_remote and (switches or options.workers > 1 or not trace.requests):
        what = "--switch" if switches else "--jobs" if trace.requests else "a fault of start-up"
        raise InputError(f"{what} needs a server that Nightowl starts, so it cannot take a URL")
    for switch in switches:
        switch.applied_to(job)  # refuses now what the engine cannot take
    whole = Trial(msgspec.structs.replace(trace, faults=[*filter(None, [chase.recorded])]))
    procedure = Procedure(
        whole, [*switches, *pressure(job)], options.workers, can_start=not job.engine.is_remote
    )
    options = replace(options, max_runs=options.max_runs or DEFAULT_BUDGET)
    asked = {"wanted": wanted, "switches": [switch.setting for switch in switches]}
    with open_session("shrink", target, options, display, asked) as session:
        commit = session.prepare(job).commit
        session.save(trigger=failure.id if failure else None)
        trials = session.bundle.folder / "trials"
        concluding = partial(conclude, options.home, failure)
        known = None if commit == UNKNOWN_COMMIT else commit
        question = ShrinkQuestion(procedure, chase, job, trials, concluding, known)
        try:
            answer = session.pursue(question)
        finally:
            shutil.rmtree(trials, ignore_errors=True)
    if answer.hunt.verdict != "shrunk" or procedure.result is None:
        return Shrinkage(answer, None, target)
    stored = answer.details["trace"]
    result = replace(procedure.result, trace=read_trace(stored), start="cold")
    return Shrinkage(answer, replace(target, job=job_of_trial(job, result, stored)), target)


def replaying(target: Target, path: Path, more_arguments: Sequence[str] = ()) -> Target:
    """The same engine, arguments and variables, under a check that replays the trace."""
    job, check, trace = target.job, target.job.check, read_trace(path)
    if (server := job.server) is None:
        raise InputError(f'"{job.name}" starts no server here: {job.skip or "it needs none"}')
    # A time-out is the fault only under the check's own limit. Any other fault may take longer.
    is_time_out = any(fault.kind == "timeout" for fault in trace.faults)
    replay = ReplayCheck.model_validate(
        {
            **{name: getattr(check, name, None) for name in _CARRIED},
            **trace_keys(path, trace),
            "kind": "replay",
            "lanes": [job.lane],
            "model": plain_request(trace.model, (), (), path).model,
            "server_args": [*server.arguments, *more_arguments],
            "env": dict(server.environment),
            "startup_max_wait_seconds": server.startup_seconds,
            "timeout_seconds": check.timeout_seconds if is_time_out else None,
        }
    )
    return replace(target, job=replace(job, check=replay, modified=True, baseline=None, place=None))
