"""`repro`, `verify` and `bisect` on Slurm. The hunt decides and builds here; its runs are jobs."""

from collections import deque
from dataclasses import dataclass, replace

from flaky_tracker.home import Home
from flaky_tracker.records import Attempt, new_attempt_id
from harness.fleet.slurm.dispatch import Dispatch
from harness.fleet.slurm.lanes import cluster_lanes, named_lanes, resources_for
from harness.fleet.slurm.queue import Queue
from harness.fleet.slurm.resources import Resources
from harness.fleet.slurm.spool import Spool
from harness.hunt.core.asking import Site
from harness.hunt.core.session import HuntOptions, Session
from harness.hunt.core.target import Target, TargetOptions, matrix_if_usable
from harness.matrix import Matrix
from harness.matrix.job import Job
from nightowl_base.errors import InfraError, InputError
from nightowl_base.wording import counted


def on_a_cluster_lane(asked: TargetOptions, recorded_lane: str | None = None) -> TargetOptions:
    """`--lane`, else the replayed attempt's, else the only one that the target could run on."""
    matrix = matrix_if_usable(asked.matrix)
    if not matrix.checks:
        return replace(asked, is_elsewhere=True)
    lanes = named_lanes(matrix, asked.lane or recorded_lane)
    if not lanes:
        lanes = cluster_lanes(matrix)
        if asked.check in matrix.checks:
            own = matrix.checks[asked.check].lanes
            lanes = [lane for lane in own if lane in lanes] or own
    if len(lanes) > 1:
        raise InputError(f"a hunt runs on one lane; choose with --lane from {', '.join(lanes)}")
    return replace(asked, lane=lanes[0], is_elsewhere=True)


def on_slurm(
    options: HuntOptions, target: Target, asked: TargetOptions, at_a_time: int | None
) -> HuntOptions:
    """Raises InputError now for what the cluster does not have."""
    matrix, lane = matrix_if_usable(asked.matrix), target.job.lane
    resources = resources_for(matrix, {lane: [target.job]})[lane]
    workers = at_a_time or resources.keys.max_jobs
    return replace(options, workers=workers, elsewhere=_Cluster(options.home, matrix, resources))


class SlurmSite(Site):
    def choose_lane(self, asked: TargetOptions, recorded_lane: str | None = None) -> TargetOptions:
        return on_a_cluster_lane(asked, recorded_lane)

    def arrange(
        self, options: HuntOptions, target: Target, asked: TargetOptions, workers: int | None
    ) -> HuntOptions:
        return on_slurm(options, target, asked, workers)


@dataclass(frozen=True)
class _Cluster:
    home: Home
    matrix: Matrix
    resources: Resources

    def has_runs_of(self, question: str) -> bool:
        return Spool.abandoned(self.home, question) is not None

    def runner(self, session: Session) -> "SlurmRunner":
        return SlurmRunner(session, self.matrix, self.resources)


class SlurmRunner:
    """The jobs that are submitted between two `take`s make one job array."""

    def __init__(self, session: Session, matrix: Matrix, resources: Resources) -> None:
        self._resources = resources
        self._at_a_time = session.options.workers
        self._display = session.display
        spool = Spool.of(session.options.home, session.hunt.id)
        self._hold = spool.hold(session.hunt.question)
        lanes = matrix.lanes if matrix.checks else {}
        self._queue = Queue(spool, session.display)
        self._dispatch = Dispatch(session.bundle, self._queue, lanes)
        self._unsent: dict[str, Job] = {}
        self._awaited = deque(self._dispatch.adopt())
        self.inherited = len(self._awaited)
        if self.inherited:
            self._display.tell(f"Picking up {counted(self.inherited, 'run')} from Slurm.")

    def submit(self, job: Job) -> None:
        self._unsent[new_attempt_id()] = job

    def take(self) -> Attempt:
        self._send()
        while self._awaited[0] not in self._dispatch.arrived:
            self._dispatch.wait()
        attempt = self._dispatch.gather(self._awaited[0])
        self._awaited.popleft()
        return attempt

    def close(self) -> None:
        """What finished ahead of its turn stays out of the hunt: it is mostly quick crashes."""
        with self._hold:
            if self._queue.is_out_of_reach:
                return
            if not self._awaited:
                self._dispatch.wait_for_the_end()
            self._dispatch.cancel()
            while self._awaited and self._awaited[0] in self._dispatch.arrived:
                self._dispatch.gather(self._awaited.popleft())
            self._dispatch.close()

    def _send(self) -> None:
        unsent, self._unsent = list(self._unsent.items()), {}
        if not unsent:
            return
        # A warm engine serves as many attempts as it can without leaving a node idle.
        size = -(-len(unsent) // self._at_a_time) if unsent[0][1].shared_server else 1
        units = [dict(unsent[start : start + size]) for start in range(0, len(unsent), size)]
        tasks = self._dispatch.submit(units, self._resources, self._at_a_time)
        self._awaited += [attempt_id for attempt_id, _ in unsent]
        if tasks[0].ending:
            raise InfraError(tasks[0].sentence())
        if len(unsent) > 1:
            self._display.tell(f"{len(unsent):,} runs in job array {tasks[0].batch.array}")
