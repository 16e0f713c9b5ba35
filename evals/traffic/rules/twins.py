"""Rules that ask the same request again: streams, seeds and neighbours change nothing."""

from collections.abc import Iterator
from dataclasses import asdict

from evals.traffic.rules.answers import Exchange, Output
from evals.traffic.rules.scores import largest_gap
from evals.traffic.rules.witness import Breach, Witness

_FINE_TOLERANCE = 0.01  # below it, rounding all but never moves a token across a filter's cut


def stream_equals_whole(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    whole = witness.twin(exchange)
    if _diverges(exchange, whole):
        if exchange.with_ids():
            return  # other tokens are for the rules on seeds and neighbours
        # Without ids, a near tie looks like a fault. Alone, the rounding is the same each time.
        wholes = [witness.again(exchange) for _ in range(2)]
        streams = [witness.again(exchange, stream=True) for _ in range(2)]
        if _diverges(*wholes) or _diverges(*streams):
            return
        exchange, whole = streams[1], wholes[1]
    for streamed, output in zip(exchange.outputs, whole.outputs, strict=False):
        for name, mine in _comparable(streamed).items():
            if mine != (theirs := _comparable(output)[name]):
                symptom = f"a stream's {name} not the whole answer's"
                symptom += ", with echo" if exchange.echoes else ""
                yield Breach(symptom, f"{mine!r}, and whole {theirs!r}", asdict(output))
                return
    for name, count in (exchange.usage or {}).items():
        if (theirs := (whole.usage or {}).get(name, count)) != count:
            detail = f"{name} is {count}, and whole {theirs}"
            yield Breach("a stream's usage is not the whole answer's", detail, whole.usage)
            return


def can_judge_a_seed(exchange: Exchange, witness: Witness) -> bool:
    """Without token ids, only a finely computing engine's near ties can be told from a fault."""
    is_telling = bool(exchange.with_ids()) or witness.tolerance <= _FINE_TOLERANCE
    return exchange.is_seeded and not exchange.only_echoes and (is_telling or not witness.noise.top)


def a_seed_repeats(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    if not _diverges(exchange, witness.twin(exchange)):
        return
    alone = witness.again(exchange)
    if not _diverges(exchange, alone):
        return
    second = witness.again(exchange)
    if _diverges(alone, second):
        if witness.noise.top:
            is_real = _beyond_a_near_tie(alone, second, witness)
        else:  # the first time may have filled a cache, and so have rounded otherwise
            is_real = _diverges(second, witness.again(exchange))
        if is_real:
            yield _differs("a seed does not repeat, even alone", second, alone)
    elif _beyond_a_near_tie(exchange, alone, witness):
        yield _differs("a seed gives another answer in company", exchange, alone)


def neighbours_change_nothing(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    twin = witness.twin(exchange)
    if not _diverges(exchange, twin) and (witness.noise.top or not _moved(exchange, twin, witness)):
        return
    alone = witness.again(exchange)
    if _diverges(exchange, alone) and _beyond_a_near_tie(exchange, alone, witness):
        yield _differs("a greedy answer is another in company", exchange, alone)
    elif not witness.noise.top and (moved := _moved(exchange, alone, witness)):
        yield Breach("log-probabilities are others in company", moved, asdict(alone.outputs[0]))


def _comparable(output: Output) -> dict[str, object]:
    return {
        "text is": _without_a_broken_end(output),
        "finish reason is": (output.finish_reason, output.stop_reason),
        "scored tokens are": [position.token for position in output.positions],
        "text offsets are": output.offsets,
    }


def _diverges(first: Exchange, second: Exchange) -> bool:
    """Whether other tokens were picked. Without ids, the text has to tell."""
    picked = [
        [_without_a_broken_end(o) if o.tokens is None else o.tokens for o in each.outputs]
        for each in (first, second)
    ]
    return picked[0] != picked[1]


def _without_a_broken_end(output: Output) -> str:
    """A stream may hold back a last token that ends inside a character, with its leading space."""
    return output.text.rstrip(" \ufffd") if output.tokens is None else output.text


def _differs(symptom: str, exchange: Exchange, alone: Exchange) -> Breach:
    texts = [[output.text for output in each.outputs] for each in (exchange, alone)]
    return Breach(symptom, f"{texts[0]}, and alone {texts[1]}", list(map(asdict, alone.outputs)))


def _moved(exchange: Exchange, other: Exchange, witness: Witness) -> str | None:
    """How the log-probabilities differ, up to the first token that does."""
    if witness.noise.tolerance is None:
        return None
    for mine, theirs in zip(exchange.outputs, other.outputs, strict=False):
        for step, (one, two) in enumerate(zip(mine.positions, theirs.positions, strict=False)):
            if one.token != two.token:
                break
            gap, token = largest_gap(one, two)
            if gap > witness.tolerance:
                return f"at step {step}, that of {token!r} moved by {gap:.3g}"
    return None


def _beyond_a_near_tie(exchange: Exchange, alone: Exchange, witness: Witness) -> bool:
    """Whether the first pick that differs stays so, when a bias of the tolerance favours the other.

    It holds for seeded sampling too, where each token's logit races with a random draw of its own.
    """
    if not witness.noise.top or exchange.only_echoes:
        return False
    if exchange.option("top_p", 1) < 1 and witness.tolerance > _FINE_TOLERANCE:
        return False  # rounding can move that cut, and no bias on the two tokens does
    if not exchange.with_ids():
        return _holds_no_near_tie(exchange, witness)
    for index, (mine, theirs) in enumerate(zip(exchange.outputs, alone.outputs, strict=False)):
        pairs = enumerate(zip(mine.tokens or (), theirs.tokens or (), strict=False))
        step, (wanted, got) = next(((i, p) for i, p in pairs if p[0] != p[1]), (None, (0, 0)))
        if step is None or theirs.tokens is None:
            continue
        bias = _nudged(exchange, witness, {wanted: 0.5, got: -0.5})
        least = min(exchange.option("min_tokens", 0), step + 1) or None
        nudged = witness.again(exchange, logit_bias=bias, max_tokens=step + 1, min_tokens=least)
        tokens = nudged.outputs[index].tokens or []
        if tokens[:step] == theirs.tokens[:step] and tokens[step:] not in ([], [wanted]):
            return tokens[step] == got or witness.tolerance <= _FINE_TOLERANCE
    return False


def _holds_no_near_tie(exchange: Exchange, witness: Witness) -> bool:
    """Whether the answer alone stays the same under a bias against each of its own tokens.

    A text does not say at which token two answers part, so every one is tried at once.
    """
    alone = witness.again(exchange, return_token_ids=True)
    against = {token: -1.0 for output in alone.outputs for token in output.tokens or ()}
    bias = _nudged(exchange, witness, against)
    return not _diverges(alone, witness.again(exchange, return_token_ids=True, logit_bias=bias))


def _nudged(exchange: Exchange, witness: Witness, shares: dict[int, float]) -> dict[str, float]:
    """The request's own bias, with each token moved by its share of the tolerance."""
    penalty = exchange.option("repetition_penalty", 1)
    nudge = witness.tolerance * max(penalty, 1 / penalty) ** 2
    bias = dict(exchange.option("logit_bias", {}))
    return bias | {str(t): bias.get(str(t), 0) + share * nudge for t, share in shares.items()}
