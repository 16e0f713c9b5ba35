"""From the attempts at two commits to the table's rows, each with its mark."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from evals.gates import FALSE_ALARM_RATE
from evals.gates.drift import measure_drift
from evals.gates.measurement import Measurement, difference, mismatch, pool
from evals.gates.paired import pair_grades
from evals.gates.speed import SPEED_METRICS, SpeedMetric, ratio_between
from evals.logprobs.measure import mean_nll
from flaky_tracker.hunts import ComparisonRow, Mark, Reading
from flaky_tracker.records import Attempt
from harness.checks.base import Check
from harness.checks.logprobs import LogprobsCheck
from harness.checks.throughput import ThroughputCheck

# All of GSM8K gives an interval of 1.7 points each way, so this is the least that it can show.
SAME_ACCURACY = 0.03


@dataclass(frozen=True)
class Sample:
    attempt: Attempt
    measurement: Measurement | None

    @property
    def is_judged(self) -> bool:
        return self.measurement is not None or self.attempt.outcome in ("passed", "failed")


Samples = Sequence[Sample]


def missing_row(lane: str, check: str, reason: str) -> ComparisonRow:
    return ComparisonRow(lane=lane, check=check, measure="", verdict="missing", evidence=reason)


def rows_for(
    lane: str, name: str, check: Check, before: Samples, after: Samples
) -> list[ComparisonRow]:
    for side, samples in (("before", before), ("after", after)):
        if not any(sample.is_judged for sample in samples):
            why = samples[-1].attempt.message if samples else "it did not run"
            return [missing_row(lane, name, f"{side}: {why}")]
    found = list(_measured(check, before, after))
    if not found or any(sample.attempt.outcome == "failed" for sample in (*before, *after)):
        found.append(_outcome(before, after))
    return [ComparisonRow(lane=lane, check=name, **msgspec.structs.asdict(each)) for each in found]


def _measured(check: Check, before: Samples, after: Samples) -> Iterator[Reading]:
    old, new = ([s.measurement for s in side if s.measurement] for side in (before, after))
    if old and new:
        reasons = (difference(*pair) for side in (old, new) for pair in itertools.pairwise(side))
        reason = next(filter(None, reasons), None) or mismatch(pool(old), new[0].terms, new[0].keys)
        if reason:
            yield Reading(measure="", verdict="undecided", evidence=f"not comparable: {reason}")
            return
        yield from (_accuracy(score, old[0], new[0]) for score in new[0].grades)
        if isinstance(check, LogprobsCheck):
            yield _drift(check, old, new)
        if isinstance(check, ThroughputCheck):
            yield from (_speed(metric, check.tolerance, old, new) for metric in SPEED_METRICS)
    # lm-eval's scores that are not right or wrong for each question, such as a perplexity.
    was, now = before[0].attempt.metrics, after[0].attempt.metrics
    graded = {score for measurement in (*old, *new) for score in measurement.grades}
    for score in [name for name in now if "/" in name and name in was and name not in graded]:
        yield Reading(
            measure=score,
            verdict="same" if was[score] == now[score] else "undecided",
            before=was[score],
            after=now[score],
            before_text=f"{was[score]:.4g}",
            after_text=f"{now[score]:.4g}",
            evidence="it has no interval, as no answer is plainly right or wrong",
        )


def _accuracy(score: str, old: Measurement, new: Measurement) -> Reading:
    test = pair_grades(new.grades[score], pool([old]), score, FALSE_ALARM_RATE)
    low, high = test.interval()
    is_identical = old.grades[score] == new.grades[score]
    is_same = is_identical or max(-low, high) <= SAME_ACCURACY
    evidence = (
        f"{100 * test.change:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f}); "
        f"{test.lost:,.0f} lost and {test.gained:,.0f} gained of {test.questions:,}"
    )
    return Reading(
        measure=score,
        verdict=_mark(test.is_drop(), test.is_rise(), is_same),
        before=test.reference_accuracy,
        after=test.correct / test.questions,
        interval=(low, high),
        before_text=f"{test.reference_accuracy:.3f}",
        after_text=f"{test.correct / test.questions:.3f}",
        evidence=f"all {test.questions:,} answers are identical" if is_identical else evidence,
    )


def _drift(check: LogprobsCheck, old: Sequence[Measurement], new: Sequence[Measurement]) -> Reading:
    """Drift has no direction. It is for the better only if the texts became clearly likelier."""
    runs = [measurement.texts for measurement in old]
    drifts = (measure_drift(runs, each.texts, check.drift_floor) for each in new)
    drift = max(drifts, key=lambda each: each.change)
    was, now = (statistics.fmean(mean_nll(each.texts) for each in side) for side in (old, new))
    is_better = drift.is_excessive and now < was - check.tolerance and math.isfinite(drift.change)
    return Reading(
        measure="drift",
        verdict=_mark(drift.is_excessive and not is_better, is_better, is_same=True),
        before=was,
        after=now,
        before_text=f"NLL {was:.4f}",
        after_text=f"NLL {now:.4f}",
        evidence=drift.describe(),
    )


def _speed(
    metric: SpeedMetric, tolerance: float, old: Sequence[Measurement], new: Sequence[Measurement]
) -> Reading:
    starts = [[each.speeds[metric.name] for each in side] for side in (old, new)]
    was, now = map(statistics.geometric_mean, starts)
    ratio = ratio_between(*starts)
    verdict: Mark = "undecided"
    evidence = f"{now / was - 1:+.1%}, but one engine start says nothing of the noise"
    if ratio:
        least, most = sorted(map(metric.slowdown, (ratio.low, ratio.high)))
        slowdown = metric.slowdown(ratio.value)
        verdict = _mark(
            least > 0 and slowdown > tolerance,
            most < 0 and slowdown < -tolerance,
            is_same=max(-least, most) <= tolerance,
        )
        evidence = (
            f"{ratio.value - 1:+.1%} (99% interval {ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}), "
            f"over {len(old)} and {len(new)} engine starts"
        )
    return Reading(
        measure=metric.label,
        verdict=verdict,
        before=was,
        after=now,
        interval=(ratio.low, ratio.high) if ratio else None,
        before_text=metric.show(was),
        after_text=metric.show(now),
        evidence=evidence,
    )


def _outcome(before: Samples, after: Samples) -> Reading:
    """Only always against never is marked: anything between takes `verify`'s many runs."""
    sides = [[sample for sample in side if sample.is_judged] for side in (before, after)]
    failed = [[s for s in side if s.attempt.outcome == "failed"] for side in sides]
    was, now = (len(some) / len(side) for some, side in zip(failed, sides, strict=True))
    texts = [f"{len(some)} of {len(side)}" for some, side in zip(failed, sides, strict=True)]
    example = next(iter([*failed[1], *failed[0]]), None)
    # One crash may be a flake. A missed threshold has its measurement to show for it.
    is_firm = min(map(len, sides)) > 1 or (example is not None and example.measurement is not None)
    return Reading(
        measure="failures",
        verdict=_mark(is_firm and now - was == 1, is_firm and was - now == 1, example is None),
        before=was,
        after=now,
        before_text=texts[0],
        after_text=texts[1],
        evidence=example.attempt.message if example else "it passed at both commits",
    )


def _mark(is_worse: bool, is_better: bool, is_same: bool) -> Mark:
    if is_worse or is_better:
        return "worse" if is_worse else "better"
    return "same" if is_same else "undecided"
