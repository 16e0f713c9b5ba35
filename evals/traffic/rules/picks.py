"""Rules on the token that was picked: the request's options allow it, and chance explains it.

Log-probabilities are from before any option is applied, so the sampler's view can be worked out
from them. Only the likeliest tokens are known, so every test here is a bound.
"""

import math
from collections import Counter
from collections.abc import Iterator

from evals.traffic.rules.answers import Exchange, Position
from evals.traffic.rules.witness import Breach, Witness

_MOST_TOKENS = 300_000  # in any vocabulary
_BY_CHANCE = 1e-9  # for one request; a night has some hundreds
# The repetition penalty scales logits, and a log-probability is a logit less an unknown offset.
_FAR_OFFSET = 200.0
_SMALL_LOGIT = 3.0  # a likely token's logit is this near zero only now and then
_SMALL_LOGITS_BY_CHANCE = 3


class SamplerView:
    """One step, as the sampler must have seen it."""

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
        listed = sum(_weight(gap + tolerance, temperature) for gap in gaps if gap <= ceiling)
        each = min(self.lowest - own, ceiling) + tolerance
        count = min(len(self.allowed) or _MOST_TOKENS, self._top_k())
        # The unlisted tokens share what probability is left, and none has more than `each`.
        left = max(1 - sum(map(math.exp, self.raw.values())), 0) + tolerance
        if temperature <= 1:
            count = min(count, left * _weight(-own - each + tolerance, 1) + 1)
        return listed + count * _weight(each, temperature)

    def _top_k(self) -> float:
        top_k = self.option("top_k", 0)
        return 2 * top_k if top_k > 0 else math.inf  # ties at the cut are kept

    def _ends(self, token: int) -> bool:
        return self.witness.is_end(token)


def pick_is_allowed(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    for prompt, generated, positions in _scored_outputs(exchange, witness):
        odd_logits = 0
        for step, position in enumerate(positions):
            view = SamplerView(exchange, witness, prompt, generated[:step], position)
            symptom = _masked(exchange, view)
            if not symptom and not exchange.has_grammar and _outranked(view, witness.tolerance):
                tolerance = witness.tolerance
                if witness.noise.top:
                    tolerance = witness.tolerance_at(prompt + generated, len(prompt) + step)
                symptom = _outranked(view, tolerance)
            if exchange.is_greedy and not exchange.has_grammar:
                odd_logits += _needs_a_small_logit(view, witness.tolerance)
            if not symptom and odd_logits > _SMALL_LOGITS_BY_CHANCE:
                symptom = "repetition_penalty does not hold back a repeated token"
            if symptom:
                detail = f"token {view.picked} at step {step}, at {view.raw[view.picked]:.4g}"
                yield Breach(symptom, detail, {"step": step, "top": position.top})
                return


def chance_explains_the_picks(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    temperature, tolerance = exchange.option("temperature", 1), witness.tolerance
    is_filtered = any(exchange.option(name, 0) > 0 for name in ("top_k", "min_p"))
    is_filtered |= exchange.option("top_p", 1) < 1
    surprise, steps, all_best, repeats = 0.0, 0, 0.0, []
    for prompt, generated, positions in _scored_outputs(exchange, witness):
        repeats.append(0.0)
        for step, position in enumerate(positions):
            view = SamplerView(exchange, witness, prompt, generated[:step], position)
            if _masked(exchange, view):
                return
            leads = view.leads(tolerance)
            ahead = sum(_weight(lead, temperature) for lead in leads)
            behind = view.weight_behind(tolerance, ceiling=tolerance)
            # The chance of a pick that is this unlikely, or more so.
            surprise += math.log(1 + ahead / behind) if behind else 0
            steps += 1
            others = sum(_weight(view.lead(r) - tolerance, temperature) for r in view.rivals())
            own_chance = -math.log(1 + others) if not view.is_early else 0
            repeats[-1] += own_chance
            is_best = all(view.lead(rival) <= 0 for rival in view.rivals())
            all_best += own_chance if is_best else math.inf
    if _log_chance_of_sum(surprise, steps) < math.log(_BY_CHANCE):
        detail = f"{steps} tokens at temperature {temperature}; by chance, under {_BY_CHANCE:g}"
        yield Breach("sampled tokens are too unlikely for their temperature", detail)
    if is_filtered:
        return
    if all_best < math.log(_BY_CHANCE):
        detail = f"{steps} times at temperature {temperature}; by chance, {math.exp(all_best):.1g}"
        yield Breach("sampling always picks the likeliest token", detail)
    texts = [(tuple(prompt), tuple(generated)) for _, prompt, generated in exchange.with_ids()]
    is_copied = exchange.option("n", 1) == len(texts) > 1 and len(set(texts)) == 1
    # A likely text may repeat. This bounds the chance that the others copy an unlikely one.
    if is_copied and sum(repeats[1:]) < math.log(_BY_CHANCE):
        yield Breach("the n choices are copies of one", f"each is {exchange.outputs[0].text!r}")


def _scored_outputs(
    exchange: Exchange, witness: Witness
) -> Iterator[tuple[list[int], list[int], list[Position]]]:
    """From a scoring where the server can give one, else from the answer's own figures."""
    for _, prompt, generated in exchange.with_ids() if witness.noise.top else ():
        yield prompt, generated, witness.scores(prompt + generated)[len(prompt) :]
    for output in () if witness.noise.top else exchange.outputs:
        if all(p.top and isinstance(p.token, int) for p in output.positions):
            yield [], [int(position.token) for position in output.positions], output.positions


def _masked(exchange: Exchange, view: SamplerView) -> str | None:
    if view.allowed and view.allowed <= view.banned:
        return "a token is picked when the options allow none"
    if view.allowed and view.picked not in view.allowed:
        return "a token is outside allowed_token_ids"
    if view.picked in view.banned and view.picked in view.maybe_banned:
        return "a token completes one of bad_words"
    if view.picked in view.banned and not exchange.has_grammar:  # which may leave nothing else
        return "a stop token comes before min_tokens"
    return None


def _outranked(view: SamplerView, tolerance: float) -> str | None:
    temperature, leads = view.option("temperature", 1), view.leads(tolerance)
    if not leads:
        return None
    if temperature == 0:
        return "a greedy pick is not the best token" + _adjusted_by(view)
    if 0 < view.option("top_k", 0) <= len(leads):
        return "a token is outside top_k"
    if (min_p := view.option("min_p", 0)) and max(leads) / temperature > -math.log(min_p):
        return "a token is below min_p"
    ahead = sum(_weight(lead, temperature) for lead in leads)
    behind = view.weight_behind(tolerance) if view.option("top_p", 1) < 1 else math.inf
    # `behind` counts the listed tokens ahead as well, so it bounds the whole.
    return "a token is outside top_p" if ahead > view.option("top_p", 1) * behind else None


def _adjusted_by(view: SamplerView) -> str:
    """Tells a fault in an adjustment from one that overrides the plain winner."""
    is_plain_winner = view.raw[view.picked] >= max(view.raw[rival] for rival in view.rivals())
    if not is_plain_winner:
        return ""
    is_biased = any(view.bias.get(t, 0) > view.bias.get(view.picked, 0) for t in view.rivals())
    penalty = view.logit(view.picked) - view.raw[view.picked] - view.bias.get(view.picked, 0)
    return " under logit_bias" if is_biased and abs(penalty) < 1e-9 else " under its penalties"


def _needs_a_small_logit(view: SamplerView, tolerance: float) -> bool:
    """A repeated token won, which the penalty allows only if its logit is nearly zero."""
    penalty = view.option("repetition_penalty", 1)
    if penalty <= 1 or view.picked not in view.seen or view.raw[view.picked] < math.log(0.1):
        return False
    zero = -view.raw[view.picked] - view.bias.get(view.picked, 0)
    return any(
        all(
            view.logit(rival, offset) - view.logit(view.picked, offset) > tolerance * penalty
            for offset in (zero - _SMALL_LOGIT, zero + _SMALL_LOGIT)
        )
        for rival in view.rivals()
        if rival not in view.seen and not view.is_early
    )


def _weight(gap: float, temperature: float) -> float:
    return math.exp(max(min(gap / max(temperature, 0.01), 300), -300))


def _log_chance_of_sum(total: float, count: int) -> float:
    """Chernoff's bound on a sum of surprises, each the negative logarithm of a p-value."""
    return count - total + count * math.log(total / count) if total > count > 0 else 0.0
