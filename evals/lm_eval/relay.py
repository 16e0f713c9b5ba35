"""lm-eval's requests pass through here, because it scores some failed ones as wrong answers.

It takes a null completion, a chat answer that it cannot parse, and the half of an aborted one for
what the model said. The relay also keeps the server's key away from lm-eval and its tasks' code.
"""

import json
import secrets
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Annotated, Any

import msgspec

from evals.client import Client, RequestError, decode
from evals.completions import require_finished
from evals.logprobs.measure import ask_logprobs
from nightowl_base.errors import InputError

_ROUTES = ("/v1/completions", "/v1/chat/completions")


class _Reply(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    text: str | None = None
    message: _Reply | None = None
    finish_reason: str | None = None


class _Answer(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class LmEvalRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 2048  # the most that max_concurrency allows

    def __init__(self, client: Client, timeout: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fault: RequestError | InputError | None = None  # the first
        # Other users of this host must not reach the server under its key.
        self.prefix = f"/{secrets.token_hex(16)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.prefix}"
        self._client = client
        self._timeout = timeout

    def forward(self, route: str, body: dict[str, Any]) -> bytes | None:
        """The server's answer; None once any request has failed."""
        try:
            return None if self.fault else self._ask(route, body)
        except (RequestError, InputError) as error:
            self.fault = self.fault or error
            return None

    def handle_error(self, *_: Any) -> None:
        """lm-eval hangs up on its other requests when one fails."""

    def _ask(self, route: str, body: dict[str, Any]) -> bytes:
        if body.get("echo"):
            return ask_logprobs(self._client, body, self._timeout)[0]
        content = self._client.request("POST", route, body, self._timeout)
        answer = decode(route, content, _Answer)
        for choice in answer.choices:
            require_finished(choice.finish_reason)
            is_chat = route != "/v1/completions"
            if ((choice.message or _Reply()).content if is_chat else choice.text) is None:
                ran_out = choice.finish_reason == "length"
                hint = "it ran out of tokens; raise max_gen_toks in gen_kwargs" if ran_out else ""
                raise RequestError("the server gave a null completion", hint)
        # lm-eval files each choice under its index, and scores one that has none as empty.
        numbered = json.loads(content)
        for index, each in enumerate(numbered["choices"]):
            each["index"] = index
        return json.dumps(numbered).encode()


class _Handler(BaseHTTPRequestHandler):
    server: LmEvalRelay

    def do_POST(self) -> None:
        if self.path not in (self.server.prefix + route for route in _ROUTES):
            self.send_error(404)
            return
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content = self.server.forward(self.path.removeprefix(self.server.prefix), body)
        if content is None:
            self.send_error(502)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def relaying(client: Client, timeout: float) -> Iterator[LmEvalRelay]:
    with LmEvalRelay(client, timeout) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
