"""Which attempts may become a baseline, and what that baseline can see."""

import statistics
from collections.abc import Sequence

from evals.gates.drift import rerun_noise
from evals.gates.measurement import Measurement, Reference, difference, pool
from evals.gates.speed import ASSUMED_NOISE, FEWEST_STARTS, SPEED_METRICS, allowed_slowdown
from evals.logprobs.measure import mean_nll
from flaky_tracker.records import Attempt, now
from harness.baselines.files import FORMAT_VERSION, Baseline, BaselineSource
from nightowl_base.errors import InputError
from nightowl_base.intervals import percent

GATED_KINDS = ("gsm8k", "lm_eval", "logprobs", "throughput")


def make_baseline(
    candidates: Sequence[tuple[Attempt, Measurement | None]], *, allow_failed: bool
) -> Baseline:
    """Raises InputError with the reason for refusing them."""
    attempts = [attempt for attempt, _ in candidates]
    measurements = [_usable(*candidate, allow_failed) for candidate in candidates]
    first = attempts[0]
    for index, (attempt, measurement) in enumerate(zip(attempts, measurements, strict=True)):
        if attempt.check != first.check:
            cause = f'its check is "{attempt.check}", not "{first.check}"'
            raise InputError(f"attempt {attempt.id} is not comparable with {first.id}: {cause}")
        # With every earlier one, since the first may leave a term unknown.
        for other, earlier in zip(attempts, measurements[:index], strict=False):
            if why := difference(measurement, earlier):
                raise InputError(f"attempt {attempt.id} is not comparable with {other.id}: {why}")
    return Baseline(
        format=FORMAT_VERSION,
        check=first.check,
        lane=first.lane,
        accepted_at=now(),
        attempts=[BaselineSource(each.id, each.commit, each.started_at) for each in attempts],
        reference=pool(measurements),
    )


def _usable(attempt: Attempt, measurement: Measurement | None, allow_failed: bool) -> Measurement:
    refused = f"attempt {attempt.id} cannot be a baseline"
    if attempt.config.get("kind") not in GATED_KINDS:
        raise InputError(f"{refused}: only these kinds of check have one: {', '.join(GATED_KINDS)}")
    if attempt.metrics.get("stopped_early"):
        raise InputError(
            f"{refused}: it stopped after {attempt.metrics['questions']} questions. If the drop is "
            f"intended, run `nightowl baseline remove {attempt.check}`, and then the check again"
        )
    if attempt.outcome == "failed" and attempt.kind != "accuracy":
        raise InputError(f"{refused}: the engine failed ({attempt.message})")
    if measurement is None:
        raise InputError(f"{refused}: it measured nothing ({attempt.message})")
    if attempt.outcome == "failed" and not allow_failed:
        raise InputError(
            f"{refused}: it failed ({attempt.message}). If that is intended, add --allow-failed"
        )
    engine = attempt.engine
    if measurement.speeds and engine and not engine.is_remote and not engine.fresh:
        raise InputError(
            f"{refused}: it shared its engine, and a speed must come from a fresh start"
        )
    return measurement


def describe(reference: Reference) -> list[str]:
    """What the baseline holds, a sentence for each thing that it judges."""
    lines = []
    for score, pins in reference.questions.items():
        share = statistics.fmean(pinned.correct / reference.attempts for pinned in pins.values())
        unsteady = sum(0 < pinned.correct < reference.attempts for pinned in pins.values())
        varied = f"; its attempts disagree on {unsteady:,}" if reference.attempts > 1 else ""
        lines.append(f"{score} {share:.3f} over {len(pins):,} questions{varied}")
    if reference.texts:
        noise = rerun_noise(reference.texts)
        varied = "" if noise is None else f"; its attempts differ by up to {noise:.4f} a token"
        nll = statistics.fmean(map(mean_nll, reference.texts))
        lines.append(f"mean negative log-likelihood {nll:.4f}{varied}")
    for metric in SPEED_METRICS if reference.speeds else ():
        starts = [speeds[metric.name] for speeds in reference.speeds]
        lines.append(
            f"{metric.label} {metric.show(statistics.geometric_mean(starts))}; "
            f"noise hides a slowdown of up to {allowed_slowdown(starts, 0):.0%}"
        )
    return lines


def cautions(baseline: Baseline, attempts: Sequence[Attempt]) -> list[str]:
    reference, found = baseline.reference, []
    if reference.speeds and reference.attempts < FEWEST_STARTS:
        found.append(
            f"with fewer than {FEWEST_STARTS} attempts, the noise between engine starts is assumed "
            f"to be {percent(ASSUMED_NOISE)}; accept five or more to measure it"
        )
    elif reference.attempts == 1:
        found.append("one attempt may be lucky, and shows no noise; accept several if you can")
    if len({attempt.config_hash for attempt in attempts}) > 1:
        found.append("these attempts are configured differently, which will count as noise")
    return found
