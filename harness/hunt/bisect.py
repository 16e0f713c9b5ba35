"""`bisect`: at which commit did the failure rate rise?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.hunt.bisect_answer import bisect_answer
from harness.hunt.bisection import Bisection
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.decide.bisect import SUSPECT_WEIGHT, BisectPlanner, CommitGraph
from harness.hunt.evidence import HuntEvidence
from harness.hunt.history import PriorAttempts, recorded_fault
from harness.hunt.rounds import ROUND_VARIABLE, PlannedRun
from harness.hunt.scrutiny import Scrutiny
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.intervals import percent
from nightowl_base.wording import counted

_SUSPECTS_SHOWN = 3
_SHORTEST_RUN_SECONDS = 0.001  # durations are recorded in milliseconds


@dataclass(frozen=True)
class BisectRequest:
    good: str
    bad: str
    recipe: Recipe
    signature: str | None = None
    suspects: Sequence[str] = ()  # globs of paths
    build_cost: float | None = None  # in runs; None: as measured
    trigger: Attempt | None = None  # None: the recorded failure, if there is one
    rerun_good: bool = False  # before the bad commit, instead of after it


class Bisect:
    def __init__(
        self,
        bisection: Bisection,
        builds: Builds,
        subjects: Mapping[str, str],
        build_cost: float | None,
        workers: int,
        recorded: Attempt | None = None,  # the failure that the hunt is about
    ) -> None:
        self._bisection = bisection
        self._scrutiny = Scrutiny(bisection, recorded)
        self._graph = bisection.planner.graph
        self._builds = builds
        self._subjects = subjects
        self._build_cost = build_cost
        self._workers = workers
        self._built = builds.cached(self._graph.commits)
        self._run_seconds: list[float] = []
        self._start_seconds: list[float] = []
        self._warm_at: str | None = None  # the commit whose engine is running

    def note(self, attempt: Attempt) -> None:
        self._scrutiny.note(attempt)
        starting = attempt.timings.get("startup", 0) if self._warm_at else 0
        self._start_seconds += [starting] * bool(starting)
        self._run_seconds.append((attempt.duration_seconds or 0) - starting)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        begun = [
            PlannedRun(j.commit, j.environment.get(ROUND_VARIABLE)) for j in pending if j.commit
        ]
        while run := self._next_run(begun):
            if job := self._builds.job_at(run.commit):
                self._built.add(run.commit)
                self._warm_at = None if job.fresh_engine else run.commit
                tag = {ROUND_VARIABLE: run.round} if run.round else {}
                return replace(job, environment={**job.environment, **tag})
        return None

    def status(self) -> str:
        belief = self._bisection.standing(self._builds.unjudgeable).belief
        leaders = [
            f"{commit[:12]} {percent(round(chance, 2))} {self._subjects[commit][:30]}"
            for commit, chance in belief.suspects(_SUSPECTS_SHOWN)
        ]
        runs = counted(len(self._run_seconds), "run")
        return f"{runs}; {'; '.join(leaders)}; no change {percent(round(belief.no_change, 2))}"

    def answer(self, hunt: Hunt) -> Answer:
        ruling = self._scrutiny.ruling(self._builds.unjudgeable)
        return bisect_answer(hunt, self._bisection, ruling.standing, self._subjects, ruling)

    def _next_run(self, pending: Sequence[PlannedRun]) -> PlannedRun | None:
        # With a warm engine, to run any other commit costs a start, be it built or not.
        free = [self._warm_at] if self._warm_at else self._built
        unbuildable = self._builds.unjudgeable
        return self._scrutiny.next_run(unbuildable, pending, free, self._cost(), self._workers)

    def _cost(self) -> float:
        if self._build_cost is not None:
            return self._build_cost
        if not self._run_seconds or not self._builds.seconds:
            return 0.0
        seconds = fmean(self._builds.seconds) + fmean(self._start_seconds or [0])
        return seconds / max(fmean(self._run_seconds), _SHORTEST_RUN_SECONDS)


def bisect(
    target: Target, repo: Repository, request: BisectRequest, options: HuntOptions, display: Display
) -> Answer:
    ends = request.good, request.bad
    graph = CommitGraph(*ends, repo.candidates(*ends))
    planner = BisectPlanner(graph, _weights(repo, request, display))
    asked = question_over(repo, ends, request.recipe, target.job) | {"signature": request.signature}
    with (
        open_session("bisect", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, request.recipe, ends, is_range=True) as builds,
    ):
        history = PriorAttempts.of(session, repo, graph.commits)
        at_bad = request.trigger or history.trigger([graph.bad])
        trigger = at_bad or history.trigger(graph.commits[1:])
        builds.require_startable()
        session.save(trigger=trigger and trigger.id)
        subjects, fault = repo.subjects(graph.commits), recorded_fault(trigger)

        def anew() -> Bisect:
            evidence = HuntEvidence(request.signature, fault, must_show=not at_bad)
            bisection = Bisection(
                planner, evidence, history, session.hunt.trigger, request.rerun_good
            )
            return Bisect(bisection, builds, subjects, request.build_cost, options.workers, trigger)

        return session.pursue(anew(), anew=anew)


def _weights(repo: Repository, request: BisectRequest, display: Display) -> dict[str, float]:
    weights: dict[str, float] = {}
    for pattern in request.suspects:
        # Git's plain pathspecs let `*` cross folders; its globs let `**/` match none.
        forms = [f":(top){pattern}", f":(top,glob){pattern}"]
        touching = repo.touching(request.good, request.bad, forms)
        if not touching:
            display.tell(f'warning: no commit of the range touches "{pattern}"')
        weights |= dict.fromkeys(touching, SUSPECT_WEIGHT)
    return weights
