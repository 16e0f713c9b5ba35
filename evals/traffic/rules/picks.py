"""Rules on the token that was picked: the request's options allow it, and chance explains it."""

import math
from collections.abc import Iterator

from evals.traffic.rules.answers import Exchange, Position
from evals.traffic.rules.sampler import SamplerView, weight
from evals.traffic.rules.witness import Breach, Witness

_BY_CHANCE = 1e-9  # for one request; a night has some hundreds
_SMALL_LOGIT = 3.0  # a likely token's logit is this near zero only now and then
_SMALL_LOGITS_BY_CHANCE = 3
_NONE_ALLOWED = "a token is picked when the options allow none"


def pick_is_allowed(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    for breach in _forbidden_picks(exchange, witness):
        # A neighbour's leftovers break whichever option the request has, and are yet one fault.
        if exchange.beside and breach.symptom != _NONE_ALLOWED:
            again = (witness.again(exchange) for _ in range(1 if exchange.is_greedy else 2))
            if not any(any(_forbidden_picks(alone, witness)) for alone in again):
                symptom = "a pick that the options rule out is made in company, and not alone"
                breach = Breach(symptom, f"{breach.symptom}: {breach.detail}", breach.other)
        yield breach


def _forbidden_picks(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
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
            ahead = sum(weight(lead, temperature) for lead in leads)
            behind = view.weight_behind(tolerance, ceiling=tolerance)
            # The chance of a pick that is this unlikely, or more so.
            surprise += math.log(1 + ahead / behind) if behind else 0
            steps += 1
            others = sum(weight(view.lead(r) - tolerance, temperature) for r in view.rivals())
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
        return _NONE_ALLOWED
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
    ahead = sum(weight(lead, temperature) for lead in leads)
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


def _log_chance_of_sum(total: float, count: int) -> float:
    """Chernoff's bound on a sum of surprises, each the negative logarithm of a p-value."""
    return count - total + count * math.log(total / count) if total > count > 0 else 0.0
