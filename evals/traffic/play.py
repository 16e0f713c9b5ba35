"""Play a trace against a server, with its order, overlap and hang-ups."""

import heapq
import json
import threading
import time
from dataclasses import dataclass, field
from http.client import HTTPResponse
from typing import Any, Literal

from evals.client import MAX_ANSWER_BYTES, Client, RequestError
from evals.traffic.dialect import Gauges, read_gauges
from evals.traffic.rules.answers import COMPLETIONS, Body, Reply
from evals.traffic.rules.witness import Send
from evals.traffic.trace import Request, Trace
from nightowl_base.errors import InputError

# No request has a deadline. After a silence, one-token requests show whether the engine works.
QUIET_SECONDS = 20.0
STALLED_SECONDS = 120.0  # for one such token, while nothing else moves either
_SPARE_STEPS = 100
_SPACING_SECONDS = 0.002  # keeps a burst in its order
_FOREVER_SECONDS = 24 * 3600.0
_ONE_TOKEN = {"prompt": "a", "max_tokens": 1, "temperature": 0}

Fate = Literal["alive", "dead", "stalled"]


@dataclass
class Flight:
    """One request as it went."""

    request: Request
    reply: Reply = field(default_factory=lambda: Reply(None))
    began: float = 0
    ended: float = 0
    hung_up: bool = False
    landed: threading.Event = field(default_factory=threading.Event, repr=False)

    def overlaps(self, other: "Flight") -> bool:
        return other is not self and other.began < self.ended and self.began < other.ended


@dataclass
class Played:
    trace: Trace
    flights: list[Flight]  # of the requests that were sent: none is, once the engine is gone
    fate: Fate
    before: Gauges | None


def play(trace: Trace, client: Client) -> Played:
    before = gauges(client)
    player = _Player(client)
    return Played(trace, player.play(trace.requests), player.fate, before)


def sender(client: Client) -> Send:
    """Sends one request at a time, as patiently as a trace is played."""

    def send(route: str, body: Body | None) -> Reply:
        if body is None:
            return _get(client, route)
        player = _Player(client)
        reply = player.play([Request(id=0, route=route, body=body)])[0].reply
        if player.fate == "stalled":
            raise stalled_error()
        return reply

    return send


def gauges(client: Client) -> Gauges | None:
    reply = _get(client, "/metrics")
    return read_gauges(reply.parts[0]) if reply.parts else None


def stalled_error() -> RequestError:
    detail = f"nothing moved for {QUIET_SECONDS + STALLED_SECONDS:g} s"
    return RequestError("the engine stopped answering", detail, timed_out=True)


def fate_of(client: Client) -> Fate:
    """Whether the engine can still give one token."""
    try:
        client.request("POST", COMPLETIONS, _ONE_TOKEN | {"model": client.model}, STALLED_SECONDS)
    except RequestError as error:
        if error.timed_out:
            return "stalled"
        return "alive" if (error.http_status or 500) < 500 else "dead"
    return "alive"


class _Player:
    def __init__(self, client: Client) -> None:
        self.fate: Fate = "alive"
        self._client = client
        self._flights: list[Flight] = []
        self._moved = time.monotonic()  # when anything was last sent or received

    def play(self, requests: list[Request]) -> list[Flight]:
        due: list[tuple[float, int]] = []
        for request in sorted(requests, key=lambda request: request.start):
            while due and due[0][0] <= request.start:
                self._await(self._flights[heapq.heappop(due)[1]])
            if self.fate != "alive":
                break
            if self._flights:
                time.sleep(_SPACING_SECONDS)
            heapq.heappush(due, (request.end, len(self._flights)))
            self._flights.append(Flight(request))
            threading.Thread(target=self._fly, args=self._flights[-1:], daemon=True).start()
        for _, index in sorted(due):
            self._await(self._flights[index])
        return self._flights

    def _await(self, flight: Flight) -> None:
        steps, since = 0, self._moved
        while not flight.landed.wait(0 if steps else QUIET_SECONDS / 10):
            if self._moved != since:
                steps, since = 0, self._moved
            if time.monotonic() - since < QUIET_SECONDS + flight.request.delay_seconds:
                continue
            fate = fate_of(self._client)
            steps += 1
            if self._moved != since:
                continue
            self.fate = fate if self.fate == "alive" else self.fate
            # Each of those tokens took a step of the engine, in which this one was passed over.
            is_lost = steps > _steps_needed(flight.request) + _SPARE_STEPS
            if fate != "alive" or (is_lost and time.monotonic() - since > 2 * QUIET_SECONDS):
                self._client.abort()
                flight.landed.wait(QUIET_SECONDS)
                flight.reply.error = f"the engine gave {steps} other tokens meanwhile"
        reply = flight.reply
        is_broken = not flight.hung_up and not reply.is_refusal and reply.error
        if is_broken and self.fate == "alive":
            self.fate = fate_of(self._client)

    def _fly(self, flight: Flight) -> None:
        request, reply = flight.request, flight.reply
        time.sleep(request.delay_seconds)
        flight.began = self._moved = time.monotonic()
        patience = _FOREVER_SECONDS if request.hang_up_seconds is None else request.hang_up_seconds
        body = request.body | {"model": self._client.model}
        try:
            with self._client.open("POST", request.route, body, max(patience, 0.001)) as response:
                if request.body.get("stream"):
                    self._read_stream(flight, response, flight.began + patience)
                else:
                    # A route such as /sleep answers with nothing.
                    nothing = b"" if request.route.startswith("/v1/") else b"{}"
                    self._take(reply, response.read(MAX_ANSWER_BYTES) or nothing)
                reply.status = 200
        except InputError as too_long:
            reply.status, reply.error = 400, str(too_long)
        except RequestError as error:
            flight.hung_up = error.timed_out
            reply.status = error.http_status
            reply.error = str(error).removeprefix(f"{error.title}: ")
        finally:
            flight.ended = self._moved = time.monotonic()
            is_settled = flight.hung_up or reply.is_refusal or not reply.error
            self._client.recorder.describe(request, is_settled=is_settled)
            flight.landed.set()

    def _read_stream(self, flight: Flight, response: HTTPResponse, deadline: float) -> None:
        reply, most, size = flight.reply, flight.request.hang_up_chunks, 0
        while not reply.error:
            if (most is not None and len(reply.parts) >= most) or time.monotonic() > deadline:
                flight.hung_up = True
                return
            line = response.readline(MAX_ANSWER_BYTES)
            if (size := size + len(line)) > MAX_ANSWER_BYTES:
                reply.error = "the stream does not end"
            if not line or line.strip() == b"data: [DONE]":
                return
            if line.startswith(b"data:"):
                self._take(reply, line[5:])

    def _take(self, reply: Reply, content: bytes) -> None:
        self._moved = time.monotonic()
        try:
            part: Any = json.loads(content)
        except (ValueError, RecursionError):
            part = None
        if not isinstance(part, dict):
            reply.error = "it is not a JSON object"
        elif problem := part.get("error"):
            said = problem if isinstance(problem, dict) else {"message": problem}
            message, code = str(said.get("message")), said.get("code")
            # A stream has sent its status already, so a refusal comes as its first chunk.
            if isinstance(code, int) and 400 <= code < 500 and not reply.parts:
                raise RequestError("refused", message, status=code)
            reply.error = message
        else:
            reply.parts.append(part)


def _steps_needed(request: Request) -> int:
    prompt = str(request.body.get("prompt") or request.body.get("messages"))
    return int(request.body.get("max_tokens") or 4096) + len(prompt) // 256


def _get(client: Client, route: str) -> Reply:
    try:
        content = client.request("GET", route, timeout=STALLED_SECONDS)
    except RequestError as error:
        return Reply(error.http_status, [], str(error))
    return Reply(200, [content.decode(errors="replace")])
