"""What holds for any correct engine and any model. A new rule is a row here, and a planted fault.

This package needs only the standard library, so that a rule can be copied into a script.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evals.traffic.rules import picks, scores, shape, texts, twins
from evals.traffic.rules.answers import Exchange
from evals.traffic.rules.witness import Breach, Witness

# These two judge a reply that cannot be read, and a whole trace; see judge.py.
ANSWERED, CACHE = "answered", "cache"
_TWIN_PROMPT_TOKENS = 100  # a longer prompt is scored, and not asked again


@dataclass(frozen=True)
class TrafficRule:
    name: str
    claim: str
    applies: Callable[[Exchange, Witness], object]
    check: Callable[[Exchange, Witness], Iterator[Breach]]
    unless: tuple[str, ...] = ()  # a request that broke one of these would break this one too


def _scorable(exchange: Exchange, witness: Witness) -> bool:
    return bool(witness.noise.top and exchange.with_ids())


def _scored(exchange: Exchange, witness: Witness) -> bool:
    has_figures = any(output.positions or output.prompt_positions for output in exchange.outputs)
    return _scorable(exchange, witness) and has_figures


def _has_picks(exchange: Exchange, witness: Witness) -> bool:
    if witness.noise.top:
        return _scorable(exchange, witness) and not exchange.only_echoes
    # Other servers order their filters otherwise, and penalize the prompt's tokens too.
    is_plain = not any(name.endswith("_penalty") for name in exchange.body) and not exchange.echoes
    firsts = [output.positions[0] for output in exchange.outputs if output.positions]
    has_ids = any(position.top and isinstance(position.token, int) for position in firsts)
    return exchange.is_greedy and is_plain and has_ids and witness.noise.tolerance is not None


def _is_sampled(exchange: Exchange, witness: Witness) -> bool:
    is_free = exchange.option("temperature", 0) > 0 and not exchange.has_grammar
    return is_free and _scorable(exchange, witness) and not exchange.only_echoes


def prompt_tokens(exchange: Exchange) -> int:
    """Of all its choices together; estimated where the server did not say."""
    if known := exchange.with_ids():
        return sum(len(prompt) for _, prompt, _ in known)
    text = str(exchange.body.get("prompt") or exchange.body.get("messages"))
    tokens = (exchange.usage or {}).get("prompt_tokens", len(text) // 2)
    return tokens * int(exchange.option("n", 1))


def has_twin(exchange: Exchange, witness: Witness) -> bool:
    """Whether it is asked again: where a second answer shows what a scoring cannot."""
    if exchange.is_seeded:
        return True
    is_opaque = exchange.option("repetition_penalty", 1) != 1 or not witness.noise.top
    is_short = prompt_tokens(exchange) <= _TWIN_PROMPT_TOKENS or not witness.noise.top
    return exchange.is_greedy and is_short and bool(exchange.body.get("stream") or is_opaque)


def _compares_with_alone(exchange: Exchange, witness: Witness) -> bool:
    can_tell = exchange.with_ids() if witness.noise.top else exchange.outputs[0].positions
    return exchange.is_greedy and has_twin(exchange, witness) and bool(can_tell)


_COMPUTED = ("counts", "score")
RULES = (
    TrafficRule(
        "counts",
        "choices, lengths, log-probabilities and usage add up",
        lambda exchange, witness: True,
        shape.counts_add_up,
    ),
    TrafficRule(
        "score",
        "text generated beside other requests scores the same alone, with a cold cache",
        _scored,
        scores.scores_the_same,
        ("counts",),
    ),
    TrafficRule(
        "alternatives",
        "the listed alternatives are the ones asked for, whatever the neighbours ask",
        _scored,
        scores.alternatives_are_the_likeliest,
        _COMPUTED,
    ),
    TrafficRule(
        "context",
        "a long context does not turn text into noise",
        lambda exchange, witness: witness.noise.top and scores.has_long_prompt(exchange),
        scores.context_does_no_harm,
    ),
    TrafficRule(
        "pick",
        "each token is one that the request's options allow",
        _has_picks,
        picks.pick_is_allowed,
        _COMPUTED,
    ),
    TrafficRule(
        "sampling",
        "sampled tokens are as likely as their temperature makes them",
        _is_sampled,
        picks.chance_explains_the_picks,
        (*_COMPUTED, "pick"),
    ),
    TrafficRule(
        "text",
        "the text is what its tokens spell",
        lambda exchange, witness: exchange.with_ids(),
        texts.text_is_its_tokens,
        ("counts",),
    ),
    TrafficRule(
        "stop",
        "an answer ends at its stop, and nowhere else",
        lambda exchange, witness: exchange.with_ids() or exchange.body.get("stop"),
        texts.a_stop_stops,
        ("counts", "text"),
    ),
    TrafficRule(
        "grammar",
        "structured output fits its grammar",
        lambda exchange, witness: exchange.has_grammar and not exchange.only_echoes,
        texts.text_fits_its_grammar,
        ("text",),
    ),
    TrafficRule(
        "stream",
        "a stream equals the whole answer, offsets and counts included",
        lambda exchange, witness: exchange.body.get("stream") and has_twin(exchange, witness),
        twins.stream_equals_whole,
        ("counts", "text"),
    ),
    TrafficRule(
        "seed",
        "a seed repeats",
        twins.can_judge_a_seed,
        twins.a_seed_repeats,
        (*_COMPUTED, "pick"),
    ),
    TrafficRule(
        "neighbours",
        "a greedy answer does not depend on its neighbours",
        _compares_with_alone,
        twins.neighbours_change_nothing,
        (*_COMPUTED, "pick"),
    ),
)

CLAIMS = {
    ANSWERED: "no valid request gets a 5xx, a NaN or no answer",
    **{rule.name: rule.claim for rule in RULES},
    CACHE: "the engine lets go of ended requests, and gives their cache back",
}
