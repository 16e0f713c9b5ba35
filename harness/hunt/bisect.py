"""`bisect`: at which commit did the failure rate rise?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.hunt.bisect_answer import bisect_answer
from harness.hunt.bisection import Bisection
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, Question, open_session
from harness.hunt.core.target import Target
from harness.hunt.decide.bisect import SUSPECT_WEIGHT, BisectPlanner, CommitGraph
from harness.hunt.evidence import ANY, HuntEvidence
from harness.hunt.fixes import fix_answer, toward_the_past
from harness.hunt.history import PriorAttempts, recorded_fault
from harness.hunt.pace import Pace
from harness.hunt.reference import with_reference
from harness.hunt.rounds import ROUND_VARIABLE, PlannedRun
from harness.hunt.scrutiny import Scrutiny
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.errors import InputError
from nightowl_base.intervals import percent
from nightowl_base.wording import counted

_SUSPECTS_SHOWN = 3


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
    seeks_fix: bool = False  # then `bad` is the older end

    @property
    def ends(self) -> tuple[str, str]:
        """The older end, and the newer."""
        return (self.bad, self.good) if self.seeks_fix else (self.good, self.bad)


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
        self._pace = Pace(builds, self._graph, build_cost, workers)
        self._workers = workers

    def note(self, attempt: Attempt) -> None:
        self._scrutiny.note(attempt)
        self._pace.note(attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        begun = [
            PlannedRun(j.commit, j.environment.get(ROUND_VARIABLE)) for j in pending if j.commit
        ]
        while run := self._next_run(begun):
            if job := self._pace.job_at(run.commit):
                tag = {ROUND_VARIABLE: run.round} if run.round else {}
                return replace(job, environment={**job.environment, **tag})
        return None

    def status(self) -> str:
        belief = self._bisection.standing(self._builds.unjudgeable).belief
        leaders = [
            f"{commit[:12]} {percent(round(chance, 2))} {self._subjects[commit][:30]}"
            for commit, chance in belief.suspects(_SUSPECTS_SHOWN)
        ]
        runs = counted(self._pace.runs, "run")
        return f"{runs}; {'; '.join(leaders)}; no change {percent(round(belief.no_change, 2))}"

    def answer(self, hunt: Hunt) -> Answer:
        ruling = self._scrutiny.ruling(self._builds.unjudgeable)
        if hunt.seeks_fix:
            return fix_answer(hunt, self._bisection, ruling, self._subjects)
        return bisect_answer(hunt, self._bisection, ruling.standing, self._subjects, ruling)

    def _next_run(self, pending: Sequence[PlannedRun]) -> PlannedRun | None:
        unbuildable = self._builds.unjudgeable
        return self._pace.choose(
            lambda built, cost: self._scrutiny.next_run(
                unbuildable, pending, built, cost, self._workers
            ),
            lambda: self._bisection.standing(unbuildable).belief,
            bool(pending),
        )


def bisect(
    target: Target, repo: Repository, request: BisectRequest, options: HuntOptions, display: Display
) -> Answer:
    ends, weights = request.ends, suspect_weights(repo, request, display)
    graph = CommitGraph(*ends, candidates_of(repo, request))
    if request.seeks_fix:
        graph, weights = toward_the_past(graph, weights)
    planner = BisectPlanner(graph, weights)
    asked = question_over(repo, ends, request.recipe, target.job) | {"signature": request.signature}
    asked |= {"find": "fix"} if request.seeks_fix else {}
    with (
        open_session("bisect", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, request.recipe, ends, is_range=True) as builds,
    ):
        history = PriorAttempts.of(session, repo, graph.commits)
        at_bad = request.trigger or history.trigger([graph.bad])
        trigger = at_bad or history.trigger(graph.commits[1:])
        builds.require_startable()
        session.save(trigger=trigger and trigger.id, seeks_fix=request.seeks_fix)
        subjects, fault = repo.subjects(graph.commits), recorded_fault(trigger)

        def anew() -> Question:
            evidence = HuntEvidence(request.signature, fault, must_show=not at_bad)
            bisection = Bisection(
                planner, evidence, history, session.hunt.trigger, request.rerun_good
            )
            found = Bisect(
                bisection, builds, subjects, request.build_cost, options.workers, trigger
            )
            # A fault that was named or recorded showed without a baseline.
            is_open = not trigger and request.signature in (None, ANY, "accuracy")
            return with_reference(found, session, builds, request.good) if is_open else found

        return session.pursue(anew(), anew=anew)


def candidates_of(repo: Repository, request: BisectRequest) -> dict[str, list[str]]:
    older, newer = request.ends
    if request.seeks_fix and not (older == newer or repo.is_ancestor(older, newer)):
        raise InputError(
            f"with --find fix, --bad is the older end, and {older[:12]} is no ancestor of "
            f"--good {newer[:12]}; are they swapped?"
        )
    return repo.candidates(older, newer)


def suspect_weights(repo: Repository, request: BisectRequest, display: Display) -> dict[str, float]:
    weights: dict[str, float] = {}
    for pattern in request.suspects:
        # Git's plain pathspecs let `*` cross folders; its globs let `**/` match none.
        forms = [f":(top){pattern}", f":(top,glob){pattern}"]
        touching = repo.touching(*request.ends, forms)
        if not touching:
            display.tell(f'warning: no commit of the range touches "{pattern}"')
        weights |= dict.fromkeys(touching, SUSPECT_WEIGHT)
    return weights
