"""What `load`, `logprobs` and `sleep_wake` ask of any engine, with no baseline to go by.

- Any scoring fails if a log-probability is positive or not a number, all of a text's are 0, or
  tokens are missing.
- Decode equals prefill: two prompts are continued greedily, and the same tokens are then scored as
  a prompt. It fails if the text is one character over and over, a token was not the likeliest, or a
  continuation's log-probabilities differ by more than `decode_tolerance` on average.
- Full context, for `logprobs`: the fixed texts are repeated until they fill the context. It fails
  if some 64 tokens are less likely there than alone, by over 1 nat each and over half their own
  level.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field

from evals.logprobs.decoding import decode_and_rescore
from evals.logprobs.measure import ImpossibleAnswerError, NotSupportedError, Prompt
from harness.checks.context import Context
from harness.engine.launch import option_value
from harness.engine.vllm_dialect import VLLM

DecodeTolerance = Annotated[float | None, Field(gt=0, allow_inf_nan=False)]

# The mean change of a token's log-probability between decode and prefill; see docs/measurements.md.
# The second leaves room for experts and quantized activations on a GPU.
_FLOAT32_TOLERANCE = 0.005
_ROUNDED_TOLERANCE = 0.2
_TIE = 0.001  # both values come from one row of logits


@contextmanager
def scoring(context: Context, step: str) -> Iterator[None]:
    """Fail the step on an impossible answer, and leave it unverified for a feature that lacks."""
    try:
        yield
    except ImpossibleAnswerError as error:
        context.evidence.fail(step, "accuracy", error.title, error.detail)
    except NotSupportedError as error:
        # vLLM has them all, so losing one is a fault.
        if context.server and context.server.dialect is VLLM:
            raise
        context.evidence.not_verified(step, str(error))


def require_text(context: Context, step: str, generated: Sequence[str]) -> str:
    """Fail unless something was written; what it was."""
    detail = "; ".join(repr(text[:80]) for text in generated)
    # NaN logits come out as one token for ever, such as "!!!!".
    if all(len(set("".join(text.split()))) <= 1 for text in generated):
        context.evidence.fail(step, "accuracy", "the model generates no text", detail)
    return detail


def verify_decoding(
    context: Context,
    step: str,
    prompts: Sequence[Prompt],
    max_tokens: int,
    tolerance: float | None,
) -> None:
    """What is generated must be the likeliest tokens, and score the same when it is read back."""
    evidence, allowed = context.evidence, tolerance or _default_tolerance(context)
    with scoring(context, step):
        answers = [decode_and_rescore(context.client, prompt, max_tokens) for prompt in prompts]
        require_text(context, step, [answer.text for answer in answers])
        for answer in answers:
            if (shortfall := max(answer.shortfalls, default=0)) > _TIE:
                title = "greedy decoding did not pick the likeliest token"
                detail = f"one was less likely by {shortfall:.3f}, in {answer.text[:80]!r}"
                evidence.fail(step, "accuracy", title, detail)
        worst = max(answers, key=lambda answer: answer.change)
        evidence.measure(decode_change=max(worst.change, evidence.metrics.get("decode_change", 0)))
        detail = f"log-probabilities differ by {worst.change:.4f} a token, {allowed:g} allowed"
        if worst.change > allowed:
            detail += f", in {worst.text[:80]!r}"
            evidence.fail(step, "accuracy", "decode disagrees with prefill", detail)
        if all(len(answer.changes) == 1 for answer in answers):
            evidence.not_verified(step, "each answer ended at its first token, before any decode")
        else:
            evidence.verified(step, detail)


def _default_tolerance(context: Context) -> float:
    """Tight only where nothing is known to round: vLLM in float32, with nothing quantized."""
    server = context.server
    is_exact = (
        server is not None
        and server.log_facts.quantization == "None"
        and option_value(server.command, "--dtype") in ("float32", "float")
        and option_value(server.command, "--kv-cache-dtype") in (None, "auto")
    )
    return _FLOAT32_TOLERANCE if is_exact else _ROUNDED_TOLERANCE
