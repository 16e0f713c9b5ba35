"""Time a fixed workload of streamed completions."""

import hashlib
import statistics
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from evals.client import DEFAULT_TIMEOUT_SECONDS, MAX_ANSWER_BYTES, Client, RequestError, decode
from evals.completions import Usage, require_finished
from evals.parallel import in_order

DATASET_ID = "nightowl-random-words-v1"
_ROUTE = "/v1/completions"
# Words so common that the usual tokenizers give each one token.
_WORDS = [
    "time",
    "year",
    "people",
    "way",
    "day",
    "man",
    "thing",
    "woman",
    "life",
    "child",
    "world",
    "school",
    "state",
    "family",
    "group",
    "country",
    "problem",
    "hand",
    "part",
    "place",
    "case",
    "week",
    "company",
    "system",
    "program",
    "question",
    "work",
    "night",
    "point",
    "home",
    "water",
    "room",
    "mother",
    "area",
    "money",
    "story",
    "fact",
    "month",
    "book",
    "eye",
    "job",
    "word",
    "business",
    "side",
    "kind",
    "head",
    "house",
    "service",
    "friend",
    "father",
    "power",
    "hour",
    "game",
    "line",
    "end",
    "member",
    "law",
    "car",
    "city",
    "name",
    "team",
    "idea",
    "body",
]


@dataclass(frozen=True)
class Workload:
    num_prompts: int  # in each round
    input_tokens: int
    output_tokens: int
    concurrency: int


class Timing(msgspec.Struct, frozen=True):
    """One request, in seconds from its start."""

    first_token: float
    last_token: float
    tokens: int


class Round(msgspec.Struct, frozen=True):
    seconds: float
    requests: list[Timing]

    def speeds(self) -> dict[str, float]:
        """Defined as in `vllm bench serve`: output tokens only, and means over the requests."""
        per_token = ((r.last_token - r.first_token) / (r.tokens - 1) for r in self.requests)
        return {
            "tokens_per_second": sum(r.tokens for r in self.requests) / self.seconds,
            "ttft_ms": 1000 * statistics.fmean(r.first_token for r in self.requests),
            "tpot_ms": 1000 * statistics.fmean(per_token),
        }


class _Choice(msgspec.Struct):
    finish_reason: str | None = None


class _Event(msgspec.Struct):
    choices: list[_Choice] = []
    usage: Usage | None = None
    error: Any = None


def run_round(client: Client, workload: Workload) -> Round:
    """Every round sends the same prompts, under a salt that keeps the prefix cache from helping."""
    body = {
        "model": client.model,
        "max_tokens": workload.output_tokens,
        "temperature": 0,
        "ignore_eos": True,
        "cache_salt": uuid.uuid4().hex,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    prompts = [_prompt(index, workload.input_tokens) for index in range(workload.num_prompts)]
    started = time.perf_counter()
    timings = list(
        in_order(lambda text: _time(client, body | {"prompt": text}), prompts, workload.concurrency)
    )
    return Round(time.perf_counter() - started, timings)


def _prompt(index: int, words: int) -> str:
    draws = hashlib.shake_128(str(index).encode()).digest(words)
    return " ".join(_WORDS[draw % len(_WORDS)] for draw in draws)


def _time(client: Client, body: dict[str, Any]) -> Timing:
    started = time.perf_counter()
    arrivals: list[float] = []
    counted = finish_reason = None
    for event in _events(client, body):
        if event.choices:
            arrivals.append(time.perf_counter() - started)
            finish_reason = event.choices[0].finish_reason or finish_reason
        if event.usage:
            counted = event.usage.completion_tokens
    require_finished(finish_reason)
    tokens = counted or len(arrivals)
    if len(arrivals) < 2 or tokens < 2:
        cause = "it must support `stream` and `ignore_eos`"
        raise RequestError("the server streamed fewer than two tokens", cause)
    return Timing(arrivals[0], arrivals[-1], tokens)


def _events(client: Client, body: dict[str, Any]) -> Iterator[_Event]:
    with client.open("POST", _ROUTE, body, DEFAULT_TIMEOUT_SECONDS) as response:
        while line := response.readline(MAX_ANSWER_BYTES):
            if line.startswith(b"{"):
                raise RequestError(f"{_ROUTE} does not stream", "it must support `stream`")
            if not line.startswith(b"data:"):
                continue
            if (content := line.removeprefix(b"data:").strip()) == b"[DONE]":
                return
            event = decode(_ROUTE, content, _Event)
            if event.error:
                raise RequestError(f"{_ROUTE} streamed an error", str(event.error)[:500])
            yield event
    raise RequestError(f"{_ROUTE} broke off its stream")
