"""`run --on slurm`: every lane's checks as job arrays, and one verdict."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from msgspec.structs import replace as with_fields

from flaky_tracker.bundle import Bundle
from flaky_tracker.records import Attempt
from harness.attempt import run_attempt
from harness.fleet.slurm import endings, tools
from harness.fleet.slurm.dispatch import Dispatch, due_for
from harness.fleet.slurm.lanes import cluster_lanes, named_lanes, resources_for
from harness.fleet.slurm.queue import Queue
from harness.fleet.slurm.resources import Resources
from harness.fleet.slurm.spool import Spool
from harness.hardware.host import cpu_host
from harness.hardware.lanes import LaneChoice
from harness.matrix import Matrix
from harness.matrix.expand import job_for, select_checks, with_repeats
from harness.matrix.job import Job, digest
from harness.process.progress import Display
from harness.run.order import Order, RunOptions, order_jobs
from harness.run.session import Run, worker_for
from harness.run.verdict import Verdict
from nightowl_base.wording import counted

# Jobs that ended longer ago are no answer to a new call: tonight is not judged by last night.
_STALE_SECONDS = 3600


def order_lanes(
    matrix: Matrix, options: RunOptions, names: Sequence[str], tags: Sequence[str]
) -> Order:
    """Without `--lane`, a check runs on each of its lanes that the cluster has."""
    named = named_lanes(matrix, options.lane)
    lanes = named or cluster_lanes(matrix)
    due = {
        lane: [
            job_for(matrix, n, lane, options.engine)
            for n in select_checks(matrix, lane, names, tags)
        ]
        for lane in matrix.lanes
    }
    own = {lane: [job for job in jobs if lane in job.check.lanes] for lane, jobs in due.items()}
    chosen = {lane: list(own[lane]) for lane in lanes}
    placed = {job.name for jobs in chosen.values() for job in jobs}
    # The rest is recorded as skipped, beside other work: alone, it would make a lane incomplete.
    busy = next((lane for lane in lanes if chosen[lane]), lanes[0])
    chosen[busy] += [job for job in due[busy] if job.name not in placed]
    left_out = [lane for lane in own if own[lane] and lane not in lanes and not named]
    note = f"Not checked, for want of `slurm:` keys: {', '.join(left_out)}." if left_out else None
    where = ", ".join([lane for lane in lanes if chosen[lane]] or lanes)
    jobs = [job for on_lane in chosen.values() for job in with_repeats(on_lane)]
    return order_jobs(
        jobs, LaneChoice(where, cpu_host(), note), options, matrix.path, matrix.warnings
    )


def run_on_slurm(order: Order, matrix: Matrix, at_a_time: int | None) -> tuple[Order, Verdict]:
    """The order is an earlier call's, if that one's jobs were picked up."""
    by_lane: dict[str, list[Job]] = {}
    for job in order.jobs.values():
        if not job.skip:
            by_lane.setdefault(job.lane, []).append(job)
    resources = resources_for(matrix, by_lane)
    with Display() as display:
        run = _SlurmRun(_picked_up(order, display), display)
        run.carry_out(matrix, resources, at_a_time)
        return run.order, replace(run.finish(), on_slurm=True)


def _question(order: Order) -> str:
    plan = order.plan
    jobs = [
        [job.name, job.lane, job.repeat, job.commit, str(job.folder), job.config()]
        for job in order.jobs.values()
    ]
    return digest([plan.purpose, plan.run_id != plan.id and plan.run_id, plan.branch, jobs])


def _picked_up(order: Order, display: Display) -> Order:
    spool = Spool.abandoned(order.home, _question(order))
    if spool is None or not order.home.bundle(spool.id).plan_path.exists():
        return order
    if time.time() - spool.last_news() > _STALE_SECONDS and all(
        endings.ending_of(row.state) for row in tools.squeue(spool.job_name)
    ):
        display.tell(f"The jobs of {spool.id} ended long ago, and are recorded. Starting anew.")
        spool.remove()
        return order
    display.tell(f"Picking up the jobs of {spool.id}, whose submitter is gone.")
    plan = order.home.bundle(spool.id).plan()
    jobs = dict(zip((due.id for due in plan.due), order.jobs.values(), strict=True))
    return replace(order, plan=plan, jobs=jobs)


class _SlurmRun(Run):
    """The engine is installed and looked at on the nodes, which have the lane's hardware."""

    def carry_out(
        self, matrix: Matrix, resources: Mapping[str, Resources], at_a_time: int | None
    ) -> None:
        bundle = self._open_bundle()
        spool = Spool.of(self.order.home, self.order.plan.id)
        self._running.enter_context(spool.hold(_question(self.order)))
        dispatch = Dispatch(bundle, Queue(spool, self.display), matrix.lanes)
        try:
            under_way = {*dispatch.adopt(), *(attempt.id for attempt in bundle.attempts())}
            left = {key: job for key, job in self.order.jobs.items() if key not in under_way}
            self._record_skipped(left)
            for found in resources.values():
                self._submit(dispatch, left, found, at_a_time or found.keys.max_jobs)
            while dispatch.is_busy:
                dispatch.wait()
                self._gather(dispatch)
        except KeyboardInterrupt:
            self.interrupted = True
            dispatch.cancel()
            self._gather(dispatch)
        dispatch.close()

    def _open_bundle(self) -> Bundle:
        order = self.order
        self._look_before(order.jobs.values())
        self.bundle = order.home.bundle(order.plan.id)
        if not self.bundle.plan_path.exists():
            self._plan = with_fields(order.plan, due=[due_for(*job) for job in order.jobs.items()])
            Bundle.create(order.home.bundles_folder, self._plan)
        self._running.enter_context(self.bundle.running())
        return self.bundle

    def _record_skipped(self, jobs: Mapping[str, Job]) -> None:
        with closing(worker_for(self.order, self.preparer, lambda event: None)) as worker:
            for attempt_id, job in jobs.items():
                if job.skip:
                    self._tell_of(run_attempt(job, worker, attempt_id))

    def _submit(
        self, dispatch: Dispatch, jobs: Mapping[str, Job], resources: Resources, at_a_time: int
    ) -> None:
        units: dict[str, dict[str, Job]] = {}
        for attempt_id, job in jobs.items():
            if job.lane == resources.lane and not job.skip:
                units.setdefault(job.shared_server or attempt_id, {})[attempt_id] = job
        tasks = dispatch.submit(units.values(), resources, at_a_time)
        if arrays := dict.fromkeys(task.batch.array for task in tasks if task.batch.array):
            attempts = counted(sum(map(len, units.values())), "attempt")
            self.display.tell(f"{resources.lane}: {attempts} in job array {', '.join(arrays)}")

    def _gather(self, dispatch: Dispatch) -> None:
        for attempt_id in list(dispatch.arrived):
            self._tell_of(dispatch.gather(attempt_id))

    def _tell_of(self, attempt: Attempt) -> None:
        label = self.order.jobs[attempt.id].label
        self.display.tell(f"{label} on {attempt.lane}: {attempt.outcome}: {attempt.message}")
