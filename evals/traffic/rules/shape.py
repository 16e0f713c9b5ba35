"""Rules that need nothing but the answer: it is whole, its numbers are numbers, and it adds up."""

import math
from collections.abc import Iterator

from evals.traffic.rules.answers import COMPLETIONS, Body, Exchange, Output, Reply, read_exchange
from evals.traffic.rules.witness import Breach, Witness

_DROPPED = ("abort", "error")
_ESSENTIAL = {"prompt", "messages", "max_tokens", "temperature"}
_NOT_A_NUMBER = "a log-probability is NaN or positive"
_ROUNDING = 1e-3  # a sure token's log-probability may round to just above zero


def unanswered(route: str, body: Body, reply: Reply) -> Breach | None:
    """What is wrong with a reply that no other rule can read. A refusal is not wrong."""
    if reply.is_refusal:
        return None
    if reply.hides_nan:
        return Breach(_NOT_A_NUMBER, reply.error)
    if reply.status is None:
        return Breach("a request got no answer", reply.error)
    if reply.status != 200:
        return Breach(f"{route} answered HTTP {reply.status}: {reply.error[:120]}", reply.error)
    if reply.error:
        return Breach(f"{route} broke off: {reply.error[:120]}", reply.error)
    try:
        outputs = read_exchange(route, body, reply).outputs
    except ValueError as error:
        return Breach(f"{route} answered nonsense", str(error))
    for output in outputs:
        if output.finish_reason in _DROPPED:
            return Breach("a request was dropped", f'finish reason "{output.finish_reason}"')
        if output.finish_reason is None:
            return Breach("an answer ended without a finish reason", f"after {output.text!r}")
        for position in output.positions + output.prompt_positions:
            for value in (position.logprob or 0, *position.top.values()):
                if math.isnan(value) or value > _ROUNDING:
                    return Breach(_NOT_A_NUMBER, f"it is {value}")
    return None


def traced_to_its_options(route: str, body: Body, witness: Witness) -> Breach | None:
    """An error that a request also gets alone, named by the options without which it goes away.

    Servers give one message for many faults, and this tells them apart.
    """

    def error_of(smaller: Body) -> Breach | None:
        reply = witness.send(route, smaller)
        return unanswered(route, smaller, reply) if reply.status and reply.error else None

    if (breach := error_of(body)) is None:
        return None
    for name in [name for name in reversed(body) if name not in _ESSENTIAL]:
        smaller = {other: value for other, value in body.items() if other != name}
        if still := error_of(smaller):
            body, breach = smaller, still
    needed = ", ".join(sorted(body.keys() - _ESSENTIAL))
    return Breach(f"{breach.symptom} (with {needed})", breach.detail) if needed else breach


def counts_add_up(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    wanted = exchange.option("n", 1) * len(prompts_of(exchange))
    if len(exchange.outputs) != wanted:
        yield Breach("the number of choices is wrong", f"{len(exchange.outputs)}, not {wanted}")
        return
    for index, output in enumerate(exchange.outputs):
        prompt = prompts_of(exchange)[index // exchange.option("n", 1)]
        yield from _prompt_is_kept(exchange, output, prompt)
        if not exchange.only_echoes:
            yield from _length_is_as_asked(exchange, output)
        yield from _each_token_is_scored(exchange, output)
    yield from _usage_adds_up(exchange)


def prompts_of(exchange: Exchange) -> list[object]:
    prompt = exchange.body.get("prompt")
    is_several = isinstance(prompt, list) and prompt and not isinstance(prompt[0], int)
    return list(exchange.body["prompt"]) if is_several else [prompt]


def _prompt_is_kept(exchange: Exchange, output: Output, prompt: object) -> Iterator[Breach]:
    limit = exchange.option("truncate_prompt_tokens", -1)
    if isinstance(prompt, list) and output.prompt is not None:
        cuts = [prompt[-limit:], prompt[:limit]] if limit > 0 else [prompt]
        side = {"left": cuts[:1], "right": cuts[-1:]}.get(exchange.option("truncation_side"), cuts)
        if output.prompt not in side:
            yield Breach("the prompt is not the one that was sent", f"it is {output.prompt}")
    is_plain = limit < 0 and not exchange.body.get("return_token_ids")  # which blanks the echo
    if exchange.echoes and isinstance(prompt, str) and is_plain and prompt not in output.text:
        yield Breach("echo leaves out the prompt", f"the text is {output.text!r}")


def _length_is_as_asked(exchange: Exchange, output: Output) -> Iterator[Breach]:
    if output.tokens is not None:
        count = len(output.tokens)
    elif len(exchange.outputs) == 1 and "completion_tokens" in (usage := exchange.usage or {}):
        count = usage["completion_tokens"]
    else:
        return
    most, least = exchange.body.get("max_tokens"), exchange.option("min_tokens", 0)
    detail = f'{count} tokens with finish reason "{output.finish_reason}"'
    if most is not None and count > most:
        yield Breach("an answer is longer than max_tokens", f"{detail}, of at most {most}")
    elif most is not None and count < most and output.finish_reason == "length":
        yield Breach("an answer is cut short of max_tokens", f"{detail}, of {most}")
    elif count < least and not exchange.has_grammar:  # a finished grammar may end it
        yield Breach("an answer is shorter than min_tokens", f"{detail}, of at least {least}")


def _each_token_is_scored(exchange: Exchange, output: Output) -> Iterator[Breach]:
    if output.tokens is None or output.prompt is None:
        return
    scored = len(output.prompt_positions)
    if exchange.body.get("prompt_logprobs") is not None and scored != len(output.prompt):
        detail = f"{scored} for {len(output.prompt)} tokens"
        yield Breach("a prompt's log-probabilities do not match its tokens", detail)
    if exchange.alternatives is None or output.reasoned:
        return
    tokens = output.prompt if exchange.echoes else []
    tokens = tokens if exchange.only_echoes else tokens + output.tokens
    named = [position.token for position in output.positions]
    if len(named) != len(tokens) or any(
        isinstance(name, int) and name != token for name, token in zip(named, tokens, strict=True)
    ):
        yield Breach("log-probabilities do not match the tokens", f"{named} for {tokens}")
    elif exchange.body.get("return_tokens_as_token_ids") and named != tokens:
        yield Breach("tokens are not given as ids", f"they are {named}")
    elif exchange.route == COMPLETIONS and output.offsets != sorted(output.offsets):
        yield Breach("text offsets run backwards", f"they are {output.offsets}")


def _usage_adds_up(exchange: Exchange) -> Iterator[Breach]:
    usage, known = exchange.usage, exchange.with_ids()
    if usage is None:
        if exchange.option("stream_options", {}).get("include_usage"):
            yield Breach("a stream leaves out the usage", "include_usage was set")
        return
    counted = {"total_tokens": usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)}
    if len(known) == len(exchange.outputs):
        counted["prompt_tokens"] = sum(len(p) for _, p, _ in known[:: exchange.option("n", 1)])
        if not exchange.only_echoes:
            counted["completion_tokens"] = sum(len(tokens) for _, _, tokens in known)
    for name, count in counted.items():
        if usage.get(name, count) != count:
            yield Breach(f"the usage's {name} is wrong", f"{usage[name]}, not {count}", counted)
