"""A Buildkite pipeline's history: one attempt per job, retried ones included."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from flaky_tracker.diagnosis import diagnose_text, known_fault
from flaky_tracker.importers.buildkite_api import (
    BuildkiteApi,
    BuildkiteBuild,
    BuildkiteJob,
    ElsewhereError,
)
from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.intake import Intake
from flaky_tracker.importers.names import commit_name
from flaky_tracker.records import INFRA_KINDS, UNNAMED_KINDS, Outcome
from nightowl_base.secrets import Masker

_VLLM_QUEUES = {r"gpu_\d+_queue": "l4", r"(\w+)-k8s": r"\1", r"amd_(mi\d+)_\d+": r"\1"}
_INFRA_STATUSES = {
    "-1": "the agent was lost",
    "-7": "the agent lost touch with the pod's containers",
    "-10": "the pod's containers ended without a status",
    "125": "docker could not start the container",
    "128": "git could not check out the commit",
}
# A test can end a job in these ways too, and then the log shows its fault.
_DOUBTFUL_STATUSES = ("-7", "-10", "128")
# vLLM runs these on main, with another project's unreleased build in place of the pinned one.
_EXPERIMENTS = ("TORCH_NIGHTLY", "AITER_NIGHTLY")
_INFRA_SIGNAL_REASONS = (
    *("agent_stop", "agent_refused", "agent_incompatible"),
    *("process_run_error", "signature_rejected", "stack_error"),
)
_EMOJI = re.compile(r"(?<!\S)(?::[\w+-]+:)+")


@dataclass(frozen=True)
class Selection:
    since: datetime
    labels: Labels  # its branch also selects the builds
    queue_lanes: Mapping[str, str]
    with_logs: bool = True


def import_pipeline(
    api: BuildkiteApi,
    selection: Selection,
    intake: Intake,
    progress: Callable[[str], None],
    builds: Sequence[BuildkiteBuild] = (),
) -> None:
    """Saves build by build. A job that the home has costs no request, so a rerun resumes."""
    masker = Masker(os.environ)

    def executions(build: BuildkiteBuild) -> Iterator[ReportedExecution]:
        judged = [(job, job_execution(api.pipeline, build, job, selection)) for job in build.jobs]
        new = intake.unknown({job.id: each.outcome for job, each in judged if each})
        if new:
            progress(f"Build {build.number}: {len(new)} new jobs.")
        for job, execution in judged:
            if execution is None:
                continue
            if job.id in new and execution.outcome in ("failed", "infra"):
                if selection.with_logs:
                    _add_log(execution, api, build, job)
                if str(job.exit_status) in _DOUBTFUL_STATUSES and not job.signal_reason:
                    found = diagnose_text(execution.output)
                    if found and found.kind not in INFRA_KINDS | UNNAMED_KINDS:
                        execution.outcome = "failed"
                        execution.summary = f"exited with status {job.exit_status}"
                if job.state == "timed_out" and not diagnose_text(execution.output):
                    title = f"{execution.check} ran out of time"
                    execution.known_fault = known_fault("timeout", title)
            yield execution

    for build in builds or api.builds(selection.since, selection.labels.branch):
        intake.save(executions(build), selection.labels, masker)


def job_execution(
    pipeline: str, build: BuildkiteBuild, job: BuildkiteJob, selection: Selection
) -> ReportedExecution | None:
    """None for a job that is no command, has not ended, or was cancelled or never due."""
    if job.type != "script" or (verdict := _verdict(job)) is None:
        return None
    outcome, message = verdict
    check = _check_name(job)
    duration = job.finished_at - job.started_at if job.finished_at and job.started_at else None
    pull_request = (build.pull_request or {}).get("id")
    started_at = job.started_at or build.created_at
    return ReportedExecution(
        id=job.id,
        check=check,
        outcome=outcome,
        started_at=started_at if started_at.tzinfo else started_at.replace(tzinfo=UTC),
        lane=_lane(job, selection),
        commit=commit_name(build.commit) if build.commit not in (None, "HEAD") else None,
        host=(job.agent.hostname or job.agent.name) if job.agent else None,
        duration_seconds=duration.total_seconds() if duration else None,
        summary=message,
        fallback_title=message if outcome == "infra" else f"{check} {message}",
        details={
            "run_id": selection.labels.run_id or f"{pipeline}#{build.number}",
            "branch": _branch(build),
            "pull_request": str(pull_request) if pull_request else None,
            "url": job.web_url,
        },
    )


def _branch(build: BuildkiteBuild) -> str | None:
    """An experiment gets a branch of its own, such as `main+torch-nightly`, to stay apart."""
    variables, message = build.env or {}, (build.message or "").casefold()
    names = [name for name in _EXPERIMENTS if str(variables.get(name)) == "1"]
    if not names and message.startswith("full ci run torch nightly"):
        names = ["TORCH_NIGHTLY"]
    suffix = "".join(f"+{name.lower().replace('_', '-')}" for name in names)
    return f"{build.branch or ''}{suffix}" or None


def _verdict(job: BuildkiteJob) -> tuple[Outcome, str] | None:
    status = str(job.exit_status)
    if job.state == "expired":
        return "missing", "no agent took the job before it expired"
    if job.state == "timed_out":
        return "failed", "ran out of time"
    if job.state not in ("passed", "failed", "finished"):
        return None
    if not job.soft_failed and (job.state == "passed" or (job.state, status) == ("finished", "0")):
        return "passed", ""
    if job.signal_reason in _INFRA_SIGNAL_REASONS:
        return "infra", f"the agent could not run the job ({job.signal_reason})"
    if status in _INFRA_STATUSES:
        return "infra", _INFRA_STATUSES[status]
    return "failed", "failed" if job.exit_status is None else f"exited with status {status}"


def _check_name(job: BuildkiteJob) -> str:
    """The jobs of a parallel or matrix step share its key, and each runs something else."""
    label = " ".join(_EMOJI.sub("", job.name or "").split())
    name = job.step_key or label or job.name or (job.command or "unnamed").partition("\n")[0][:200]
    if job.step_key and job.matrix:
        values = job.matrix.values() if isinstance(job.matrix, dict) else [job.matrix]
        name += f"[{'-'.join(sorted(map(str, values)))}]"
    return name if job.parallel_group_index is None else f"{name}[{job.parallel_group_index}]"


def _lane(job: BuildkiteJob, selection: Selection) -> str:
    tags = [*(job.agent_query_rules or ()), *((job.agent and job.agent.meta_data) or ())]
    queue = next((tag[len("queue=") :] for tag in tags if tag.startswith("queue=")), "default")
    if lane := selection.queue_lanes.get(queue) or selection.labels.lane:
        return lane
    for pattern, lane in _VLLM_QUEUES.items():
        if match := re.fullmatch(pattern, queue):
            return match.expand(lane)
    return queue.removesuffix("_queue") or "default"


def _add_log(
    execution: ReportedExecution, api: BuildkiteApi, build: BuildkiteBuild, job: BuildkiteJob
) -> None:
    try:
        log, why_not = api.log(build, job), "Buildkite no longer has it"
    except ElsewhereError as error:
        log, why_not = None, str(error)
    if log is None:
        execution.details["notes"] = [f"diagnosed without its log: {why_not}"]
    execution.output = log or ""
