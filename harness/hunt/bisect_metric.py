"""`bisect --metric`: at which commit did a number move? The ends are each other's reference."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from flaky_tracker.hunts import Commit, Hunt
from flaky_tracker.records import Attempt
from harness.hunt.bisect import BisectRequest, candidates_of, suspect_weights
from harness.hunt.bisect_answer import bisect_details
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.levels import LEAST_RUNS, LevelBelief, LevelPlanner
from harness.hunt.numbers.series import (
    COMPUTED,
    MetricSeries,
    describe_pairs,
    describe_step,
    is_luck,
)
from harness.hunt.pace import Pace
from harness.hunt.rounds import PlannedRun
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.intervals import how_sure, percent
from nightowl_base.wording import counted, short

# A commit's step that is less than this share of the ends' difference leaves another to be found.
_WHOLE_STEP = 0.7
# When so many commits gave no value and none gave any, none will.
_HOPELESS_COMMITS = 4


class MetricBisect:
    def __init__(
        self,
        planner: LevelPlanner,
        series: MetricSeries,
        builds: Builds,
        subjects: Mapping[str, str],
        build_cost: float | None,
    ) -> None:
        self._planner, self._graph = planner, planner.graph
        self._series = series
        self._builds = builds
        self._subjects = subjects
        # As for one worker: a build beside a run would slow what that run measures.
        self._pace = Pace(builds, self._graph, build_cost, 1)

    def note(self, attempt: Attempt) -> None:
        self._series.add(attempt.commit, attempt)
        self._pace.note(attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        if pending and not self._series.values:  # so that a wrong name costs one run
            return None
        begun = [job.commit for job in pending if job.commit]

        def plan(built: Collection[str], build_cost: float) -> PlannedRun | None:
            belief = self._belief()
            is_over = belief.conclusion or self._has_nothing_to_find()
            commit = None if is_over else belief.next_commit(built, build_cost, begun)
            return PlannedRun(commit) if commit else None

        while run := self._pace.choose(plan, self._belief, bool(pending)):
            if job := self._pace.job_at(run.commit):
                return job
        return None

    def status(self) -> str:
        commit, chance = (belief := self._belief()).suspects(1)[0]
        leader = f"{short(commit)} {percent(round(chance, 2))}"
        runs, no_change = counted(self._pace.runs, "run"), percent(round(belief.no_change, 2))
        return f"{runs}; {leader}; no change {no_change}"

    def answer(self, hunt: Hunt) -> Answer:
        belief, series = self._belief(), self._series
        narrowed, probability = (
            belief.conclusion or belief.credible_range(),
            dict(belief.suspects()),
        )
        verdict, sentence = self._verdict(belief, hunt)
        commits = [
            Commit(
                commit=commit,
                subject=self._subjects[commit],
                probability=probability.get(commit),
                runs=len(series.among([commit])),
                level=series.level(commit),
                unjudgeable=self._unjudgeable().get(commit),
            )
            for commit in self._graph.commits
        ]
        is_named = verdict in ("culprit", "range")
        before, after = (is_named and belief.levels) or (commits[0].level, commits[-1].level)
        spent = f"It took {counted(hunt.runs, 'run')} and {counted(hunt.builds, 'build')}."
        hunt = replace(
            hunt,
            verdict=verdict,
            sentence=sentence,
            notes=[*hunt.notes, *(self._rest(belief) if is_named else []), *series.notes(), spent],
            confidence=narrowed.confidence,
            blamed=[] if verdict == "no_change" else list(narrowed.commits),
            commits=commits,
        )
        levels = {"metric": series.metric, "before": before, "after": after}
        return Answer(hunt, bisect_details(hunt) | levels | {"left_out": series.missing})

    def _verdict(self, belief: LevelBelief, hunt: Hunt) -> tuple[str, str]:
        series, graph, conclusion = self._series, self._graph, belief.conclusion
        ends = f"from {short(graph.good)} to {short(graph.bad)}"
        if not series.values:
            return "inconclusive", f"Inconclusive: no run gave a value of {series.metric}."
        if self._ends_answer_alike() and (test := series.paired(graph.good, graph.bad)):
            return "no_change", f"{series.metric} did not move {ends}: {describe_pairs(test)}."
        if conclusion is None or belief.levels is None:
            likeliest = belief.credible_range().commits
            span = " to ".join(map(short, dict.fromkeys([likeliest[0], likeliest[-1]])))
            chance = percent(round(belief.no_change, 3))
            return "inconclusive", (
                f"Inconclusive after {counted(hunt.runs, 'run')}: a step is likeliest within "
                f"{span}. The chance that there is no step is {chance}."
            )
        sure = how_sure(conclusion.confidence)
        if not conclusion.commits:
            return "no_change", (
                f"{series.metric} did not move {ends} ({sure}): it is {belief.levels[0]:.5g}. "
                f"A step below the noise between runs, {belief.noise:.2g}, cannot be ruled out."
            )
        first, last = short(conclusion.commits[0]), short(conclusion.commits[-1])
        test = series.paired(*belief.sides) if belief.sides else None
        if test and is_luck(test):
            return "inconclusive", (
                f"Inconclusive: {series.metric} moves most at {first}, but there "
                f"{describe_pairs(test)}, which any change of rounding can do. Ask more questions."
            )
        who = f'{first}, "{self._subjects[conclusion.commits[0]]}"'
        if conclusion.commits[1:]:
            who = f"one of {len(conclusion.commits):,} commits, {first} to {last}"
        step = f"{series.metric} {describe_step(*belief.levels)}"
        pairs = f"; {describe_pairs(test)}" if test else ""
        role = "fix" if hunt.seeks_fix else "culprit"
        return conclusion.verdict, f"The {role} is {who} ({sure}). With it, {step}{pairs}."

    def _rest(self, belief: LevelBelief) -> list[str]:
        """Say so if the commit's own step is only a part of the difference between the ends."""
        ends = (self._graph.good, self._graph.bad)
        levels = [self._series.level(each) for each in (*ends, *(belief.sides or ends))]
        old, new, before, after = (level or 0.0 for level in levels)
        rest = abs(new - old) - abs(after - before)
        if None in levels or rest < max((1 - _WHOLE_STEP) * abs(new - old), 3 * belief.noise):
            return []
        return [
            f"That commit alone moves it from {before:.5g} to {after:.5g}, and the ends differ "
            f"from {old:.5g} to {new:.5g}, so another moves it too. Bisect each side of it."
        ]

    def _belief(self) -> LevelBelief:
        return self._planner.weigh(self._series.values, self._unjudgeable())

    def _unjudgeable(self) -> dict[str, str]:
        return self._series.unjudgeable | self._builds.unjudgeable

    def _has_nothing_to_find(self) -> bool:
        is_hopeless = not self._series.values and len(self._unjudgeable()) >= _HOPELESS_COMMITS
        return is_hopeless or self._ends_answer_alike()

    def _ends_answer_alike(self) -> bool:
        ends = (self._graph.good, self._graph.bad)
        has_run = all(len(self._series.among([end])) >= LEAST_RUNS for end in ends)
        return has_run and is_luck(self._series.paired(*ends))


def bisect_metric(
    target: Target,
    repo: Repository,
    request: BisectRequest,
    metric: str,
    options: HuntOptions,
    display: Display,
) -> Answer:
    ends = request.ends
    graph = CommitGraph(*ends, candidates_of(repo, request))
    planner = LevelPlanner(graph, suspect_weights(repo, request, display))
    # A baseline would stop a run early, and leave it with a score of other questions.
    target = with_fields(target, job=with_fields(target.job, baseline=None))
    asked = question_over(repo, ends, request.recipe, target.job) | {"metric": metric}
    with (
        open_session("bisect", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, request.recipe, ends, is_range=True) as builds,
    ):
        builds.require_startable()
        session.save(metric=metric, seeks_fix=request.seeks_fix)
        subjects = repo.subjects(graph.commits)

        def anew() -> MetricBisect:
            series = MetricSeries(metric, session.bundle)
            return MetricBisect(planner, series, builds, subjects, request.build_cost)

        return session.pursue(anew(), anew=anew if metric in COMPUTED else None)
