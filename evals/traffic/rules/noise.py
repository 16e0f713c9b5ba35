"""Measure how exactly an engine computes, in ways that a fault in it cannot loosen much.

The noise is the step between two logits, and how far scorings of one text differ. Decode can at
most double it, so a fault in decode does not excuse itself. The tolerance is five times the noise,
and at least 0.001. A server that cannot score a prompt gets 1.

Where two answers part, the request is asked again with a bias of the tolerance toward the other
token. If that changes the pick, it was a near tie, and no violation.
"""

import statistics
from dataclasses import replace

from evals.traffic.rules.answers import COMPLETIONS, Position
from evals.traffic.rules.scores import largest_gap
from evals.traffic.rules.witness import Noise, Send, UnansweredProbeError, Witness

_TEXT = (
    "When the ferry reached the island, the captain counted the crates twice and found one "
    "missing. She asked the cook, who knew nothing, and then"
)
_STEPS = 8
_TOPS = (20, 5)  # vLLM's limit, and OpenAI's
# In float32, 135M tokens' worst gap is 7 times a short text's; in bfloat16, 3 times the grid.
_MARGIN = 5
_LEAST_TOLERANCE = 0.001
_MOST_TOLERANCE = 2.0  # an engine that is noisier than this is not excused by it
_MOST_FLOAT32_NOISE = 0.005  # a GPU multiplies float32 with 10 bits; more than that is a fault
# A server that cannot score a prompt cannot be asked cold either. llama.cpp in 8 bits is exact on
# a short text, and yet moves by 0.23 with what its cache holds.
_UNSCORED_TOLERANCE = 1.0
_DECODE_OVER_PREFILL = 2  # decode may raise the noise by this factor, and a decode fault no further
_GRIDS = [2.0**-power for power in range(1, 10)]


def measure_noise(send: Send, can_score: bool, scorer: Send | None = None) -> Noise:
    """`can_score` says that the server speaks vLLM's dialect. A failed probe is raised."""
    for top in _TOPS if can_score else ():
        try:
            return _of_scoring(Witness(send, Noise(top=top), scorer=scorer))
        except UnansweredProbeError as error:
            if not error.reply.is_refusal:
                raise
    try:
        return _of_generating(Witness(send, Noise()))
    except UnansweredProbeError as error:
        if not error.reply.is_refusal:
            raise
        return Noise()


def _of_scoring(witness: Witness) -> Noise:
    body = {"prompt": _TEXT, "max_tokens": _STEPS, "temperature": 0, "ignore_eos": True}
    body |= {"logprobs": 5, "return_token_ids": True, "return_tokens_as_token_ids": True}
    output = witness.ask(COMPLETIONS, body).outputs[0]
    prompt = output.prompt or []
    tokens = prompt + (output.tokens or [])
    scored = witness.score_afresh(tokens)
    shorter = [witness.score_afresh(tokens[: len(tokens) // parts]) for parts in (2, 5)]
    prefill = max(_largest(scored[1:], other[1:]) for other in shorter)
    grid = statistics.median(map(_grid, scored[1:]))
    rounding = max(prefill, grid) if grid else min(prefill, _MOST_FLOAT32_NOISE)
    rounding = max(rounding, _LEAST_TOLERANCE / _MARGIN)
    decode = _largest(output.positions, scored[len(prompt) :])
    noise = max(rounding, min(decode, _DECODE_OVER_PREFILL * rounding))
    measured = max(prefill, decode, grid)
    return replace(witness.noise, tolerance=_tolerance(noise), measured=measured)


def _of_generating(witness: Witness) -> Noise:
    body = {"prompt": _TEXT, "max_tokens": 1, "temperature": 0, "logprobs": 5}
    has_figures = witness.ask(COMPLETIONS, body).outputs[0].positions
    return Noise(_UNSCORED_TOLERANCE) if has_figures else Noise()


def _tolerance(noise: float) -> float:
    return min(max(_MARGIN * noise, _LEAST_TOLERANCE), _MOST_TOLERANCE)


def _largest(first: list[Position], second: list[Position]) -> float:
    return max((largest_gap(*pair)[0] for pair in zip(first, second, strict=False)), default=0.0)


def _grid(position: Position) -> float:
    """The step between two logits in 16 bits, which shows in the gaps between the likeliest."""
    best, *rest = sorted(position.top.values(), reverse=True)[:5]
    for grid in _GRIDS:
        if all(abs((best - value + grid / 2) % grid - grid / 2) < 2e-5 for value in rest):
            return grid
    return 0.0
