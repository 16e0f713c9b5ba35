"""The server as a witness: the further questions that rules ask about an answer."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evals.traffic.rules.answers import (
    COMPLETIONS,
    Body,
    Exchange,
    Position,
    Reply,
    read_exchange,
)

Send = Callable[[str, Body | None], Reply]  # a route and its body; without a body, it is a GET


@dataclass(frozen=True)
class Breach:
    """How one request broke a rule. The `symptom` holds nothing that varies between requests."""

    symptom: str
    detail: str
    other: Any = None  # the answer that it was held against


@dataclass(frozen=True)
class Noise:
    """How exactly an engine computes."""

    tolerance: float | None = None  # of a log-probability; None if the server gives none
    measured: float = 0
    top: int = 0  # how many alternatives a scoring of a prompt lists; 0 if it cannot score one


class UnansweredProbeError(Exception):
    """A rule's own question was refused, or failed."""

    def __init__(self, route: str, body: Body | None, reply: Reply) -> None:
        super().__init__(f"{route}: {reply.error}")
        self.route, self.body, self.reply = route, body, reply


class Witness:
    """Each question is asked once. `scorer` may reach a second server, which then scores."""

    def __init__(
        self, send: Send, noise: Noise, end_token: int | None = None, scorer: Send | None = None
    ) -> None:
        self.send, self.noise, self.end_token = send, noise, end_token
        self.tolerance = noise.tolerance or 0.0
        self._scorer = scorer or send
        self._scorings: list[tuple[list[int], list[Position]]] = []
        self._known: dict[str, Any] = {}

    def ask(self, route: str, body: Body, send: Send | None = None) -> Exchange:
        reply = (send or self.send)(route, body)
        if reply.status != 200 or reply.error:
            raise UnansweredProbeError(route, body, reply)
        try:
            exchange = read_exchange(route, body, reply)
        except ValueError as error:
            raise UnansweredProbeError(route, body, Reply(200, [], str(error))) from None
        if not exchange.outputs:
            raise UnansweredProbeError(route, body, Reply(200, [], "it has no choices"))
        return exchange

    def again(self, exchange: Exchange, **changes: Any) -> Exchange:
        """The same request, whole and cold. A change to None drops the option."""
        body = exchange.body | {"stream": None} | changes
        if not body["stream"]:
            body |= {"stream_options": None, "stream_interval": None}
        if self.noise.top:
            body["cache_salt"] = uuid.uuid4().hex
        return self.ask(exchange.route, {k: v for k, v in body.items() if v is not None})

    def twin(self, exchange: Exchange) -> Exchange:
        """As `again`, but it may have been asked beside other twins, which is quicker."""
        key = json.dumps([exchange.route, exchange.body])
        if key not in self._known:
            self._known[key] = self.again(exchange)
        twin: Exchange = self._known[key]
        return twin

    def scores(self, tokens: list[int]) -> list[Position]:
        """What the model gives each of these tokens, alone and cold."""
        *before, last = tokens
        for scored, positions in self._scorings:  # a longer text that begins alike has the answer
            begins_alike = len(scored) >= len(tokens) and scored[: len(before)] == before
            if begins_alike and last in (there := positions[len(before)]).top:
                ending = Position(last, there.top[last], there.top, there.names)
                return [*positions[: len(before)], ending]
        self._scorings.append((tokens, self.score_afresh(tokens)))
        return self._scorings[-1][1]

    def score_afresh(self, tokens: list[int]) -> list[Position]:
        body = {"prompt": tokens, "max_tokens": 1, "temperature": 0, "return_token_ids": True}
        body |= {"prompt_logprobs": self.noise.top, "cache_salt": uuid.uuid4().hex}
        try:
            positions = self.ask(COMPLETIONS, body, self._scorer).outputs[0].prompt_positions
        except UnansweredProbeError as error:
            if not error.reply.is_refusal:
                raise
            # A text that fills the context leaves no room to generate, so its last token is.
            body |= {"prompt": tokens[:-1], "allowed_token_ids": tokens[-1:]}
            body |= {"logprobs": self.noise.top, "return_tokens_as_token_ids": True}
            output = self.ask(COMPLETIONS, body, self._scorer).outputs[0]
            positions = output.prompt_positions + output.positions
        if len(positions) != len(tokens) or any(p.logprob is None for p in positions[1:]):
            lacking = "a scoring of a prompt lacks log-probabilities"
            raise UnansweredProbeError(COMPLETIONS, body, Reply(200, [], lacking))
        return positions

    def tolerance_at(self, tokens: list[int], place: int) -> float:
        """The tolerance, widened where two scorings of this very place disagree.

        Rounding is not even: one token routed to another expert moves far more than the rest.
        """
        first = self.scores(tokens)[place].top
        second = self.score_afresh(tokens[: place + 1])[place].top
        moved = max((abs(first[t] - second[t]) for t in first.keys() & second.keys()), default=0)
        return self.tolerance + min(3 * moved, 3 * self.tolerance)

    def text_of(self, tokens: list[int]) -> str:
        return str(self._look_up("/detokenize", {"tokens": tokens}, "prompt")) if tokens else ""

    def tokens_of(self, text: str) -> list[int]:
        body = {"prompt": text, "add_special_tokens": False}
        return list(self._look_up("/tokenize", body, "tokens"))

    def is_end(self, token: int) -> bool:
        """Whether the token ends an answer. A model may have several that do."""
        return token == self.end_token or self._forced(token, False)["finish_reason"] == "stop"

    def is_special(self, token: int) -> bool:
        """Whether the token is left out of an answer's text."""
        return token == self.end_token or not self._forced(token, True)["text"]

    def _forced(self, token: int, ignore_eos: bool) -> Body:
        body = {"prompt": "a", "max_tokens": 1, "temperature": 0, "allowed_token_ids": [token]}
        return dict(self._look_up(COMPLETIONS, body | {"ignore_eos": ignore_eos}, "choices")[0])

    def _look_up(self, route: str, body: Body, field: str) -> Any:
        key = json.dumps([route, body, field])
        if key not in self._known:
            reply = self.send(route, body)
            if reply.status != 200 or reply.error or field not in reply.parts[0]:
                raise UnansweredProbeError(route, body, reply)
            self._known[key] = reply.parts[0][field]
        return self._known[key]
