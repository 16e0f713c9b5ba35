"""`kind: logprobs`: how likely the engine finds fixed texts. It sees what accuracy cannot."""

import statistics
from typing import Literal

import msgspec
from pydantic import Field

from evals.gates.drift import DEFAULT_FLOOR, measure_drift
from evals.gates.measurement import Measurement, Reference
from evals.logprobs import texts
from evals.logprobs.long_text import WINDOW, score_long_text
from evals.logprobs.measure import ScoredText, all_logprobs, mean_nll, score_texts
from flaky_tracker.records import Identity
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import Context, NotApplicableError
from harness.checks.gating import Gate, terms_of, write_lines
from harness.checks.soundness import DecodeTolerance, scoring, verify_decoding

_DATASET = Identity(texts.DATASET_ID)
_GENERATED_TOKENS = 24
_KEPT_DIVERGENCES = 50
_DIGITS = 5  # far below any limit, and it halves a baseline's size


class LogprobsCheck(ModelCheck):
    kind: Literal["logprobs"]
    expected_nll: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The mean negative log-likelihood of the fixed texts on a healthy engine."""
    # Another precision or processor moves the mean by about 0.001, a wrong kernel by 0.1 or more.
    tolerance: float = Field(default=0.03, gt=0, allow_inf_nan=False)
    """How far the mean may lie from expected_nll."""
    drift_floor: float = Field(default=DEFAULT_FLOOR, ge=0, allow_inf_nan=False)
    """The drift from the baseline that is always allowed, in nats a token."""
    decode_tolerance: DecodeTolerance = None
    """How far a token's log-probability may differ between generating and scoring, on average. The
    default is 0.005 for an unquantized vLLM in float32, and else 0.2.
    """
    # vLLM keeps no memory back for a prompt's log-probabilities, so a vast context is not filled.
    context_tokens: int = Field(default=4096, ge=2 * WINDOW)
    """The most tokens with which the context is filled."""

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(dataset=_DATASET)

    def run(self, context: Context) -> str:
        gate = Gate(context, terms_of(context, self.kind, self.server(context.vendor), _DATASET))
        scored = self._score(context)
        context.log_path("logprobs.json").write_bytes(msgspec.json.encode(scored))
        gate.keep(Measurement(terms=gate.terms, texts=scored))
        nll, tokens = mean_nll(scored), len(all_logprobs(scored))
        context.evidence.measure(nll=nll, tokens=tokens)
        result = f"mean negative log-likelihood {nll:.4f} over {tokens:,} tokens"
        drift = f"; {self._judge_drift(context, gate.reference, scored)}" if gate.reference else ""
        if self.expected_nll is not None:
            result += f", expected {self.expected_nll:g} ± {self.tolerance:g}"
            if abs(nll - self.expected_nll) > self.tolerance:
                title = "log-probabilities are not as expected"
                context.evidence.fail("likelihood", "accuracy", title, result)
            context.evidence.verified("likelihood", result)
        step = "decode equals prefill"
        verify_decoding(context, step, texts.PROMPTS, _GENERATED_TOKENS, self.decode_tolerance)
        self._judge_long_text(context, scored)
        gate.require_comparable()
        if self.expected_nll is None and not drift:
            raise NotApplicableError(
                f"{result}, with nothing to judge it by; if this engine is healthy, run "
                f"{gate.accept_command}, or add `expected_nll: {nll:.4f}` to the check"
            )
        return result + drift

    def _score(self, context: Context) -> list[ScoredText]:
        with scoring(context, "likelihood"):
            return [
                ScoredText(text.tokens, [round(value, _DIGITS) for value in text.logprobs])
                for text in score_texts(context.client, texts.TEXTS)
            ]
        raise NotApplicableError(context.evidence.steps.pop().detail)

    def _judge_long_text(self, context: Context, scored: list[ScoredText]) -> None:
        step = "full context"
        with scoring(context, step):
            found = score_long_text(context.client, texts.TEXTS, scored, self.context_tokens)
            worst = found.worst
            context.evidence.measure(context_tokens=found.tokens)
            detail = (
                f"in {found.tokens:,} tokens of a context of {found.context:,}, the worst {WINDOW} "
                f"end at {worst.end:,}, with a negative log-likelihood of {worst.nll:.2f} "
                f"({worst.nll_alone:.2f} alone, {worst.allowed:.2f} allowed)"
            )
            if worst.nll > worst.allowed:
                title = "the model makes no sense far into its context"
                context.evidence.fail(step, "accuracy", title, detail)
            context.evidence.verified(step, detail)

    def _judge_drift(self, context: Context, reference: Reference, scored: list[ScoredText]) -> str:
        drift = measure_drift(reference.texts, scored, self.drift_floor)
        context.evidence.measure(
            baseline_nll=statistics.fmean(map(mean_nll, reference.texts)),
            drift=drift.change,
            drift_limit=drift.limit,
        )
        if drift.divergences:
            write_lines(context, "diverged.jsonl", drift.divergences[:_KEPT_DIVERGENCES])
        if drift.is_excessive:
            title = "log-probabilities drifted from the baseline"
            context.evidence.fail("baseline", "accuracy", title, drift.describe())
        context.evidence.verified("baseline", drift.describe())
        return f"drift from the baseline {drift.describe()}"
