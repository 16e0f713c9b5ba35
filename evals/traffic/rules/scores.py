"""Rules that hold an answer's log-probabilities against a scoring of it, alone and cold."""

import statistics
from collections.abc import Iterator

from evals.traffic.rules.answers import IMPOSSIBLE, Exchange, Output, Position
from evals.traffic.rules.witness import Breach, Witness

_BEYOND_DOUBT = 4  # times the tolerance: no second scoring could explain it
_TAIL_TOKENS = 48
_LONG_TOKENS = 8 * _TAIL_TOKENS
# More context makes text likelier, or about as likely. Broken positions cost 4 nats or more.
_CONTEXT_MAY_COST = 2.0
_SENSELESS = 8.0  # nats a token: a model with random weights has nothing to lose


def scores_the_same(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    for output, prompt, generated in exchange.with_ids():
        tokens = prompt + generated
        alone = witness.scores(tokens)
        for place, position, _ in _reported(exchange, output):
            if _is_lost_in_padding(exchange, position, tokens[place]):
                continue  # the rule on alternatives names that fault
            if exchange.has_grammar and place >= len(prompt):
                position = _unmasked(position, alone[place])
            gap, token = largest_gap(position, alone[place])
            if gap <= witness.tolerance:
                continue
            if gap > _BEYOND_DOUBT * witness.tolerance or gap > witness.tolerance_at(tokens, place):
                which = "a decoded token" if place > len(prompt) else "the first token"
                which = "a prompt's token" if place < len(prompt) else which
                yield Breach(
                    f"{which} scores otherwise alone and cold",
                    f"at place {place}, after a prompt of {len(prompt)}, the log-probability of "
                    f"{token!r} moved by {gap:.3g}; {witness.tolerance:.3g} is allowed",
                    {"place": place, "logprob": alone[place].logprob, "top": alone[place].top},
                )
                return


def alternatives_are_the_likeliest(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    chosen = exchange.option("logprob_token_ids", [])
    for output, prompt, generated in exchange.with_ids():
        tokens = prompt + generated
        alone = witness.scores(tokens)
        for place, position, count in _reported(exchange, output):
            listed = chosen if place >= len(prompt) else []
            if exchange.has_grammar and place >= len(prompt):
                break  # they are the likeliest that the grammar allows, which no scoring knows
            if not _flaw(position, alone[place], count, listed, witness.tolerance):
                continue
            tolerance = witness.tolerance_at(tokens, place)
            if flaw := _flaw(position, alone[place], count, listed, tolerance):
                if place < len(prompt):
                    flaw += " in a prompt"
                elif not chosen and _is_beside_chosen_tokens(exchange):
                    flaw = "alternatives are wrong beside a request with logprob_token_ids"
                detail = f"at place {place}, {listed or count} asked for, and {position.top} given"
                yield Breach(flaw, detail, {"place": place, "top": alone[place].top})
                return


def context_does_no_harm(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    """A fault that moves prefill and decode alike leaves them equal, but makes text unlikely."""
    for _, prompt, generated in exchange.with_ids():
        if len(prompt) < _LONG_TOKENS:
            continue
        within = witness.scores(prompt + generated)[len(prompt) - _TAIL_TOKENS + 1 : len(prompt)]
        apart = witness.scores(prompt[-_TAIL_TOKENS:])[1:]
        long, short = (-statistics.fmean(p.logprob or 0 for p in ps) for ps in (within, apart))
        if short < _SENSELESS and long > short + _CONTEXT_MAY_COST:
            yield Breach(
                "the end of a long prompt makes no sense to the model",
                f"its last tokens cost {long:.2f} nats each after {len(prompt)} tokens, "
                f"and {short:.2f} by themselves",
            )


def has_long_prompt(exchange: Exchange) -> bool:
    return any(len(prompt) >= _LONG_TOKENS for _, prompt, _ in exchange.with_ids())


def largest_gap(position: Position, other: Position) -> tuple[float, int | str]:
    """The largest difference among the tokens that both list, and its token."""
    gaps = [(0.0, position.token)]
    if position.logprob is not None and other.logprob is not None:
        gaps.append((abs(position.logprob - other.logprob), position.token))
    for token, value in position.top.items():
        if value > IMPOSSIBLE and (theirs := _value_of(token, other)) is not None:
            gaps.append((abs(value - theirs), token))
    return max(gaps, key=lambda gap: gap[0])


def _reported(exchange: Exchange, output: Output) -> Iterator[tuple[int, Position, int]]:
    """Each position that the answer scores: its place in the text, and the alternatives due."""
    first = 0 if exchange.echoes else len(output.prompt or ())
    wanted = exchange.alternatives or 0
    of_prompt = exchange.option("prompt_logprobs", wanted)
    for place, position in enumerate(output.prompt_positions[1:], 1):
        yield place, position, of_prompt
    for place, position in enumerate([] if output.reasoned else output.positions, first):
        if place:
            is_clear = place >= len(output.prompt or ()) or wanted == of_prompt
            yield place, position, wanted if is_clear else -1  # an echo may follow either count


def _is_beside_chosen_tokens(exchange: Exchange) -> bool:
    return any("logprob_token_ids" in body for body in exchange.beside)


def _is_lost_in_padding(exchange: Exchange, position: Position, token: int) -> bool:
    """Beside logprob_token_ids, vLLM pads with an impossible token 0, which hides a picked one."""
    is_padding = token == 0 and (position.logprob or 0) <= IMPOSSIBLE
    return is_padding and _is_beside_chosen_tokens(exchange)


def _unmasked(position: Position, alone: Position) -> Position:
    """A grammar's mask comes first, and lifts every token that it leaves by the same amount."""
    lift = max((position.logprob or 0) - (alone.logprob or 0), 0)
    top = {token: value - lift for token, value in position.top.items() if value > IMPOSSIBLE}
    return Position(position.token, (position.logprob or 0) - lift, top)


def _value_of(token: int | str, position: Position) -> float | None:
    """A text stands for a token only if it is plain, since parts of characters all look alike."""
    if isinstance(token, int) or not position.names:
        return position.top.get(token)
    found = [position.top[other] for other, name in position.names.items() if name == token]
    return found[0] if len(found) == 1 and _is_plain(token) else None


def _is_plain(name: str) -> bool:
    return name.isascii() and bool(name.strip())


def _flaw(
    position: Position, alone: Position, count: int, chosen: list[int], tolerance: float
) -> str | None:
    others = {token: value for token, value in position.top.items() if token != position.token}
    by_id = isinstance(position.token, int)
    ranked = sorted(alone.top, key=alone.top.__getitem__, reverse=True)
    if chosen:
        is_wrong = by_id and not set(chosen) <= set(position.top) <= {*chosen, position.token}
        if is_wrong or not position.top or min(position.top.values()) <= IMPOSSIBLE:
            return "the tokens in logprob_token_ids are not the ones scored"
        return None
    if count < 0 or count >= len(ranked) + 1:
        return None
    if len(others) > count:
        return "too many alternatives are listed"
    names = [alone.names.get(token, "") for token in ranked[: count + 2]]
    are_distinct = by_id or (all(map(_is_plain, names)) and len(set(names)) == len(names))
    if are_distinct and len(position.top) < count:
        return "too few alternatives are listed"
    for token, value in others.items():
        is_strange = _value_of(token, alone) is None and (by_id or are_distinct)
        # Among the likeliest for sure, so the scoring would have listed it.
        is_high = value > alone.top[ranked[min(count + 1, len(ranked) - 2)]] + tolerance
        if value < alone.top[ranked[count - 1]] - tolerance or (is_strange and is_high):
            return "an alternative is not among the likeliest tokens"
    return None
