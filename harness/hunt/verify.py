"""`verify`: is the fault there before the change, and gone after it?"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.hunts import Commit, Hunt
from flaky_tracker.records import Attempt
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.decide.left_out import Weight, weigh_both_ways
from harness.hunt.decide.repro import rate_ruled_out
from harness.hunt.decide.verify import (
    FAILURES_NEEDED,
    Side,
    VerifyDecision,
    decide_verify,
    side_in_turn,
)
from harness.hunt.doubts import left_out_at
from harness.hunt.dropped_tests import dropped_tests
from harness.hunt.evidence import ANY, HuntEvidence, Lead, could_be_same
from harness.hunt.history import PriorAttempts, recorded_fault
from harness.hunt.repro import describe_counts, describe_unjudged
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.counts import Counts
from nightowl_base.errors import InputError
from nightowl_base.intervals import percent
from nightowl_base.wording import counted

_WHERE = "before the change"
# Until the commit before has failed, any failure after the change may yet turn out to be the fault.
_ANY_SO_FAR = Lead("", wanted=ANY)


class Verify:
    def __init__(
        self,
        commits: Sequence[Commit],
        builds: Builds,
        evidence: HuntEvidence,
        budget: int,
        bundle_folder: Path | None = None,  # where the logs say which tests ran
    ) -> None:
        self._bundle_folder = bundle_folder
        self._commits = commits
        self._before, self._after = (commit.commit for commit in commits)
        self._builds = builds
        self._evidence = evidence
        self._budget = budget

    def note(self, attempt: Attempt) -> None:
        self._evidence.add(attempt.commit, attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        # Both are built first, so that no run is spent if one of them cannot be.
        jobs = {"before": self._job_at(self._before), "after": self._job_at(self._after)}
        sides: list[Side] = ["after" if job.commit == self._after else "before" for job in pending]
        lead = self._lead()
        decision = self._decide(lead, sides)
        side = decision.next_side
        if decision.verdict == "fixed" and self._weigh_left_out(lead) == "open":
            side = side_in_turn(*self._counts(lead), sides)
        return jobs[side] if side and not self._unjudgeable(lead) else None

    def status(self) -> str:
        before, after = self._counts(self._lead())
        return f"before, {_share(before)}; after, {_share(after)}"

    def answer(self, hunt: Hunt) -> Answer:
        lead = self._lead()
        before, after = self._counts(lead)
        verdict, sentence, step = self._verdict(lead, before, after)
        unjudgeable = self._unjudgeable(lead)
        commits = [
            replace(c, runs=n.attempts, failures=n.failures, unjudgeable=unjudgeable.get(c.commit))
            for c, n in zip(self._commits, (before, after), strict=True)
        ]
        chased = [] if lead is _ANY_SO_FAR else [lead.sentence()]
        unjudged = self._evidence.unjudged([self._before, self._after])
        hunt = replace(
            hunt,
            verdict=verdict,
            sentence=sentence,
            next_step=step,
            notes=[*hunt.notes, *chased, *self._other_failures(lead), *describe_unjudged(unjudged)],
            signature=lead.example.signature if lead.example else None,
            title=lead.example.title if lead.example else None,
            commits=commits,
        )
        sides = {
            side: {
                "commit": commit.commit,
                "attempts": commit.runs,
                "failures": commit.failures,
                "other_failures": sum(
                    n for _, n in self._evidence.other_failures(commit.commit, lead)
                ),
                "left_out": self._evidence.runs(commit.commit, lead).left_out,
            }
            for side, commit in zip(("before", "after"), commits, strict=True)
        }
        residual = rate_ruled_out(after.attempts) if verdict == "fixed" else None
        return Answer(hunt, {**sides, "residual_rate": residual, "builds": hunt.builds})

    def _verdict(self, lead: Lead, before: Counts, after: Counts) -> tuple[str, str, str | None]:
        """The word, its sentence, and the next step."""
        old, new = self._before[:12], self._after[:12]
        both = f"Before ({old}), {_share(before)}. After ({new}), {_share(after)}."
        verdict = self._decide(lead, ()).verdict
        if verdict == "not_fixed":
            return verdict, f"Not fixed: the same fault shows after the change. {both}", None
        for commit, reason in self._unjudgeable(lead).items():
            side = "after" if commit == self._after else "before"
            cannot = f"Inconclusive: the commit {side} the change gives no evidence, as {reason}."
            return "inconclusive", f"{cannot} {both}", None
        others = [found for found, _ in self._evidence.other_failures(self._after, lead)]
        alike = [found for found in others if lead.example and could_be_same(found, lead.example)]
        # A user who named the signature has said how to tell the fault from others.
        if verdict == "fixed" and alike and not lead.wanted:
            doubt = f'"{alike[0].title}", which may be the same fault in other words'
            step = (
                f"If it is another fault, add --signature {lead.example and lead.example.signature}"
            )
            return (
                "inconclusive",
                f"Inconclusive: {new} fails in another way, {doubt}. {both}",
                step,
            )
        if verdict == "fixed" and (dropped := self._dropped_tests(lead)):
            step = "Run the failing test after the change too; to skip it mends nothing."
            return "inconclusive", f"Inconclusive: {dropped}. {both}", step
        if before.failures >= FAILURES_NEEDED and self._weigh_left_out(lead) != "harmless":
            arms = [self._after, self._before]
            doubt, advice = left_out_at(self._evidence, lead, *arms)
            return "inconclusive", f"Inconclusive: {doubt}. {both}", advice
        if verdict == "fixed":
            residual = percent(rate_ruled_out(after.attempts))
            return verdict, f"Fixed. {both} A rate below {residual} cannot be ruled out.", None
        if not before.failures:
            step = "Find what makes it fail, and verify that."
            unseen = "the fault never showed before the change, so nothing can show that it is gone"
            return "inconclusive", f"Inconclusive: {unseen}. {both}", step
        needs = f"it takes {FAILURES_NEEDED} failures before the change to tell a fix from luck"
        return (
            "inconclusive",
            f"Inconclusive: {needs}, and enough clean runs after it. {both}",
            None,
        )

    def _weigh_left_out(self, lead: Lead) -> Weight:
        before, after = (self._evidence.runs(end, lead) for end in (self._before, self._after))
        return weigh_both_ways(after, before)

    def _dropped_tests(self, lead: Lead) -> str | None:
        evidence = self._evidence
        failed = [a for a in evidence.attempts[self._before] if evidence.shows(a, lead)]
        passed = [a for a in evidence.attempts[self._after] if a.outcome == "passed"]
        return dropped_tests(failed, passed, self._bundle_folder) if self._bundle_folder else None

    def _other_failures(self, lead: Lead) -> list[str]:
        notes = []
        for side, commit in (("Before", self._before), ("After", self._after)):
            if others := self._evidence.other_failures(commit, lead):
                times, runs = (
                    sum(count for _, count in others),
                    len(self._evidence.attempts[commit]),
                )
                notes.append(
                    f"{side} the change it fails in another way, in {times} of "
                    f'{counted(runs, "run")}: "{others[0][0].title}" (signature '
                    f"{others[0][0].signature}){', and others' if others[1:] else ''}."
                )
        return notes

    def _job_at(self, commit: str) -> Job | None:
        job = self._builds.job_at(commit)
        if commit in self._builds.mishaps:
            raise self._builds.mishaps[commit]
        return job

    def _lead(self) -> Lead:
        lead = self._evidence.leads([self._before], _WHERE)[0]
        return lead if lead.example or lead.wanted else _ANY_SO_FAR

    def _counts(self, lead: Lead) -> tuple[Counts, Counts]:
        return self._evidence.counts(self._before, lead), self._evidence.counts(self._after, lead)

    def _decide(self, lead: Lead, pending: Sequence[Side]) -> VerifyDecision:
        # Any other lead is a fault that was asked for, recorded, or seen before the change.
        is_known = lead.wanted != ANY
        return decide_verify(
            *self._counts(lead), self._budget, fault_known=is_known, pending=pending
        )

    def _unjudgeable(self, lead: Lead) -> dict[str, str]:
        return self._evidence.unjudgeable(lead) | self._builds.unjudgeable


def _share(counts: Counts) -> str:
    return describe_counts(counts) if counts.attempts else "no attempt was judged"


def verify(
    target: Target,
    repo: Repository,
    ends: tuple[str, str],
    recipe: Recipe,
    wanted: str | None,
    options: HuntOptions,
    display: Display,
) -> Answer:
    before, after = ends
    assert options.max_runs
    if before == after:
        raise InputError(f"--before and --after are the same commit, {before[:12]}")
    if repo.is_ancestor(after, before):
        raise InputError(
            f"--before {before[:12]} is newer than --after {after[:12]}; are they swapped? "
            "To see whether a commit brought a fault, use `nightowl bisect`"
        )
    asked = question_over(repo, ends, recipe, target.job) | {"signature": wanted}
    with (
        open_session("verify", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, recipe, ends) as builds,
    ):
        trigger = PriorAttempts.of(session, repo, [before]).trigger([before])
        builds.require_startable()
        session.save(trigger=trigger and trigger.id)
        subjects = repo.subjects(ends)
        commits = [Commit(commit=commit, subject=subjects[commit]) for commit in ends]
        budget = options.max_runs

        def anew() -> Verify:
            evidence = HuntEvidence(wanted, recorded_fault(trigger))
            return Verify(commits, builds, evidence, budget, session.bundle.folder)

        return session.pursue(anew(), anew=anew)
