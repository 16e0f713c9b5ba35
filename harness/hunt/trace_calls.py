"""Answer the calls of `replay` and `shrink`."""

import shlex
from dataclasses import replace
from pathlib import Path

import msgspec

from flaky_tracker.home import Home
from flaky_tracker.records import Attempt
from harness.hunt.core.asking import options_asked
from harness.hunt.core.session import Answer
from harness.hunt.core.target import Target, TargetOptions, trace_target, tuned
from harness.hunt.core.traces import is_trace_path
from harness.hunt.replay import replay_target
from harness.hunt.replayed import recorded_attempt
from harness.hunt.repro import Goal, repro
from harness.process.progress import Display
from nightowl_base.calls import ReplayCall, ShrinkCall, TraceCall, as_path, seconds_in, several
from nightowl_base.errors import InputError


def answer_trace_call(call: ReplayCall | ShrinkCall) -> Answer:
    with Display() as display:
        return _replay(call, display) if isinstance(call, ReplayCall) else _shrink(call, display)


def _replay(call: ReplayCall, display: Display) -> Answer:
    target = _tuned(_of_file(Path(call.trace).expanduser(), call), call)
    options = options_asked(call, None, resume=False)
    answer = repro(target, Goal(call.attempts), options, display)
    # A pass can rest on a refusal, and a broken rule has its figures, which only an attempt tells.
    attempts = options.home.bundle(answer.hunt.id).attempts()
    told = [f"{broken.title}: {broken.detail}" for a in attempts for broken in a.violations][:1]
    told += dict.fromkeys(note for attempt in attempts for note in attempt.notes)
    hunt = msgspec.structs.replace(answer.hunt, notes=[*answer.hunt.notes, *told])
    return Answer(hunt, answer.details)


def _shrink(call: ShrinkCall, display: Display) -> Answer:
    from harness.hunt.evidence import wanted_fault
    from harness.hunt.ladder import users_switch
    from harness.hunt.shrinking.asking import replaying, shrink_trace, trace_of

    wanted, switches = wanted_fault(call.signature), [*map(users_switch, several(call.switch))]
    home, given = Home.locate(as_path(call.home)), next(iter(several(call.attempt)), None)
    failure: Attempt | None = None
    if given and (is_trace_path(given) or "/" in given or Path(given).is_file()):
        path = Path(given)
    else:
        failure = recorded_attempt(home, given, as_path(call.matrix))
        call, path = replace(call, attempt=failure.id), trace_of(failure, home)
    was_remote = failure is not None and failure.engine is not None and failure.engine.is_remote
    if (
        failure is None
        or call.url is not None
        or (was_remote and (call.engine or call.server_args))
    ):
        target = _of_file(path, call)
    else:
        target = replaying(replay_target(failure, home, _asked(call)), path, _arguments(call))
    options = options_asked(replace(call, fresh=False), call.max_runs, resume=not call.fresh)
    options = replace(options, workers=call.jobs)
    target = _tuned(target, call)
    return shrink_trace(path, target, options, display, wanted, switches, failure).answer


def _of_file(path: Path, call: TraceCall) -> Target:
    return trace_target(path, _asked(call), call.url, _arguments(call))


def _tuned(target: Target, call: TraceCall) -> Target:
    limit = TargetOptions(timeout_seconds=seconds_in(call.timeout, "--timeout"))
    return replace(target, job=tuned(target.job, limit))


def _asked(call: TraceCall) -> TargetOptions:
    return TargetOptions(matrix=as_path(call.matrix), lane=call.lane, engine=call.engine)


def _arguments(call: TraceCall) -> list[str]:
    try:
        return shlex.split(call.server_args)
    except ValueError as error:
        raise InputError(f"--server-args cannot be split: {str(error).lower()}") from None
