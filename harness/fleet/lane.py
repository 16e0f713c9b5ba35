"""One shard of a night: run what the plan still owes, and judge all of the shard's tries."""

import math
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from flaky_tracker.bundle import Bundle, Due, missing_attempts, new_plan
from flaky_tracker.home import Home
from flaky_tracker.quarantine import excuse, load_quarantine, quarantine_path
from flaky_tracker.records import Attempt, now
from flaky_tracker.retries import retried, retry_id
from flaky_tracker.store import open_store
from harness.checks.pytest_suite import PytestCheck
from harness.engine.spec import EngineSpec
from harness.fleet.absences import note_cause
from harness.fleet.build_plan import EARLIER, RESULTS, BuildPlan, Planned, shard_home, shard_name
from harness.fleet.commits import engine_source
from harness.fleet.services import Service
from harness.matrix import Matrix
from harness.matrix.ci_keys import COMMIT
from harness.matrix.expand import job_for, lane_of_host
from harness.matrix.job import Job
from harness.run.order import Order, RunOptions, order_jobs
from harness.run.verdict import Verdict
from nightowl_base.errors import InfraError
from nightowl_base.exits import Exit
from nightowl_base.streams import tell

_WATCH_SECONDS = 2
_SET_UP_MINUTES = 20  # of a job's time: for its image, the install, and the upload at its end


def lane_job(matrix: Matrix, plan: BuildPlan, lane: str, check: str) -> Job:
    """The check under the lane's build of the plan's commit, which is verified before it runs."""
    ci, job = matrix.lanes[lane].ci, job_for(matrix, check, lane)
    python = ci.python or ("python3" if ci.image and not ci.wheel else None)
    if (python or ci.wheel) and job.engine.has_build:
        named = python and python.replace(COMMIT, plan.commit)
        job = replace(job, engine=EngineSpec(python=named, env=job.engine.env))
    return replace(job, commit=plan.commit, commit_names=(plan.commit, *plan.tags))


def lane_environment(matrix: Matrix, plan: BuildPlan, lane: str) -> dict[str, str]:
    variables = {"NIGHTOWL_COMMIT": plan.commit}
    if checkout := matrix.lanes[lane].ci.checkout:
        folder = matrix.folder / checkout.replace(COMMIT, plan.commit)
        variables["NIGHTOWL_ENGINE_CHECKOUT"] = str(folder)
    elif _lacks_tests(matrix, lane):
        try:
            source = engine_source(matrix.settings.ci, plan.commit)
        except InfraError as error:
            tell(f"warning: the engine's tests could not be fetched: {error}")
        else:
            # Uncompiled, it would hide the engine from the processes that a test starts.
            shutil.rmtree(source / "vllm", ignore_errors=True)
            variables["NIGHTOWL_ENGINE_CHECKOUT"] = str(source)
    return variables


def _lacks_tests(matrix: Matrix, lane: str) -> bool:
    suites = (check for check in matrix.checks.values() if isinstance(check, PytestCheck))
    is_named = "NIGHTOWL_ENGINE_CHECKOUT" in os.environ
    return not is_named and any(lane in check.lanes for check in suites)


def job_deadline(matrix: Matrix, plan: BuildPlan, lane: str, began: datetime) -> datetime:
    """When a job that began then stops itself. Its service would leave it ten seconds to upload.

    A job that begins after the build's deadline was restarted by hand, and has its whole time.
    """
    minutes = matrix.lanes[lane].ci.timeout_minutes
    own = began + timedelta(minutes=minutes - min(_SET_UP_MINUTES, minutes / 4))
    return min(own, plan.deadline) if began < plan.deadline else own


def bundles_under(folder: Path) -> list[Bundle]:
    return [Bundle(plan.parent) for plan in sorted(folder.glob("**/bundles/*/plan.json"))]


def outstanding(shard: Sequence[Planned], recorded: Mapping[str, Attempt]) -> dict[str, Planned]:
    """What has no result yet but `infra`, by the id that its next attempt gets."""
    owed = {}
    for planned in shard:
        tries = 0
        while (last := recorded.get(retry_id(planned.id, tries))) and last.outcome == "infra":
            tries += 1
        if last is None:
            owed[retry_id(planned.id, tries)] = planned
    return owed


def run_shard(
    matrix: Matrix,
    plan: BuildPlan,
    lane: str,
    index: int,
    service: Service,
    carry_out: Callable[[Order], Verdict],
) -> tuple[Verdict, int]:
    """The verdict and the exit status, which is 3 only when a retry could change something."""
    shard, home = plan.shard(lane, index), shard_home(lane, index)
    service.fetch_results(shard_name(lane, index))
    interrupted, deadline = False, job_deadline(matrix, plan, lane, now())
    for _ in range(1 if service.retries_jobs else 1 + matrix.settings.ci.retries):
        owed = outstanding(shard, _recorded(shard, home))
        if not owed or interrupted:
            break
        order = shard_order(matrix, plan, lane, home, owed)
        with _watching(order, service), until(deadline):
            interrupted = carry_out(order).interrupted

    recorded = _recorded(shard, home)
    verdict = _judge(matrix, plan, lane, shard, home, recorded)
    is_over = now() >= deadline
    is_late = is_over and deadline == plan.deadline
    if is_over and interrupted:
        limit = "at the build's deadline" if is_late else "before its job's timeout_minutes"
        note_cause(lane, f"it was stopped {limit}")
        verdict = replace(verdict, note=f"It was stopped {limit}.")
    else:
        verdict = replace(verdict, interrupted=interrupted)
    if verdict.exit_status == Exit.INCOMPLETE and (is_late or not outstanding(shard, recorded)):
        return verdict, Exit.INCONCLUSIVE  # which no CI service retries
    return verdict, verdict.exit_status


def _recorded(shard: Sequence[Planned], home: Home) -> dict[str, Attempt]:
    ours = tuple(planned.id for planned in shard)
    bundles = [*bundles_under(EARLIER), *home.bundles()]
    return {a.id: a for bundle in bundles for a in bundle.attempts() if a.id.startswith(ours)}


def shard_order(
    matrix: Matrix, plan: BuildPlan, lane: str, home: Home, owed: Mapping[str, Planned]
) -> Order:
    jobs = [replace(lane_job(matrix, plan, lane, p.check), repeat=p.repeat) for p in owed.values()]
    # Under WSL, the engine's torch may be all that sees the GPU.
    python = next(filter(None, (job.engine.python for job in jobs)), None)
    host = lane_of_host(matrix, lane, python if python and shutil.which(python) else None)
    options = RunOptions(home.folder, lane, None, plan.commit, plan.branch, plan.run_id, "nightly")
    order = order_jobs(jobs, host, options, matrix.path, matrix.warnings)
    environment = order.environment | lane_environment(matrix, plan, lane)
    return replace(order, jobs=dict(zip(owed, jobs, strict=True)), environment=environment)


def _judge(
    matrix: Matrix,
    plan: BuildPlan,
    lane: str,
    shard: Sequence[Planned],
    home: Home,
    recorded: Mapping[str, Attempt],
) -> Verdict:
    settled = retried(recorded.values())
    due = [Due(id=p.id, check=p.check, lane=lane, commit=plan.commit) for p in shard]
    attempts = [attempt for attempt in recorded.values() if attempt.id not in settled]
    attempts += missing_attempts(new_plan("nightly", due, run_id=plan.run_id), set(recorded))
    quarantine = load_quarantine(quarantine_path(matrix.path))
    with open_store(home) as store:
        excuses = {a.id: found for a in attempts if (found := excuse(quarantine, a, store))}
    bundles = home.bundles()
    is_one_try = len(bundles) == 1 and not bundles_under(EARLIER)
    return Verdict(lane, attempts, excuses, bundle=bundles[0].folder if is_one_try else None)


@contextmanager
def until(deadline: datetime) -> Iterator[None]:
    """At the deadline, act as Ctrl-C does: stop the engine, and keep what has finished."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(max(1, math.ceil((deadline - now()).total_seconds())))
    try:
        yield
    finally:
        signal.alarm(0)


@contextmanager
def _watching(order: Order, service: Service) -> Iterator[None]:
    """Hand over each failure at once. A lost agent would take it along, and the retry may pass."""
    bundle, ended = order.home.bundle(order.plan.id), threading.Event()

    def watch() -> None:
        offset = 0
        while not ended.wait(_WATCH_SECONDS):
            news = list(bundle.read_from(offset))
            with suppress(InfraError, OSError):  # then it is tried again at the next look
                if failures := [attempt for attempt, _ in news if attempt.outcome == "failed"]:
                    _hand_over(bundle, failures, order.home, service)
                offset += sum(len(line) for _, line in news)

    watcher = threading.Thread(target=watch, daemon=True)
    if service.retries_jobs:
        watcher.start()
    try:
        yield
    finally:
        ended.set()
        if watcher.is_alive():
            watcher.join()


def _hand_over(bundle: Bundle, failures: Sequence[Attempt], home: Home, service: Service) -> None:
    """As a copy, since an artifact cannot be replaced. Importing joins it with the final one."""
    folder = RESULTS / home.folder.name / f"early-{uuid.uuid4().hex[:8]}"
    logs = {log for attempt in failures for log in attempt.logs.values()}
    try:
        for name in (bundle.plan_path.name, bundle.attempts_path.name, *logs):
            target = folder / "bundles" / bundle.folder.name / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(bundle.folder / name, target)
        service.hand_over(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
