"""One step as the sampler must have seen it.

Log-probabilities are from before any option is applied, so the sampler's view can be worked out
from them. Only the likeliest tokens are known, so every test here is a bound.
"""

import math
from collections import Counter

from evals.traffic.rules.answers import Exchange, Position
from evals.traffic.rules.witness import Witness

_MOST_TOKENS = 300_000  # in any vocabulary
# The repetition penalty scales logits, and a log-probability is a logit less an unknown offset.
_FAR_OFFSET = 200.0


class SamplerView:
    def __init__(
        self, exchange: Exchange, witness: Witness, prompt: list[int], said: list[int], at: Position
    ) -> None:
        self.option, self.witness, self.said = exchange.option, witness, said
        self.picked = int(at.token)
        self.raw = {int(token): value for token, value in at.top.items()}
        self.raw[self.picked] = at.logprob or 0.0
        self.lowest = sorted(at.top.values())[min(1, len(at.top) - 1)]  # no unlisted one is higher
        self.counts, self.seen = Counter(said), {*prompt, *said}
        self.bias = {int(token): bias for token, bias in self.option("logit_bias", {}).items()}
        self.allowed = set(self.option("allowed_token_ids", ()))
        self.is_early = len(said) < self.option("min_tokens", 0)
        self.banned = set(self.option("stop_token_ids", ())) if self.is_early else set()
        self.maybe_banned = set()
        for word in self.option("bad_words", ()):
            bare, spaced = witness.tokens_of(word.lstrip()), witness.tokens_of(f" {word.lstrip()}")
            for *lead, last in filter(None, (bare, spaced)):
                if not lead or (prompt + said)[-len(lead) :] == lead:
                    self.maybe_banned.add(last)
                if len(lead) + 1 == len(bare) and (not lead or said[-len(lead) :] == lead):
                    self.banned.add(last)
        if self.is_early and witness.end_token is not None:
            self.banned.add(witness.end_token)

    def rivals(self) -> list[int]:
        """The other listed tokens that the options surely allow."""
        unfit = self.banned | self.maybe_banned | {self.picked}
        return [t for t in self.raw if t not in unfit and (not self.allowed or t in self.allowed)]

    def logit(self, token: int, offset: float = 0.0) -> float:
        logit = self.raw[token] + offset + self.bias.get(token, 0)
        if token in self.seen:
            penalty = self.option("repetition_penalty", 1)
            logit = logit / penalty if logit > 0 else logit * penalty
        count = self.counts[token]
        logit -= self.option("frequency_penalty", 0) * count
        return float(logit - self.option("presence_penalty", 0) * bool(count))

    def lead(self, rival: int) -> float:
        """The least by which the rival is ahead of the pick, whatever the offset."""
        zeros = [-self.raw[token] - self.bias.get(token, 0) for token in (rival, self.picked)]
        offsets = (-_FAR_OFFSET, *zeros, _FAR_OFFSET)
        return min(self.logit(rival, each) - self.logit(self.picked, each) for each in offsets)

    def leads(self, tolerance: float) -> list[float]:
        """By how much each rival is ahead, beyond any rounding."""
        penalty = self.option("repetition_penalty", 1)
        slack = tolerance * max(penalty, 1 / penalty)
        ahead = {rival: lead for rival in self.rivals() if (lead := self.lead(rival) - slack) > 0}
        return [lead for t, lead in ahead.items() if not (self.is_early and self._ends(t))]

    def weight_behind(self, tolerance: float, ceiling: float = math.inf) -> float:
        """At most this much weight, beside the pick's 1, lies with it and the tokens behind it.

        `ceiling` bounds how far ahead of the pick a token may be and still count.
        """
        temperature, own = self.option("temperature", 1), self.logit(self.picked)
        lifts = [bias for token, bias in self.bias.items() if token not in self.raw]
        penalties = [self.option(f"{name}_penalty", 0) for name in ("presence", "frequency")]
        if self.option("repetition_penalty", 1) != 1 or min(penalties) < 0 < len(self.said):
            return math.inf
        if max(lifts, default=0) > 0:
            return math.inf
        gaps = [self.logit(t) - own for t in self.raw if not self.allowed or t in self.allowed]
        listed = sum(weight(gap + tolerance, temperature) for gap in gaps if gap <= ceiling)
        each = min(self.lowest - own, ceiling) + tolerance
        count = min(len(self.allowed) or _MOST_TOKENS, self._top_k())
        # The unlisted tokens share what probability is left, and none has more than `each`.
        left = max(1 - sum(map(math.exp, self.raw.values())), 0) + tolerance
        if temperature <= 1:
            count = min(count, left * weight(-own - each + tolerance, 1) + 1)
        return listed + count * weight(each, temperature)

    def _top_k(self) -> float:
        top_k = self.option("top_k", 0)
        return 2 * top_k if top_k > 0 else math.inf  # ties at the cut are kept

    def _ends(self, token: int) -> bool:
        return self.witness.is_end(token)


def weight(gap: float, temperature: float) -> float:
    return math.exp(max(min(gap / max(temperature, 0.01), 300), -300))
