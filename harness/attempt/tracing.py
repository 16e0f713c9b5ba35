"""Keep the trace of an attempt that talked to a server and did not pass."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evals.traffic.judge import DIED
from evals.traffic.recorded import recorded_requests
from evals.traffic.trace_file import FORMAT_VERSION, TracedFault, TraceFile, encode_trace
from flaky_tracker.records import BrokenRule, Diagnosis
from harness.attempt.failure import Ending
from harness.checks.context import CheckFailedError, Context
from harness.checks.traffic_faults import kind_of
from harness.matrix.job import Job
from nightowl_base.secrets import Masker


def keep_trace(job: Job, context: Context, result: str | Exception, ending: Ending) -> None:
    """A pass keeps one too if it met an expected fault."""
    request, evidence = job.server, context.evidence
    has_no_fault = ending.outcome in ("passed", "skipped") and not evidence.violations
    if request is None or has_no_fault or not (context.server or context.connection):
        return
    recorder = context.connection.recorder if context.connection else None
    requests, unanswered = recorded_requests(recorder.requests() if recorder else [])
    trace = evidence.replayed or TraceFile(
        format=FORMAT_VERSION,
        model=request.model,
        end_token=evidence.end_token,
        in_flight=unanswered,
        forgotten=recorder.forgotten if recorder else 0,
        requests=requests,
    )
    masker = Masker(context.environment, evidence.command, request.arguments)
    faults = _faults(evidence.violations, ending.diagnosis, isinstance(result, CheckFailedError))
    trace = replace(
        trace,
        check=job.name,
        attempt=context.log_folder.name,
        model=masker.text(evidence.model or request.model),
        server_args=masker.command(request.arguments),
        variables=sorted(request.environment),
        faults=[replace(fault, title=masker.text(fault.title)) for fault in faults],
        requests=[replace(each, body=masker.structure(each.body)) for each in trace.requests],
    )
    path = context.log_folder / "trace.json"
    try:
        path.write_bytes(encode_trace(trace))
    except (OSError, UnicodeEncodeError) as error:  # the attempt matters more than its trace
        path.unlink(missing_ok=True)
        evidence.notes.append(f"Its trace could not be kept: {error}.")
    else:
        context.log_path(path.name)


def _faults(
    violations: Sequence[BrokenRule], chief: Diagnosis | None, was_judged: bool
) -> Iterator[TracedFault]:
    """The attempt's own fault comes first."""
    if chief and all(broken.signature != chief.signature for broken in violations):
        yield TracedFault(
            signature=chief.signature,
            title=chief.title,
            kind=chief.kind,
            is_gate=was_judged,
            is_logged=chief.log is not None,
        )
    for broken in sorted(violations, key=lambda b: not chief or b.signature != chief.signature):
        is_death = DIED in broken.title
        if is_death and not broken.expected and chief and chief.signature != broken.signature:
            continue  # the attempt's own fault is this death, as the log tells it
        yield TracedFault(
            signature=broken.signature,
            title=broken.title,
            kind=kind_of(broken.rule),
            rule=None if is_death else broken.rule,
            suspects=[n for n in (broken.request or 0, *broken.neighbours) if n > 0],
        )
