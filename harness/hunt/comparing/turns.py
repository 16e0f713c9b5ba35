"""Run the checks at the two commits in turns: before, after, after, before, and so on.

That order spreads a slow trend of the host, such as its warming up, evenly over both sides.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as with_fields

from flaky_tracker.hunts import Commit, ComparisonRow, Hunt, LaneCheck
from flaky_tracker.records import Attempt
from harness.baselines.accept import GATED_KINDS
from harness.baselines.measurements import read_measurement
from harness.checks.base import ServerCheck
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.comparing.rows import Sample, missing_row, rows_for
from harness.hunt.comparing.table import next_step_of, sentence_of, verdict_of
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, Session, open_session
from harness.hunt.core.target import Target
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.wording import counted

# Set for each turn. It keeps two turns from sharing an engine, and tells an attempt's side even
# when a commit is compared with itself.
TURN_VARIABLE = "NIGHTOWL_COMPARE_TURN"
_SIDES = ("before", "after")
_DRIFT_ROUNDS = 2  # the fewest that show the noise between reruns


@dataclass(frozen=True)
class CompareRequest:
    jobs: Sequence[Job]  # of this lane
    due: list[LaneCheck]
    ends: tuple[str, str]
    rounds: int


class Compare:
    def __init__(self, request: CompareRequest, session: Session, builds: Builds) -> None:
        self._request = request
        self._session = session
        self._builds = builds
        self._commits = dict(zip(_SIDES, request.ends, strict=True))
        self._samples: dict[tuple[str, str], list[Sample]] = {
            (job.name, side): [] for job in request.jobs for side in _SIDES
        }

    def note(self, attempt: Attempt) -> None:
        side = attempt.environment.get(TURN_VARIABLE, "").partition("-")[0]
        if (attempt.check, side) in self._samples:  # a pytest check also records each of its tests
            measurement = read_measurement(attempt, self._session.bundle)
            self._samples[attempt.check, side].append(Sample(attempt, measurement))

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        # Both are built first, so that no run is spent if one of them cannot be.
        if pending or not all(self._builds.job_at(commit) for commit in self._request.ends):
            return None
        for job, side, number in self._turns_left():
            if moved := self._builds.job_at(self._commits[side], job):
                turn = {TURN_VARIABLE: f"{side}-{number}"}
                return replace(moved, environment={**moved.environment, **turn})
        return None

    def status(self) -> str:
        return f"{counted(len(list(self._turns_left())), 'run')} to go"

    def answer(self, hunt: Hunt) -> Answer:
        before, after = self._request.ends
        rows = [row for job in self._request.jobs for row in self._rows(job)]
        verdict = verdict_of(rows)
        if verdict != "worse" and any(self._turns_left()) and not self._builds.unjudgeable:
            verdict = "inconclusive"
        hunt = with_fields(
            hunt,
            check=", ".join(job.name for job in self._request.jobs),
            verdict=verdict,
            sentence=sentence_of(verdict, rows, before, after),
            rows=rows,
            due=self._request.due,
            next_step=next_step_of(rows),
            commits=[self._commit(side) for side in _SIDES],
        )
        return Answer(hunt)

    def _commit(self, side: str) -> Commit:
        samples = [s for job in self._request.jobs for s in self._samples[job.name, side]]
        return Commit(
            commit=self._commits[side],
            subject=side,
            runs=len(samples),
            failures=sum(sample.attempt.outcome == "failed" for sample in samples),
            unjudgeable=self._builds.unjudgeable.get(self._commits[side]),
        )

    def _rows(self, job: Job) -> list[ComparisonRow]:
        before, after = (self._samples[job.name, side] for side in _SIDES)
        for commit, reason in self._builds.unjudgeable.items():
            if not (before and after):
                return [missing_row(job.lane, job.name, f"{commit[:12]} is skipped: {reason}")]
        return rows_for(job.lane, job.name, job.check, before, after)

    def _turns_left(self) -> Iterator[tuple[Job, str, int]]:
        for number in range(1, self._request.rounds + 1):
            for side in _SIDES if number % 2 else reversed(_SIDES):
                for job in self._request.jobs:
                    if len(self._samples[job.name, side]) < number <= self._rounds_of(job):
                        yield job, side, number

    def _rounds_of(self, job: Job) -> int:
        """Never a matter of the figures so far: stopping on those would bend the intervals."""
        firsts = [sample for side in _SIDES for sample in self._samples[job.name, side][:1]]
        crashes = [s for s in firsts if s.attempt.outcome == "failed" and not s.measurement]
        if job.check.kind == "throughput" or (len(firsts) == 2 and len(crashes) == 1):
            return self._request.rounds
        return _DRIFT_ROUNDS if job.check.kind == "logprobs" else 1


def _in_running_order(jobs: Sequence[Job]) -> list[Job]:
    """Within a turn, the checks that measure share a server, and speed is timed on it first."""
    groups: dict[object, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.check.kind != "throughput"):
        asks_fresh = isinstance(job.check, ServerCheck) and job.check.fresh_engine
        shares = job.check.kind in GATED_KINDS and not asks_fresh
        # The other commit is the reference here, and a baseline would stop a run early.
        job = replace(job, fresh_engine=not shares, baseline=None)
        groups.setdefault(job.shared_server or job.name, []).append(job)
    return [job for group in groups.values() for job in group]


def compare(
    request: CompareRequest,
    target: Target,
    repo: Repository,
    recipe: Recipe,
    options: HuntOptions,
    display: Display,
) -> Hunt:
    request = replace(request, jobs=_in_running_order(request.jobs))
    target = replace(target, job=request.jobs[0])
    asked = {
        "rounds": request.rounds,
        "checks": [
            [job.name, job.config(), question_over(repo, request.ends, recipe, job)]
            for job in request.jobs
        ],
    }
    with (
        open_session("compare", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, recipe, request.ends, jobs=request.jobs) as builds,
    ):
        builds.require_startable()
        return session.pursue(Compare(request, session, builds)).hunt
