"""Ask the server for the log-probability of each token of a text."""

import math
import re
import statistics
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from evals.client import DEFAULT_TIMEOUT_SECONDS, Client, RequestError, decode

ROUTE = "/v1/completions"
_NONE_GIVEN = "the server gave no log-probabilities for the prompt"
_ROUNDING = 1e-4

Prompt = str | list[int]


class NotSupportedError(RequestError):
    """The server lacks what a measurement needs, such as `echo`."""


class ImpossibleAnswerError(RequestError):
    """No model could have given this answer."""

    def __init__(self, title: str, detail: str) -> None:
        super().__init__(title, detail)
        self.detail = detail


class ScoredText(msgspec.Struct, frozen=True):
    """Every token but the first, which has nothing to be predicted from."""

    tokens: list[str]
    logprobs: list[float]


class _Logprobs(msgspec.Struct):
    token_logprobs: list[float | None] | None = None
    tokens: list[str] | None = None
    top_logprobs: list[dict[str, float] | None] | None = None


class ScoredChoice(msgspec.Struct):
    text: str = ""
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None


class ScoredAnswer(msgspec.Struct):
    choices: Annotated[list[ScoredChoice], msgspec.Meta(min_length=1)]


def score_text(client: Client, text: str) -> ScoredText:
    # No tokenizer needs fewer than one token for two words.
    scored = _score(client, text, at_least=len(text.split()) // 2)
    if len(scored.logprobs) > 1 and not any(scored.logprobs):
        title = "the server is certain of every token"
        raise ImpossibleAnswerError(title, f"all log-probabilities are 0, in {text[:40]!r}")
    return scored


def score_tokens(client: Client, ids: list[int]) -> list[float]:
    """The log-probability of each token but the first."""
    return _score(client, ids, at_least=len(ids) - 1).logprobs


def _score(client: Client, prompt: Prompt, at_least: int) -> ScoredText:
    body = {"model": client.model, "prompt": prompt, "temperature": 0}
    scored = ask_logprobs(client, body | {"echo": True, "logprobs": 1, "max_tokens": 1})[1]
    if len(scored.logprobs) < at_least:
        detail = f"{len(scored.logprobs)}, for a prompt that has at least {at_least}"
        raise ImpossibleAnswerError("the server scored too few tokens", detail)
    return scored


def ask_logprobs(
    client: Client, body: dict[str, Any], timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> tuple[bytes, ScoredText]:
    """The answer to a request with `echo` and `logprobs`, as it came and as it reads."""
    content = request_logprobs(client, body, timeout)
    found = decode(ROUTE, content, ScoredAnswer).choices[0].logprobs or _Logprobs()
    # The last value belongs to the one token that was generated.
    values = (found.token_logprobs or [])[1:-1]
    if not values:
        raise NotSupportedError(_NONE_GIVEN, f"it must support `echo` with `logprobs` on {ROUTE}")
    tokens = (found.tokens or [])[1:-1]
    named = tokens if len(tokens) == len(values) else [""] * len(values)
    return content, ScoredText(named, require_possible(values))


def request_logprobs(
    client: Client, body: dict[str, Any], timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> bytes:
    """Raises NotSupportedError if the server refuses one of the options by name."""
    try:
        return client.request("POST", ROUTE, body, timeout)
    except RequestError as error:
        options = "logprob|echo|return_token_ids|repetition_penalty"
        refused = error.http_status in (400, 422, 501) and re.search(options, str(error), re.I)
        # llama.cpp has refused it with status 500.
        if refused or "no echo is supported" in str(error):
            raise NotSupportedError(_NONE_GIVEN, str(error)) from None
        raise


def require_possible(values: Sequence[float | None]) -> list[float]:
    numbers = [value for value in values if value is not None and math.isfinite(value)]
    if len(numbers) < len(values):
        title = "the server gave log-probabilities that are not numbers"
        raise ImpossibleAnswerError(title, f"{len(values) - len(numbers)} of {len(values)}")
    if (largest := max(numbers, default=0)) > _ROUNDING:
        title = "the server gave positive log-probabilities"
        raise ImpossibleAnswerError(title, f"up to {largest:.4g}, a probability above 1")
    return numbers


def score_texts(client: Client, texts: Sequence[str]) -> list[ScoredText]:
    """One at a time: on a GPU, what shares a batch changes the rounding."""
    return [score_text(client, text) for text in texts]


def all_logprobs(scored: Sequence[ScoredText]) -> list[float]:
    return [value for text in scored for value in text.logprobs]


def mean_nll(scored: Sequence[ScoredText]) -> float:
    """The mean negative log-likelihood per token, in nats."""
    return -statistics.fmean(all_logprobs(scored))


def mean_change(before: Sequence[ScoredText], after: Sequence[ScoredText]) -> float:
    """The mean absolute change per token; infinite if the texts were tokenised differently."""
    if [text.tokens for text in before] != [text.tokens for text in after]:
        return math.inf
    pairs = zip(all_logprobs(before), all_logprobs(after), strict=True)
    return statistics.fmean(abs(old - new) for old, new in pairs)
