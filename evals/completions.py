"""Ask a server to continue a prompt or a chat."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from evals.client import DEFAULT_TIMEOUT_SECONDS, Client, RequestError

Message = dict[str, str]

# vLLM ends a request in these ways, with status 200, when it dropped it.
_DROPPED = ("abort", "error")


@dataclass(frozen=True)
class Completion:
    text: str
    tokens: int
    finish_reason: str | None


class Usage(msgspec.Struct):
    completion_tokens: int | None = None


class _TextChoice(msgspec.Struct):
    text: str
    finish_reason: str | None = None


class _TextAnswer(msgspec.Struct):
    choices: Annotated[list[_TextChoice], msgspec.Meta(min_length=1)]
    usage: Usage | None = None


class _Reply(msgspec.Struct):
    content: str | None
    reasoning: str | None = None
    reasoning_content: str | None = None  # its older name


class _ChatChoice(msgspec.Struct):
    message: _Reply
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        """A model that only thought has given no answer. Any other null is the server's fault."""
        reply = self.message
        thought = reply.reasoning or reply.reasoning_content or self.finish_reason == "length"
        if reply.content is None and not thought:
            raise RequestError("the server gave a null completion")
        return reply.content or ""


class _ChatAnswer(msgspec.Struct):
    choices: Annotated[list[_ChatChoice], msgspec.Meta(min_length=1)]
    usage: Usage | None = None


def complete(
    client: Client,
    prompt: str | list[int] | list[Message],
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    **sampling: Any,
) -> Completion:
    """Text and token ids go to the completions route, and messages go to the chat route."""
    body = {"model": client.model} | {k: v for k, v in sampling.items() if v is not None}
    answer: _TextAnswer | _ChatAnswer
    if isinstance(prompt, str) or all(isinstance(part, int) for part in prompt):
        answer = client.post("/v1/completions", body | {"prompt": prompt}, _TextAnswer, timeout)
    else:
        body |= {"messages": prompt}
        answer = client.post("/v1/chat/completions", body, _ChatAnswer, timeout)
    choice = answer.choices[0]
    require_finished(choice.finish_reason)
    tokens = answer.usage.completion_tokens if answer.usage else None
    return Completion(choice.text, tokens or 0, choice.finish_reason)


def require_finished(finish_reason: str | None) -> None:
    if finish_reason in _DROPPED:
        raise RequestError(f'the server dropped a request (finish reason "{finish_reason}")')
