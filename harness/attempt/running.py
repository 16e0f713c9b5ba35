"""Run one job, and record the attempt."""

import math
import time
import traceback
from datetime import datetime

from msgspec.structs import replace

from flaky_tracker.diagnosis.showing import masked
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, EngineUse, Step, new_attempt_id, now
from harness.attempt.aftermath import crash_at_shutdown, fault_while_serving
from harness.attempt.cases import case_attempt
from harness.attempt.eviction import EvictionWatch
from harness.attempt.execution import Execution
from harness.attempt.failure import BREAKDOWNS, Ending, judge
from harness.attempt.preparation import Prepared
from harness.attempt.provenance import ci_job, recorded_environment
from harness.attempt.tracing import keep_trace
from harness.attempt.worker import Worker
from harness.checks.context import CheckFailedError, Context, Evidence, NotApplicableError
from harness.engine.build import commit_of
from harness.engine.models import model_identity
from harness.hardware.host import GIB
from harness.matrix.job import Job
from harness.process.progress import Event
from harness.process.signals import uninterrupted
from nightowl_base.errors import InfraError, InputError
from nightowl_base.secrets import Masker

_FORESEEN = (*BREAKDOWNS, CheckFailedError, NotApplicableError, InfraError, InputError, OSError)


def run_attempt(job: Job, worker: Worker, attempt_id: str | None = None) -> Attempt:
    """Run the job once, and append the attempt to the worker's bundle.

    Ctrl-C stops the engine, records nothing, and goes on as KeyboardInterrupt.
    """
    attempt_id = attempt_id or new_attempt_id()
    prepared = worker.preparer.prepare(job, lambda phase: worker.report(Event(job.label, phase)))
    started_at, started = now(), time.monotonic()
    # A server gets the engine's variables when it starts. Without one, the engine's Python does.
    engines_own = job.engine.env if prepared.build and not job.server else {}
    environment = {**worker.environment, **job.environment, **engines_own, **job.check.env}
    context = Context(
        name=job.name,
        lane=job.lane,
        vendor=job.vendor,
        folder=job.folder,
        environment=prepared.build.with_tools(environment) if prepared.build else environment,
        log_folder=worker.bundle.log_folder(attempt_id),
        evidence=Evidence(notes=list(prepared.inputs.notes)),
        progress=lambda done, total: worker.report(Event(job.label, "running", done, total)),
        hardware=worker.host.hardware,
        baseline=prepared.baseline,
        build=prepared.build,
        seed=prepared.inputs.seed,
    )
    execution = Execution(job, prepared, worker, context)
    eviction = EvictionWatch(worker.environment)
    try:
        result = eviction.confirm(_execute(job, prepared, execution, worker), worker.cancelled)
    except BaseException:
        worker.holdings.release()
        raise
    # The check has ended, so a signal now must not cost its attempt.
    with uninterrupted():
        ending = _wind_up(job, result, worker, context)
        ending = execution.stall.explain(ending) if execution.stall else ending
        keep_trace(job, context, result, ending)
        attempt = _record(job, prepared, worker, context, execution.engine, ending, started_at)
        seconds = round(time.monotonic() - started - eviction.waited_seconds, 3)
        attempt = replace(attempt, id=attempt_id, duration_seconds=seconds)
        cases = [case_attempt(attempt, case) for case in context.evidence.cases]
        worker.bundle.append([*cases, attempt], durable=worker.durable)
        worker.report(Event(job.label, f"{attempt.outcome}: {attempt.message}", finished=True))
    return attempt


def _execute(job: Job, prepared: Prepared, execution: Execution, worker: Worker) -> str | Exception:
    """The evidence of a pass, or what ended the attempt otherwise."""
    if reason := job.skip or _lacking_instructions(job, worker) or _lacking_memory(job, worker):
        return NotApplicableError(reason)
    try:
        return prepared.obstacle or execution.run()
    except Exception as error:
        if worker.cancelled():
            raise KeyboardInterrupt from None
        return error


def _lacking_instructions(job: Job, worker: Worker) -> str | None:
    """Asked where the job runs, since one lane's hosts may differ and another host may plan it."""
    needed = job.check.instruction_sets if job.vendor == "cpu" else []
    lacking = ", ".join(name for name in needed if name not in worker.host.instruction_sets)
    return f"it needs a processor with {lacking}, which this host lacks" if lacking else None


def _lacking_memory(job: Job, worker: Worker) -> str | None:
    sizes = [device.total_memory_bytes for device in worker.host.devices]
    gib = max((size or math.inf for size in sizes), default=math.inf) / GIB
    needed = job.check.min_memory_gib or 0
    return f"it needs a device of {needed:g} GiB, and this has {gib:.1f}" if gib < needed else None


def _wind_up(job: Job, result: str | Exception, worker: Worker, context: Context) -> Ending:
    is_healthy = isinstance(result, str | CheckFailedError | NotApplicableError)
    is_healthy &= not context.evidence.engine_written_off
    unblamed = context.server if isinstance(result, str | NotApplicableError) else None
    fault = fault_while_serving(context) if unblamed else None
    if fault or not is_healthy or job.shared_server is None or not worker.keeps_engine:
        worker.holdings.release()  # which completes the log
        if unblamed and (fault := fault or crash_at_shutdown(context, unblamed)):
            return fault
    if isinstance(result, str):
        return Ending("passed", result)
    if not isinstance(result, _FORESEEN):
        context.log_path("nightowl.txt").write_text("".join(traceback.format_exception(result)))
    return judge(result, context.evidence)


def _record(
    job: Job,
    prepared: Prepared,
    worker: Worker,
    context: Context,
    engine: EngineUse | None,
    ending: Ending,
    started_at: datetime,
) -> Attempt:
    evidence, plan, request = context.evidence, worker.plan, job.server
    masker = Masker(context.environment, evidence.command)
    commit = prepared.commit
    if commit == UNKNOWN_COMMIT and engine:
        commit = commit_of(engine.version)
    was_forked = engine is not None and engine.start == "forked"
    logs = dict(evidence.logs)
    if context.server and engine and not engine.fresh:
        logs["engine_start"] = context.server.first_log
    return Attempt(
        id="",
        check=job.name,
        lane=job.lane,
        commit=commit,
        outcome=ending.outcome,
        started_at=started_at,
        purpose=plan.purpose,
        run_id=plan.run_id,
        branch=plan.branch,
        pull_request=plan.pull_request,
        # A fork may hide a fault, so its passes stay out of the check's state.
        modified=job.modified or (plan.purpose == "repro" and was_forked),
        config_hash=prepared.config_hash,
        config=masker.structure(job.config()),
        host=worker.host.name,
        devices=context.lease.devices if context.lease else [],
        facts=worker.host.facts | (prepared.build.facts if prepared.build else {}),
        engine=engine,
        model=model_identity(request, context.environment) if request else None,
        dataset=prepared.inputs.dataset,
        seed=prepared.inputs.seed,
        command=masker.command(evidence.command),
        environment=masker.environment(
            recorded_environment(context.environment, worker.environment)
        ),
        timings=evidence.timings,
        metrics=evidence.metrics,
        steps=[Step(s.name, s.status, masker.text(s.detail)) for s in evidence.steps],
        message=masker.text(ending.message),
        notes=[masker.text(note) for note in evidence.notes],
        diagnosis=ending.diagnosis and masked(ending.diagnosis, masker),
        logs={name: str(path.relative_to(worker.bundle.folder)) for name, path in logs.items()},
        url=ci_job(worker.environment).url,
        violations=evidence.violations,
    )
