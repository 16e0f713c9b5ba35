"""A server's reply in one shape, whether it came from completions or chat, whole or streamed."""

from dataclasses import dataclass, field
from typing import Any

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
IMPOSSIBLE = -9999.0  # how a log-probability of minus infinity is written in JSON
_ID_PREFIX = "token_id:"

Body = dict[str, Any]


@dataclass
class Reply:
    """What came back. `status` is None if the connection broke or the request was given up."""

    status: int | None
    parts: list[Any] = field(default_factory=list)  # the JSON answer, or each chunk of a stream
    error: str = ""

    @property
    def is_refusal(self) -> bool:
        return self.status is not None and 400 <= self.status < 500 and not self.hides_nan

    @property
    def hides_nan(self) -> bool:
        """vLLM blames the request, with status 400, when it cannot write its own answer as JSON."""
        return "not JSON compliant" in self.error


@dataclass
class Position:
    """The log-probabilities at one place in a text. Tokens go by id, or else by their text."""

    token: int | str
    logprob: float | None  # None for the first token of a prompt
    top: dict[int | str, float]
    names: dict[int | str, str] = field(default_factory=dict)  # the texts of the ids in `top`


@dataclass
class Output:
    """One choice of an answer."""

    text: str = ""
    tokens: list[int] | None = None
    prompt: list[int] | None = None
    finish_reason: str | None = None
    stop_reason: int | str | None = None
    positions: list[Position] = field(default_factory=list)  # with `echo`, the prompt's too
    prompt_positions: list[Position] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    reasoned: bool = False  # some of its tokens went to a field other than the text


@dataclass
class Exchange:
    """A request that was answered, with the bodies of those that were in flight beside it."""

    route: str
    body: Body
    outputs: list[Output]
    usage: dict[str, int] | None
    beside: list[Body] = field(default_factory=list)

    def option(self, name: str, default: Any = None) -> Any:
        value = self.body.get(name)
        return default if value is None else value

    @property
    def is_greedy(self) -> bool:
        return self.body.get("temperature") == 0

    @property
    def is_seeded(self) -> bool:
        return not self.is_greedy and self.option("seed", -1) != -1

    @property
    def echoes(self) -> bool:
        return self.route == COMPLETIONS and bool(self.body.get("echo"))

    @property
    def only_echoes(self) -> bool:
        return self.echoes and self.body.get("max_tokens") == 0

    @property
    def has_grammar(self) -> bool:
        return "structured_outputs" in self.body or "response_format" in self.body

    @property
    def alternatives(self) -> int | None:
        """How many of the likeliest tokens it asks for; None if it wants no log-probabilities."""
        if self.route == CHAT:
            return int(self.option("top_logprobs", 0)) if self.body.get("logprobs") else None
        return self.body.get("logprobs")

    def with_ids(self) -> list[tuple[Output, list[int], list[int]]]:
        """Each output whose token ids are known, with its prompt's and its own."""
        return [
            (output, output.prompt, [] if self.only_echoes else output.tokens)
            for output in self.outputs
            if output.prompt and output.tokens is not None
        ]


def read_exchange(route: str, body: Body, reply: Reply) -> Exchange:
    """Raises ValueError for a reply that is not in OpenAI's format."""
    outputs: dict[int, Output] = {}
    shared, usage = Output(), None  # chat reports its prompt once, for all choices
    try:
        for part in reply.parts:
            usage = part.get("usage") or usage
            _read_prompt(shared, part)
            for choice in part["choices"]:
                _read_choice(outputs.setdefault(choice.get("index", 0), Output()), choice)
        counts = usage and {name: int(n) for name, n in usage.items() if isinstance(n, int)}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None
    for output in outputs.values():
        output.prompt = output.prompt or shared.prompt
        output.prompt_positions = output.prompt_positions or shared.prompt_positions
    return Exchange(route, body, [outputs[index] for index in sorted(outputs)], counts)


def _read_choice(output: Output, choice: Body) -> None:
    message = choice.get("message") or choice.get("delta") or {}
    output.text += choice.get("text") or message.get("content") or ""
    output.reasoned |= any(map(message.get, ("reasoning", "reasoning_content", "tool_calls")))
    output.finish_reason = choice.get("finish_reason") or output.finish_reason
    if choice.get("stop_reason") is not None:
        output.stop_reason = choice["stop_reason"]
    if choice.get("token_ids") is not None:
        output.tokens = [*(output.tokens or ()), *map(int, choice["token_ids"])]
    _read_prompt(output, choice)
    logprobs = choice.get("logprobs") or {}
    for entry in logprobs.get("content") or ():
        top = {_key(other): _number(other["logprob"]) for other in entry["top_logprobs"]}
        output.positions.append(Position(_key(entry), _number(entry["logprob"]), top))
    for place, token in enumerate(logprobs.get("tokens") or ()):
        logprob = logprobs["token_logprobs"][place]
        others = (logprobs["top_logprobs"][place] if logprobs.get("top_logprobs") else None) or {}
        top = {_token(name): _number(value) for name, value in others.items()}
        output.positions.append(Position(_token(token), logprob and float(logprob), top))
    output.offsets += logprobs.get("text_offset") or ()


def _read_prompt(output: Output, part: Body) -> None:
    output.prompt = output.prompt or part.get("prompt_token_ids")
    if not part.get("prompt_logprobs") or not output.prompt:
        return
    for token, entries in zip(output.prompt, part["prompt_logprobs"], strict=False):
        known = {int(name): entry for name, entry in (entries or {}).items()}
        top: dict[int | str, float] = {n: _number(entry["logprob"]) for n, entry in known.items()}
        names: dict[int | str, str] = {n: e.get("decoded_token") or "" for n, e in known.items()}
        output.prompt_positions.append(Position(token, top.get(token), top, names))


def _key(entry: Body) -> int | str:
    return int(entry["id"]) if "id" in entry else _token(entry["token"])


def _token(name: str) -> int | str:
    return int(name.removeprefix(_ID_PREFIX)) if name.startswith(_ID_PREFIX) else name


def _number(value: Any) -> float:
    return float("nan") if value is None else float(value)  # JSON encoders write NaN as null
