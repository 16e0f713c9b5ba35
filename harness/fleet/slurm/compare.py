"""`compare --on slurm`: one job for each lane, since both commits must be timed on one node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from flaky_tracker.bundle import new_plan
from flaky_tracker.home import Home
from flaky_tracker.hunts import ComparisonRow, LaneCheck
from harness.fleet.slurm.errands import CallNightowl
from harness.fleet.slurm.lanes import cluster_lanes, named_lanes, resources_for
from harness.fleet.slurm.queue import Queue
from harness.fleet.slurm.resources import Resources, longest_seconds
from harness.fleet.slurm.spool import Spool
from harness.fleet.slurm.task import Task
from harness.hunt.comparing.calls import Comparison, PlannedComparison, merged_rows
from harness.hunt.comparing.rows import missing_row
from harness.hunt.comparing.selection import jobs_on
from harness.hunt.comparing.table import sentence_of, verdict_of
from harness.matrix import Matrix
from harness.matrix.job import Job, digest
from harness.process.progress import Display
from nightowl_base.errors import InfraError
from nightowl_base.secrets import Masker

_RESULT = "result.json"
# For the two builds, which no check's time-out covers. vLLM's kernels take about an hour each.
_BUILD_SECONDS = 2 * 3600


class _Result(msgspec.Struct):
    """What `compare --json` printed."""

    verdict: str | None = None
    rows: list[ComparisonRow] = []
    error: str = "it gave no result"


@dataclass(frozen=True)
class Compared:
    rows: list[ComparisonRow]
    is_cut_short: bool  # by a lane's budget
    interrupted: bool


def with_options(arguments: Sequence[str], *options: str) -> list[str]:
    """Of two options with one name, the last counts."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*(word for word in arguments[:end] if word != "--json"), *options, *arguments[end:]]


def lanes_to_compare(matrix: Matrix, requested: str | None, due: Sequence[LaneCheck]) -> list[str]:
    """Raises InfraError if nothing is due on the cluster."""
    with_work = dict.fromkeys(lane for lane, _ in due)
    lanes = named_lanes(matrix, requested) or [n for n in cluster_lanes(matrix) if n in with_work]
    if not lanes:
        others = ", ".join(with_work) or "none"
        raise InfraError(
            f"nothing is due on a lane with `slurm:` keys; these checks run on {others}"
        )
    return lanes


def compare_lanes(planned: PlannedComparison) -> Comparison:
    matrix, ends, due = planned.matrix, planned.ends, planned.due
    lanes = lanes_to_compare(matrix, planned.call.lane, due)
    jobs = {lane: jobs_on(matrix, lane, due, planned.asked) for lane in lanes}
    ran = compare_on_slurm(
        planned.call.arguments(), jobs, planned.call.rounds, matrix, planned.home
    )
    verdict = verdict_of(ran.rows)
    verdict = "inconclusive" if ran.is_cut_short and verdict != "worse" else verdict
    rows = ran.rows + merged_rows(planned.home, ends, [d for d in due if d[0] not in lanes])
    sentence = sentence_of(verdict, ran.rows, *ends)
    return Comparison(ends, verdict, sentence, rows, {"lanes": lanes}, ran.interrupted)


def compare_on_slurm(
    arguments: Sequence[str],
    jobs: Mapping[str, Sequence[Job]],
    rounds: int,
    matrix: Matrix,
    home: Home,
) -> Compared:
    """`arguments` are this call's, with its commits pinned, and `jobs` are by lane."""
    resources = resources_for(matrix, jobs)
    question = digest([arguments, {lane: [j.config() for j in on] for lane, on in jobs.items()}])
    home.create()
    spool = Spool.abandoned(home, question) or Spool.of(home, new_plan("compare").id)
    tasks: dict[str, Task] = {}
    interrupted = False
    with Display() as display, spool.hold(question):
        queue = Queue(spool, display)
        try:
            tasks = {task.batch.lane: task for task in queue.adopt()}
            if tasks:
                display.tell(f"Picking up the jobs of {spool.id}, whose submitter is gone.")
            for lane in [lane for lane in jobs if lane not in tasks]:
                tasks[lane] = _submit(queue, resources[lane], arguments, jobs[lane], rounds)
                if tasks[lane].ending is None:
                    display.tell(f"{lane}: job {tasks[lane].id}")
            while not all(task.ending for task in tasks.values()):
                queue.wait()
        except KeyboardInterrupt:
            interrupted = True
            queue.cancel()
        results = {lane: _result_of(tasks.get(lane)) for lane in jobs}
        spool.remove()
    rows = []
    for lane, result in results.items():
        for job in jobs[lane]:
            own = [row for row in result.rows if (row.lane, row.check) == (lane, job.name)]
            rows += own or [missing_row(lane, job.name, result.error)]
    is_cut_short = any(result.verdict == "inconclusive" for result in results.values())
    return Compared(rows, is_cut_short, interrupted)


def _submit(
    queue: Queue, resources: Resources, arguments: Sequence[str], jobs: Sequence[Job], rounds: int
) -> Task:
    batch = queue.new_batch(resources, [[]])
    call = with_options(arguments, "--on=local", f"--lane={resources.lane}", "--json")
    errand = CallNightowl(call, "compare", queue.spool.folder / batch.name / _RESULT)
    seconds = _BUILD_SECONDS + 2 * rounds * longest_seconds(jobs)
    options = resources.sbatch_options(resources.gpus_for(jobs), seconds)
    masked = Masker({}, call).command(call)
    secrets = [word for word, shown in zip(call, masked, strict=True) if word != shown]
    return queue.submit(batch, [errand], options, 1, secrets)[0]


def _result_of(task: Task | None) -> _Result:
    """Only from this job: an earlier comparison in the home must not stand in for a lost one."""
    if task is None or (task.ending is None and not task.output.with_name(_RESULT).exists()):
        return _Result(error="it was interrupted")
    try:
        return msgspec.json.decode(task.output.with_name(_RESULT).read_bytes(), type=_Result)
    except FileNotFoundError:
        return _Result(error=task.sentence())
    except msgspec.DecodeError:
        return _Result(error=f"Slurm job {task.id} gave no result")
