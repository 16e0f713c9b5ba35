"""Generate with log-probabilities, and score the same tokens again as a prompt.

An engine reads a prompt (prefill) and writes an answer (decode) by different code, so each is a
witness for the other, and no baseline is needed.
"""

import statistics
from dataclasses import dataclass

from evals.client import Client, decode
from evals.logprobs.measure import (
    ROUTE,
    ImpossibleAnswerError,
    NotSupportedError,
    Prompt,
    ScoredAnswer,
    ScoredChoice,
    request_logprobs,
    require_possible,
)

# A model's own generation config may hold a penalty, under which the likeliest token need not win.
_GREEDY = {"temperature": 0, "repetition_penalty": 1, "logprobs": 1, "return_token_ids": True}


@dataclass(frozen=True)
class Decoded:
    """One continuation. The lists have an entry for each token that could be compared."""

    text: str
    changes: list[float]  # of its log-probability, between decode and prefill
    shortfalls: list[float]  # how much less likely it was than the likeliest token

    @property
    def change(self) -> float:
        return statistics.fmean(self.changes)


def decode_and_rescore(client: Client, prompt: Prompt, max_tokens: int) -> Decoded:
    """Raises NotSupportedError if the server cannot give both sides."""
    written = _ask(client, prompt, max_tokens=max_tokens)
    tokens, values = _tokens_and_values(written)
    if not values or values[0] is None:
        raise NotSupportedError("the server gave no log-probabilities for what it generates")
    if written.finish_reason == "length" and len(values) < max_tokens:
        detail = f"{len(values)}, for an answer that ran to its limit of {max_tokens}"
        raise ImpossibleAnswerError("the server scored too few tokens", detail)
    decoded = require_possible(values)
    again = _rescore(client, prompt, written, tokens)
    tops = written.logprobs.top_logprobs if written.logprobs else None
    return Decoded(
        written.text,
        [abs(first - second) for first, second in zip(decoded, again, strict=True)],
        [max(top.values()) - value for top, value in zip(tops or [], decoded, strict=False) if top],
    )


def _rescore(
    client: Client, prompt: Prompt, written: ScoredChoice, tokens: list[str]
) -> list[float]:
    by_id = written.prompt_token_ids and written.token_ids
    whole: Prompt
    if written.prompt_token_ids and written.token_ids:
        whole = written.prompt_token_ids + written.token_ids
    elif isinstance(prompt, str):
        whole = prompt + written.text
    else:
        raise NotSupportedError("the server does not say which tokens it generated")
    read, values = _tokens_and_values(_ask(client, whole, max_tokens=1, echo=True))
    if len(values) <= 1:
        raise NotSupportedError("the server gave no log-probabilities for the prompt")
    # The last value belongs to the one token that this request generated.
    answer = slice(-len(tokens) - 1, -1)
    if by_id and len(values) <= len(whole):
        detail = f"{len(values) - 1}, for a prompt of {len(whole)}"
        raise ImpossibleAnswerError("the server scored too few tokens", detail)
    if not by_id and read[answer] != tokens:
        raise NotSupportedError("the server gives no token ids, and splits its answer anew")
    return require_possible(values[answer])


def _ask(client: Client, prompt: Prompt, **options: object) -> ScoredChoice:
    body = {"model": client.model, "prompt": prompt} | _GREEDY | options
    return decode(ROUTE, request_logprobs(client, body), ScoredAnswer).choices[0]


def _tokens_and_values(choice: ScoredChoice) -> tuple[list[str], list[float | None]]:
    values = (choice.logprobs and choice.logprobs.token_logprobs) or []
    tokens = (choice.logprobs and choice.logprobs.tokens) or []
    return tokens if len(tokens) == len(values) else [""] * len(values), values
