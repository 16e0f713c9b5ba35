"""`repro`: how often does it fail, and how?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from flaky_tracker.hunts import Hunt
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target, require_startable
from harness.hunt.decide.repro import attempts_for_precision, precision, rate_ruled_out
from harness.hunt.replay import differences
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see, describe_rate, percent, wilson_interval
from nightowl_base.wording import counted, short

DEFAULT_ATTEMPTS = 10
# Where a wait for a failure gives up: so many clean attempts rule out 3 in 1,000.
MOST_UNTIL_FAILURE = 1000
# So many unjudged attempts in a row end a repro that was not given its number.
_HOPELESS_STREAK = 10
# Jobs submitted per worker when their number is fixed, so that one slow attempt idles nobody.
_AHEAD = 8


@dataclass(frozen=True)
class Goal:
    """Whichever is reached first ends the repro."""

    attempts: int | None = None
    failures: int | None = None
    precision: float | None = None


class Repro:
    def __init__(self, job: Job, goal: Goal) -> None:
        self._job = job
        self._goal = goal
        self._counts = Counts()
        self._kinds: Counter[str] = Counter()
        self._unjudged: list[Attempt] = []
        self._streak = 0
        self._commit = job.commit

    def note(self, attempt: Attempt) -> None:
        self._commit = attempt.commit
        if attempt.outcome in ("passed", "failed"):
            self._counts, self._streak = self._counts.plus(attempt.outcome == "failed"), 0
        else:
            self._unjudged.append(attempt)
            self._streak += 1
        if attempt.outcome == "failed":
            self._kinds[attempt.kind or "unknown"] += 1

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        goal, counts = self._goal, self._counts
        begun = counts.attempts + len(self._unjudged) + len(pending)
        if (self._job.skip and begun) or begun == goal.attempts:
            return None
        if goal.failures and (counts.failures >= goal.failures or self._waited_enough(begun)):
            return None
        if goal.precision and counts.attempts and precision(counts) <= goal.precision:
            return None
        return None if not goal.attempts and self._streak >= _HOPELESS_STREAK else self._job

    def status(self) -> str:
        unjudged = f", {len(self._unjudged):,} not judged" if self._unjudged else ""
        planned = f", {self._goal.attempts:,} planned" if self._goal.attempts else ""
        if self._goal.precision and not planned:
            planned = (
                f", about {attempts_for_precision(self._goal.precision, self._counts):,} needed"
            )
        return f"{describe_counts(self._counts)}{unjudged}{planned}"

    def answer(self, hunt: Hunt) -> Answer:
        attempts, failures = self._counts.attempts, self._counts.failures
        ruled_out = rate_ruled_out(attempts) if attempts and not failures else None
        at = f" at {short(self._commit)}" if self._commit not in (None, UNKNOWN_COMMIT) else ""
        subject = f"{hunt.check} on {hunt.lane}{at}"
        if failures:
            verdict, sentence = "reproduced", f"{subject}: {describe_counts(self._counts)}."
            step = "To find its commit, see `nightowl bisect --help`; for a switch that hides it, "
            step += "`nightowl isolate --help`."
        elif ruled_out and len(self._unjudged) > ruled_out * (attempts + len(self._unjudged)):
            verdict, step, ruled_out = "inconclusive", None, None
            sentence = (
                f"{subject}: no failure in {counted(attempts, 'attempt')}, but the "
                f"{len(self._unjudged):,} that could not be judged are too many to rule a rate out."
            )
        elif ruled_out:
            verdict = "not_reproduced"
            sentence = (
                f"{subject}: no failure in {counted(attempts, 'attempt')}, which rules out a "
                f"rate of {percent(ruled_out)} or more, at 95%."
            )
            half = ruled_out / 2
            step = f"To rule out {percent(half)}, use -n {attempts_to_see(half)}."
        else:
            verdict, sentence, step = "inconclusive", f"{subject}: nothing was judged.", None
        chief = hunt.faults[0] if hunt.faults else None
        hunt = replace(
            hunt,
            verdict=verdict,
            sentence=sentence,
            notes=[*hunt.notes, *describe_unjudged(self._unjudged)],
            next_step=step,
            signature=chief.signature if chief else None,
            title=chief.title if chief else None,
        )
        details = {
            "attempts": attempts,
            "failures": failures,
            "rate": failures / attempts if attempts else None,
            "interval": wilson_interval(failures, attempts),
            "kinds": dict(self._kinds),
            "unjudged": len(self._unjudged),
            "rate_ruled_out": ruled_out,
            "commit": self._commit or UNKNOWN_COMMIT,
        }
        return Answer(hunt, details)

    def _waited_enough(self, begun: int) -> bool:
        return not self._goal.attempts and begun >= MOST_UNTIL_FAILURE


def describe_counts(counts: Counts) -> str:
    rate = describe_rate(counts.failures, counts.attempts)
    return f"{counts.failures:,} of {counted(counts.attempts, 'attempt')} failed ({rate})"


def describe_unjudged(attempts: Sequence[Attempt]) -> list[str]:
    if not attempts:
        return []
    reason = Counter(attempt.message for attempt in attempts).most_common(1)[0][0]
    return [f"Left out, as not judged: {counted(len(attempts), 'attempt')} ({reason})."]


def repro(
    target: Target,
    goal: Goal,
    options: HuntOptions,
    display: Display,
    replayed: Attempt | None = None,
    metric: str | None = None,
) -> Answer:
    job = target.job
    require_startable(job)
    if goal == Goal() and not options.max_seconds:
        goal = Goal(attempts=DEFAULT_ATTEMPTS)
    asked = {"goal": repr(goal), "commit": job.commit, "modified": job.modified}
    with open_session("repro", target, options, display, asked) as session:
        if replayed and options.elsewhere:
            session.save(trigger=replayed.id)
        elif replayed:
            prepared = session.prepare(job)
            notes = differences(replayed, target, prepared, session.environment)
            if job.server:  # it takes long, and may not be worth the wait
                display.tell("\n".join(notes))
            session.save(trigger=replayed.id, notes=[*session.hunt.notes, *notes])
        is_fixed = goal == Goal(attempts=goal.attempts) and not options.max_seconds
        ahead = goal.attempts if goal.attempts and options.elsewhere else _AHEAD  # one job array
        anew = partial(Repro, job, goal)
        if metric:  # a forked engine's numbers are not a cold one's
            from harness.hunt.numbers.series import MetricSeries
            from harness.hunt.numbers.summary import WithMetric

            return session.pursue(WithMetric(anew(), MetricSeries(metric, session.bundle)))
        return session.pursue(anew(), ahead if is_fixed else 1, anew)
