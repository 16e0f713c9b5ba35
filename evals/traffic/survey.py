"""Find out what a server is, and which options it takes, before traffic is made for it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from evals.client import Client, RequestError
from evals.traffic.composer import TrafficRound
from evals.traffic.dialect import OWNER
from evals.traffic.material import Profile, all_pieces
from evals.traffic.options import OPTIONS, with_needs
from evals.traffic.play import Played, gauges, sender
from evals.traffic.rules.answers import CHAT, COMPLETIONS, Exchange, read_exchange
from evals.traffic.rules.shape import prompts_of, unanswered
from evals.traffic.rules.witness import Noise, UnansweredProbeError, Witness

_TIMED_STEPS = 4
_ONE_TOKEN = {"max_tokens": 1, "temperature": 0}


class _ServedModel(msgspec.Struct):
    id: str
    owned_by: str | None = None
    max_model_len: int | None = None


class _ServedModels(msgspec.Struct):
    data: list[_ServedModel]


def served_models(client: Client) -> list[str]:
    return [model.id for model in _models(client)]


def is_vllm(client: Client) -> bool:
    return any(model.owned_by == OWNER for model in _models(client))


def survey(client: Client, chunk_tokens: int) -> Profile:
    """Raises UnansweredProbeError if the server cannot complete the plainest request."""
    witness = Witness(sender(client), Noise())
    model = next((m for m in _models(client) if m.id == client.model), _ServedModel(client.model))
    witness.ask(COMPLETIONS, {"prompt": "Hello", **_ONE_TOKEN})  # the first may take long
    started = time.monotonic()
    witness.ask(COMPLETIONS, {"prompt": "1, 2,", "max_tokens": _TIMED_STEPS, "temperature": 0})
    profile = Profile(
        is_vllm=model.owned_by == OWNER,
        context_tokens=model.max_model_len,
        chunk_tokens=chunk_tokens,
        step_seconds=(time.monotonic() - started) / _TIMED_STEPS,
    )
    if (cache := gauges(client)) and cache.block_tokens:
        profile = replace(profile, block_tokens=cache.block_tokens, blocks=cache.blocks)
    return _with_tokens(profile, witness) if profile.is_vllm else profile


def left_out_by(traffic: TrafficRound, played: Played, profile: Profile) -> dict[str, str]:
    """The options that the server refused, or that it took and plainly does not have."""
    reasons: dict[str, str] = {}
    for flight in played.flights:
        request, reply = flight.request, flight.reply
        names = traffic.options[request.id]
        name = max(sorted(names - {"greedy"} or names), key=lambda n: len(with_needs([n])))
        if reply.is_refusal:
            reasons[name] = f"HTTP {reply.status}: {reply.error[:160]}"
        elif not profile.is_vllm and not unanswered(request.route, request.body, reply):
            exchange = read_exchange(request.route, request.body, reply)
            reasons |= {name: "it is ignored"} if _ignores(name, exchange) else {}
    return {name: reasons[name] for name in OPTIONS if name in reasons}


def _ignores(name: str, exchange: Exchange) -> bool:
    outputs, prompt = exchange.outputs, str(exchange.body.get("prompt"))
    signs = {
        "logprobs": not any(output.positions for output in outputs),
        "echo": not any(prompt in output.text for output in outputs),
        "n": len(outputs) == 1,
        "several prompts": len(outputs) < len(prompts_of(exchange)),
        "response_format": any(output.text.strip()[:1] not in "{" for output in outputs),
        "stream usage": exchange.usage is None,
    }
    return signs.get(name, False)


def _with_tokens(profile: Profile, witness: Witness) -> Profile:
    """What goes wrong here only leaves a fact unknown: the traffic then shows the fault itself."""
    facts: dict[str, Any] = {}
    with suppress(UnansweredProbeError):
        facts["tokens"] = {piece: witness.tokens_of(piece) for piece in all_pieces()}
    with suppress(UnansweredProbeError):
        chat = {"messages": [{"role": "user", "content": "a"}], **_ONE_TOKEN}
        facts["chat_tokens"] = (witness.ask(CHAT, chat).usage or {}).get("prompt_tokens", 0) + 4
    with suppress(UnansweredProbeError):
        # Once a grammar is complete, nothing but an end token may follow.
        body = {"prompt": "Hello", "max_tokens": 2, "temperature": 0, "return_token_ids": True}
        body |= {"structured_outputs": {"choice": ["a"]}}
        output = witness.ask(COMPLETIONS, body).outputs[0]
        if output.tokens and witness.text_of(output.tokens[:-1]).strip() == "a":
            is_special = not witness.text_of(output.tokens[-1:])[:1].isalnum()
            facts["end_token"] = output.tokens[-1] if is_special and output.text == "a" else None
    return replace(profile, **facts)


def _models(client: Client) -> list[_ServedModel]:
    try:
        return client.get("/v1/models", _ServedModels, timeout=120).data
    except RequestError as error:
        if error.http_status in (401, 403):
            raise
        return []
