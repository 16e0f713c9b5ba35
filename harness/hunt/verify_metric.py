"""`verify --metric`: did a number come back?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from flaky_tracker.hunts import Commit, Hunt
from flaky_tracker.metrics import is_higher_better
from flaky_tracker.records import Attempt
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.numbers.contrasts import Contrasts
from harness.hunt.numbers.series import DRIFT, MetricSeries, describe_step
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.errors import InputError
from nightowl_base.wording import counted

# Of the way back to the good level. A number without noise never comes back to the last digit.
_CAME_BACK = 0.9


class MetricVerify:
    def __init__(self, sides: Mapping[str, Commit], series: MetricSeries, builds: Builds) -> None:
        """`sides` are `before`, `after` and perhaps `good`, whose level the number once had."""
        self._sides = sides
        self._commits = {side: each.commit for side, each in sides.items()}
        self._series = series
        self._builds = builds
        # The first to run is the one that drift is measured from.
        self._reference = self._commits.get("good", self._commits["before"])
        others = [commit for commit in self._commits.values() if commit != self._reference]
        self._contrasts = Contrasts(series, self._reference, others)

    def note(self, attempt: Attempt) -> None:
        self._series.add(attempt.commit, attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        if not all(self._builds.job_at(commit) for commit in self._commits.values()):
            return None
        commit = self._contrasts.next_arm(len(pending))
        return self._builds.job_at(commit) if commit else None

    def status(self) -> str:
        return counted(len(self._series.values), "run")

    def answer(self, hunt: Hunt) -> Answer:
        series = self._series
        sides = {
            side: replace(
                each, runs=len(series.among([each.commit])), level=series.level(each.commit)
            )
            for side, each in self._sides.items()
        }
        verdict, sentence = self._verdict({side: each.level or 0.0 for side, each in sides.items()})
        notes = [*hunt.notes, *series.notes()]
        hunt = replace(
            hunt, verdict=verdict, sentence=sentence, notes=notes, commits=[*sides.values()]
        )
        details = {
            side: {"commit": each.commit, "attempts": each.runs, "failures": 0, "level": each.level}
            for side, each in sides.items()
        }
        return Answer(hunt, {**details, "metric": series.metric, "left_out": series.missing})

    def _verdict(self, levels: Mapping[str, float]) -> tuple[str, str]:
        metric, before, after = self._series.metric, levels["before"], levels["after"]
        for reason in (self._series.unjudgeable | self._builds.unjudgeable).values():
            return (
                "inconclusive",
                f"Inconclusive: one of the commits gives no evidence, as {reason}.",
            )
        effects = {
            side: self._contrasts.effect(commit)
            for side, commit in self._commits.items()
            if commit != self._reference
        }
        step = f"{metric} {describe_step(before, after)}"
        if "undecided" in effects.values():
            return "inconclusive", f"Inconclusive: so far {step}, which may be noise."
        if (good := levels.get("good")) is not None:
            at_good = f"at the good commit it is {good:.5g}"
            if effects["before"] == "unchanged":
                return "inconclusive", f"Inconclusive: {metric} had not moved; {at_good}."
            if effects["after"] == "unchanged" or (after - before) / (good - before) >= _CAME_BACK:
                return "fixed", f"Fixed: {step}, and {at_good}."
            return (
                "not_fixed",
                f"Not fixed: {metric} is {after:.5g} after {before:.5g}, and {at_good}.",
            )
        advice = "name a commit that has the right level with --good"
        if effects["after"] == "unchanged":
            return "not_fixed", f"Not fixed: {metric} stays at about {after:.5g}."
        if (is_higher := is_higher_better(metric)) is None or metric == DRIFT:
            return "inconclusive", f"Inconclusive: {step}, which may be better or worse; {advice}."
        if is_higher != (after > before):
            return "not_fixed", f"Not fixed: {step}, which is worse."
        return "fixed", f"Fixed: {step}. To see whether that is all the way back, {advice}."


def verify_metric(
    target: Target,
    repo: Repository,
    commits: Mapping[str, str],
    recipe: Recipe,
    metric: str,
    options: HuntOptions,
    display: Display,
) -> Answer:
    if len({*commits.values()}) < len(commits):
        raise InputError(
            f"{', '.join(f'--{side}' for side in commits)} must name different commits"
        )
    target = with_fields(target, job=with_fields(target.job, baseline=None))
    ends = commits["before"], commits["after"]
    asked = question_over(repo, ends, recipe, target.job) | {"metric": metric, **commits}
    with (
        open_session("verify", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, recipe, ends) as builds,
    ):
        builds.require_startable()
        session.save(metric=metric)
        subjects = repo.subjects(commits.values())
        sides = {side: Commit(commit=c, subject=subjects[c]) for side, c in commits.items()}
        return session.pursue(MetricVerify(sides, MetricSeries(metric, session.bundle), builds))
