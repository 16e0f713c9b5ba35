"""What can be taken from a request: its options, its prompt's tokens and its answer's."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal

from msgspec.structs import replace

from evals.traffic.dialect import NEUTRAL_FILTERS, NEUTRAL_SAMPLING
from evals.traffic.trace import Request
from evals.traffic.trace_file import GENERATING, TraceFile

Option = tuple[int, str]  # a request's id, and a key of its body or a field of its timing
Cut = Literal["head", "tail", "answer"]

_LIMITS = ("max_tokens", "max_completion_tokens")
_RULES_ON_OPTIONS = ("pick", "sampling")
_TIMING = {"delay_seconds": 0, "hang_up_chunks": None, "hang_up_seconds": None}
# With shorter answers, requests that are sent together may not meet in the engine.
_SHORTEST_ANSWER = 16
# For a trace that is played many times over, where another round makes up for a missed meeting.
_BRIEFEST_ANSWER = 3
_SHORTEST_PROMPT = 2
_STEP = 2**-0.5  # each step of a chain keeps this share of the one before


def plain_values(trace: TraceFile) -> dict[str, float]:
    """What a dropped option is set to, for the rules that must know how the sampler was set.

    Left out, it would take its value from the model's generation_config.json.
    """
    reads_options = any(fault.rule in _RULES_ON_OPTIONS for fault in trace.faults)
    return {**NEUTRAL_SAMPLING, **NEUTRAL_FILTERS, "temperature": 1.0} if reads_options else {}


def options_in(requests: Sequence[Request], plain: Mapping[str, float]) -> list[Option]:
    """Longer names come first, so that `stream_options` can go before `stream`, which it needs."""
    options = []
    for request in (each for each in requests if each.route in GENERATING):
        kept = {"prompt", "messages", *_LIMITS}  # without a limit, an answer may be endless
        kept |= {name for name, value in plain.items() if request.body.get(name) == value}
        kept |= {"temperature"} if request.body.get("temperature") == 0 else set()
        timing = [name for name, unset in _TIMING.items() if getattr(request, name) != unset]
        options += [(request.id, name) for name in [*request.body, *timing] if name not in kept]
    return sorted(options, key=lambda option: -len(option[1]))


def without_options(
    request: Request, dropped: Collection[Option], plain: Mapping[str, float]
) -> Request:
    names = {name for number, name in dropped if number == request.id}
    body = {name: value for name, value in request.body.items() if name not in names}
    body |= {name: value for name, value in plain.items() if name in names}
    return replace(request, body=body, **{k: v for k, v in _TIMING.items() if k in names})


def shorter(request: Request, cut: Cut) -> list[Request]:
    """A chain that begins with the request, and loses ever more of its prompt or its answer."""
    body = request.body
    bodies: Iterator[dict[str, Any]] = iter(())
    if request.route in GENERATING and cut == "answer":
        bodies = _with_shorter_answers(body)
    elif request.route in GENERATING:
        name = "messages" if "messages" in body else "prompt"
        bodies = (body | {name: value} for value in _shorter_values(body.get(name), cut))
    return [request, *(replace(request, body=each) for each in bodies)]


def brief(requests: Sequence[Request]) -> list[Request]:
    """Give each the briefest answer, and take away what all their prompts begin with."""
    prompts = [each.body.get("prompt") for each in requests]
    texts = [prompt for prompt in prompts if isinstance(prompt, str)]
    are_texts = len(set(texts)) > 1 and len(texts) == len(prompts)
    lines = zip(*(text.splitlines(keepends=True) for text in texts if are_texts), strict=False)
    shared = sum(len(each[0]) for each in takewhile(lambda each: len(set(each)) == 1, lines))

    def briefer(request: Request) -> Request:
        if request.route not in GENERATING:
            return request
        *_, body = request.body, *_with_shorter_answers(request.body, _BRIEFEST_ANSWER)
        own = {"prompt": body["prompt"][shared:] or body["prompt"]} if shared else {}
        return replace(request, body=body | own)

    return list(map(briefer, requests))


def _with_shorter_answers(
    body: dict[str, Any], least: int = _SHORTEST_ANSWER
) -> Iterator[dict[str, Any]]:
    limits = {name: body[name] for name in (*_LIMITS, "min_tokens") if type(body.get(name)) is int}
    for length in _lengths(max(limits.values(), default=0), least):
        yield body | {name: min(value, length) for name, value in limits.items()}


def _shorter_values(value: Any, cut: Cut) -> Iterator[Any]:
    """Of a text, a list of tokens, a message, or a list of any of these."""
    if isinstance(value, str):
        words = re.findall(r"\s*\S{1,24}", value)
        yield from ("".join(part) for part in _parts(words, cut, _SHORTEST_PROMPT))
    elif isinstance(value, dict) and (name := "text" if "text" in value else "content") in value:
        yield from (value | {name: each} for each in _shorter_values(value[name], cut))
    elif isinstance(value, list) and value and isinstance(value[0], int):
        yield from _parts(value, cut, _SHORTEST_PROMPT)
    elif isinstance(value, list) and value:
        yield from _parts(value, cut, 1)
        yield from ([each] for each in _shorter_values(value[-1 if cut == "head" else 0], cut))


def _parts(items: list[Any], cut: Cut, least: int) -> Iterator[list[Any]]:
    for length in _lengths(len(items), least):
        yield items[-length:] if cut == "head" else items[:length]


def _lengths(length: int, least: int) -> Iterator[int]:
    while length > least:
        length = max(int(length * _STEP), least)
        yield length
