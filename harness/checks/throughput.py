"""`kind: throughput`: the engine's speed on a fixed workload."""

import statistics
from dataclasses import asdict
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from evals.gates.measurement import Measurement, Reference, Speeds, Terms
from evals.gates.speed import (
    ASSUMED_NOISE,
    DEFAULT_TOLERANCE,
    FEWEST_STARTS,
    SPEED_METRICS,
    allowed_slowdown,
    estimate,
    three_digits,
)
from evals.throughput import DATASET_ID, Round, Workload, run_round
from flaky_tracker.records import Identity
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context, NotApplicableError
from harness.checks.gating import Gate, terms_of, write_lines
from nightowl_base.fields import Fraction

_DATASET = Identity(DATASET_ID)
Limit = Annotated[float, Field(gt=0, allow_inf_nan=False)] | None


class ThroughputCheck(ModelCheck):
    WANTS_FRESH_ENGINE: ClassVar[bool] = True

    kind: Literal["throughput"]
    num_prompts: int = Field(default=32, ge=1, le=10_000)
    """Requests in each round."""
    input_tokens: int = Field(default=256, ge=1, le=1_000_000)
    """Common words in each prompt."""
    output_tokens: int = Field(default=64, ge=2)
    """Tokens in each answer."""
    concurrency: int = Field(default=8, ge=1, le=2048)
    """Requests at a time."""
    rounds: int = Field(default=5, ge=3, le=1000)
    """Rounds that are timed."""
    warmup_rounds: int = Field(default=1, ge=0, le=1000)
    """Rounds before those, which are not timed."""
    tolerance: Fraction = DEFAULT_TOLERANCE
    """A slowdown by less than this share never fails."""
    min_tokens_per_second: Limit = None
    """Your own limit on output tokens a second."""
    max_ttft_ms: Limit = None
    """Your own limit on the time to the first token."""
    max_tpot_ms: Limit = None
    """Your own limit on the time for each later token."""

    @property
    def workload(self) -> Workload:
        return Workload(self.num_prompts, self.input_tokens, self.output_tokens, self.concurrency)

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(dataset=_DATASET)

    def run(self, context: Context) -> str:
        gate = Gate(context, self._terms(context))
        by_round = [each.speeds() for each in self._run_rounds(context)]
        speeds, parts = {}, []
        for metric in SPEED_METRICS:
            name, found = metric.name, estimate([each[metric.name] for each in by_round])
            speeds[name] = found.value
            context.evidence.measure(
                **{name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
            )
            span = f"{three_digits(found.low)}-{three_digits(found.high)}"
            parts.append(f"{metric.label} {metric.show(found.value)} ({span})")
        gate.keep(Measurement(terms=gate.terms, speeds=speeds))
        result = f"{', '.join(parts)}, with 95% intervals within this start"
        if gate.reference:
            result += f"; {self._judge_against(context, gate.reference, speeds)}"
        is_limited = self._judge_limits(context, speeds)
        gate.require_comparable()
        if not gate.reference and not is_limited:
            raise NotApplicableError(
                f"{result}, and nothing to judge it by; if this engine is healthy, run "
                f"{gate.accept_command}, best with the ids of five attempts"
            )
        return result

    def _terms(self, context: Context) -> Terms:
        request = self.server(context.vendor)
        terms = terms_of(context, self.kind, request, _DATASET, **asdict(self.workload))
        # A lane such as `cpu` spans machines of any speed.
        return terms | ({"hardware": context.hardware} if context.server else {})

    def _run_rounds(self, context: Context) -> list[Round]:
        rounds, total = [], self.warmup_rounds + self.rounds
        for done in range(total):
            context.progress(done, total)
            rounds.append(run_round(context.client, self.workload))
        timed = rounds[self.warmup_rounds :]
        write_lines(context, "rounds.jsonl", timed)
        if any(timing.tokens != self.output_tokens for each in timed for timing in each.requests):
            reason = f"not every answer had {self.output_tokens} tokens; is `ignore_eos` supported?"
            context.evidence.not_verified("fixed workload", reason)
        return timed

    def _judge_against(self, context: Context, reference: Reference, speeds: Speeds) -> str:
        if reference.attempts < FEWEST_STARTS:
            context.evidence.notes.append(
                f"The baseline has fewer than {FEWEST_STARTS} attempts, so the noise between "
                f"engine starts is assumed to be at least {ASSUMED_NOISE:.0%}."
            )
        slower: list[str] = []
        within: list[str] = []
        for metric in SPEED_METRICS:
            starts = [each[metric.name] for each in reference.speeds]
            usual, now = statistics.geometric_mean(starts), speeds[metric.name]
            slowdown, allowed = (
                metric.slowdown(now / usual),
                allowed_slowdown(starts, self.tolerance),
            )
            context.evidence.measure(**{f"baseline_{metric.name}": usual})
            (slower if slowdown > allowed else within).append(
                f"{metric.label} {metric.show(now)} against {metric.show(usual)} "
                f"({slowdown:+.0%} time, {allowed:+.0%} allowed)"
            )
        if slower:
            title = "the engine is slower than the baseline"
            context.evidence.fail("baseline", "accuracy", title, ", ".join(slower))
        context.evidence.verified("baseline", ", ".join(within))
        return f"within the baseline's limits: {within[0]}"

    def _judge_limits(self, context: Context, speeds: Speeds) -> bool:
        """Whether the check has any."""
        limits = (self.min_tokens_per_second, self.max_ttft_ms, self.max_tpot_ms)
        for metric, limit in zip(SPEED_METRICS, limits, strict=True):
            if limit is not None:
                now = speeds[metric.name]
                detail = f"{metric.label} {metric.show(now)}, with a limit of {metric.show(limit)}"
                if metric.slowdown(now / limit) > 0:
                    title = "the engine is slower than its limit"
                    context.evidence.fail(metric.label, "accuracy", title, detail)
                context.evidence.verified(metric.label, detail)
        return any(limits)
