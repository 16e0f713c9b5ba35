"""Ask a server for token ids and for the size of its context, by vLLM's `/tokenize`."""

import msgspec

from evals.client import Client, RequestError
from evals.logprobs.measure import NotSupportedError


class Tokenized(msgspec.Struct, frozen=True):
    tokens: list[int]
    max_model_len: int | None = None


def tokenize(client: Client, text: str, *, begins_prompt: bool = False) -> Tokenized:
    """With `begins_prompt`, the ids include what the model expects first, such as BOS."""
    return _ask(client, {"prompt": text, "add_special_tokens": begins_prompt})


def chat_prompt(client: Client, message: str) -> list[int]:
    """A user's message in the model's chat template, up to where the answer begins."""
    body = {"messages": [{"role": "user", "content": message}], "add_generation_prompt": True}
    tokens = _ask(client, body | {"chat_template_kwargs": {"enable_thinking": False}}).tokens
    if not tokens:
        raise NotSupportedError("/tokenize does not take a chat")
    return tokens


def _ask(client: Client, body: dict[str, object]) -> Tokenized:
    try:
        return client.post("/tokenize", {"model": client.model} | body, Tokenized)
    except RequestError as error:
        if error.http_status in (400, 404, 405, 422, 501) or "nonsense" in error.title:
            raise NotSupportedError("the server does not tokenize this", str(error)) from None
        raise
