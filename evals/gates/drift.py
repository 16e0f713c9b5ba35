"""The drift gate: how far each token's log-probability has moved from the reference's."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from evals.logprobs.measure import ScoredText, mean_change

# In nats a token. On two models, float32 against bfloat16 moved by at most 0.029, and must pass;
# attention scaled by 1.05 moved by at least 0.043, and must not. This is their geometric mean.
DEFAULT_FLOOR = 0.035
# A mean over a thousand tokens is steady, so twice the widest gap between reruns is far outside it.
_NOISE_FACTOR = 2
_CONTEXT_TOKENS = 12

Runs = Sequence[Sequence[ScoredText]]


class Divergence(msgspec.Struct, frozen=True, kw_only=True):
    text: int  # from 1
    position: int  # among the text's scored tokens, from 1
    context: str  # the text just before the token
    token: str
    logprob: float
    baseline_logprob: float

    def __str__(self) -> str:
        return (
            f"{self.token!r} after {self.context[-30:]!r} in text {self.text} "
            f"({self.baseline_logprob:.2f} to {self.logprob:.2f})"
        )


@dataclass(frozen=True)
class Drift:
    change: float  # the mean absolute change per token; infinite if the tokens differ
    noise: float | None  # the same between the reference's attempts; None if it has one
    limit: float
    divergences: list[Divergence]  # the largest first

    @property
    def is_excessive(self) -> bool:
        return self.change > self.limit

    def describe(self) -> str:
        source = (
            "twice the noise" if self.limit == _NOISE_FACTOR * (self.noise or 0) else "the floor"
        )
        text = f"{self.change:.4f} a token, {self.limit:.4f} allowed ({source})"
        if math.isinf(self.change):
            text = "the texts are split into other tokens"
        return (
            f"{text}; most at {self.divergences[0]}"
            if self.is_excessive and self.divergences
            else text
        )


def rerun_noise(runs: Runs) -> float | None:
    return max((mean_change(*pair) for pair in itertools.combinations(runs, 2)), default=None)


def measure_drift(runs: Runs, texts: Sequence[ScoredText], floor: float) -> Drift:
    usual, noise = _averaged(runs), rerun_noise(runs)
    limit = max(floor, _NOISE_FACTOR * (noise or 0))
    return Drift(mean_change(usual, texts), noise, limit, _divergences(usual, texts))


def _averaged(runs: Runs) -> list[ScoredText]:
    return [
        ScoredText(
            reruns[0].tokens,
            [statistics.fmean(each) for each in zip(*(t.logprobs for t in reruns), strict=True)],
        )
        for reruns in zip(*runs, strict=True)
    ]


def _divergences(usual: Sequence[ScoredText], texts: Sequence[ScoredText]) -> list[Divergence]:
    found = []
    for number, (old, new) in enumerate(zip(usual, texts, strict=False), 1):
        for index, (old_token, token) in enumerate(zip(old.tokens, new.tokens, strict=False)):
            if old.logprobs[index] != new.logprobs[index] or old_token != token:
                divergence = Divergence(
                    text=number,
                    position=index + 1,
                    context="".join(new.tokens[max(0, index - _CONTEXT_TOKENS) : index]),
                    token=token,
                    logprob=new.logprobs[index],
                    baseline_logprob=old.logprobs[index],
                )
                found.append((old_token != token, divergence))
            if old_token != token:
                break  # from here on, nothing lines up
    found.sort(key=lambda f: (f[0], abs(f[1].logprob - f[1].baseline_logprob)), reverse=True)
    return [divergence for _, divergence in found]
