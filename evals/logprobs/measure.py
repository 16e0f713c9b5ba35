"""Ask the server for the log-probability of each token of a text."""

import math
import re
import statistics
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from evals.client import DEFAULT_TIMEOUT_SECONDS, Client, RequestError, decode

_ROUTE = "/v1/completions"
_NONE_GIVEN = "the server gave no log-probabilities for the prompt"


class ScoredText(msgspec.Struct, frozen=True):
    """Every token but the first, which has nothing to be predicted from."""

    tokens: list[str]
    logprobs: list[float]


class _Logprobs(msgspec.Struct):
    token_logprobs: list[float | None] | None = None
    tokens: list[str] | None = None


class _Choice(msgspec.Struct):
    logprobs: _Logprobs | None = None


class _Answer(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


def score_text(client: Client, text: str) -> ScoredText:
    body = {"model": client.model, "prompt": text, "temperature": 0}
    body |= {"echo": True, "logprobs": 1, "max_tokens": 1}
    return ask_logprobs(client, body)[1]


def ask_logprobs(
    client: Client, body: dict[str, Any], timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> tuple[bytes, ScoredText]:
    """The answer to a request with `echo` and `logprobs`, as it came and as it reads."""
    try:
        content = client.request("POST", _ROUTE, body, timeout)
    except RequestError as error:
        if error.http_status in (400, 422, 501) and re.search("logprob|echo", str(error), re.I):
            raise RequestError(_NONE_GIVEN, str(error)) from None
        raise
    found = decode(_ROUTE, content, _Answer).choices[0].logprobs or _Logprobs()
    # The last value belongs to the one token that was generated.
    values = (found.token_logprobs or [])[1:-1]
    if not values:
        raise RequestError(_NONE_GIVEN, f"it must support `echo` with `logprobs` on {_ROUTE}")
    logprobs = [value for value in values if value is not None and math.isfinite(value)]
    if len(logprobs) < len(values):
        raise RequestError("the server gave log-probabilities that are not numbers")
    tokens = (found.tokens or [])[1:-1]
    named = tokens if len(tokens) == len(values) else [""] * len(values)
    return content, ScoredText(named, logprobs)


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
