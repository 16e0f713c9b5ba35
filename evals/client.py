"""An OpenAI-compatible server, reached without retries: a failed request is a finding."""

import contextlib
import http.client
import json
import re
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from evals.recording import Recorder
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB

MAX_ANSWER_BYTES = 64 * MIB
DEFAULT_TIMEOUT_SECONDS = 600.0
_THIS_HOST = ("127.0.0.1", "localhost", "::1")
_KNOCK_SECONDS = 0.02  # the kernel itself would wait a second before it tried again

# How vLLM, SGLang and llama.cpp refuse a request that does not fit.
_TOO_LONG = re.compile(r"(?:maximum|model's|available) (?:context|model) (?:length|size)")

Shape = TypeVar("Shape")


class RequestError(Exception):
    """`title` names the fault without what varies from one request to the next."""

    def __init__(
        self, title: str, detail: str = "", *, timed_out: bool = False, status: int | None = None
    ) -> None:
        super().__init__(f"{title}: {detail}" if detail else title)
        self.title = title
        self.timed_out = timed_out
        self.http_status = status


class Client:
    """Each request has a connection of its own, since a kept one can be closed under it."""

    def __init__(self, url: str, model: str, api_key: str | None = None) -> None:
        self.url = server_root(url)
        self.model = model
        self.api_key = api_key and _header_safe(api_key)
        self._address = urlsplit(self.url)
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._connecting = threading.Lock()
        self._closed = False
        self.answers = 0  # it rises for as long as the server works
        self.recorder = Recorder()

    def get(self, route: str, shape: type[Shape], timeout: float = 30) -> Shape:
        return decode(route, self.request("GET", route, timeout=timeout), shape)

    def post(
        self,
        route: str,
        body: dict[str, Any],
        shape: type[Shape],
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Shape:
        return decode(route, self.request("POST", route, body, timeout), shape)

    def request(
        self,
        method: str,
        route: str,
        body: dict[str, Any] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bytes:
        with self.open(method, route, body, timeout) as response:
            content = response.read(MAX_ANSWER_BYTES + 1)
            if len(content) > MAX_ANSWER_BYTES:
                raise RequestError(f"{route} answered more than {MAX_ANSWER_BYTES // MIB} MiB")
            if response.length:
                raise http.client.IncompleteRead(content, response.length)
            return content

    @contextlib.contextmanager
    def open(
        self, method: str, route: str, body: dict[str, Any] | None, timeout: float
    ) -> Iterator[http.client.HTTPResponse]:
        """A response with status 200, to be read within the block."""
        secure = self._address.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = connect(self._address.netloc, timeout=timeout)
        headers = {"Content-Type": "application/json", "Connection": "close"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        content = None if body is None else json.dumps(body).encode()
        try:
            self._connect(connection, timeout)
            recording = self.recorder.sending(method, route, content)
            with self._in_flight(connection.sock), recording as sent:
                connection.request(method, self._address.path + route, content, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        sent.is_settled = response.status < 500
                        raise _refusal(route, response.status, _complaint(response.read(4096)))
                    yield response
                    self.answers += 1
        except TimeoutError:
            raise RequestError(
                f"{route} timed out", f"no answer within {timeout:g} s", timed_out=True
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise RequestError(f"{route} gave no answer", str(error) or repr(error)) from None
        finally:
            connection.close()

    def abort(self) -> None:
        """Drop the requests in flight, which also makes the server stop working on them."""
        with self._lock:
            for open_socket in self._sockets:
                with contextlib.suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Abort, and refuse every later request."""
        self._closed = True
        self.abort()

    def _connect(self, connection: http.client.HTTPConnection, timeout: float) -> None:
        """On this host, one at a time: a burst that overruns a small backlog is reset."""
        if self._address.scheme != "http" or self._address.hostname not in _THIS_HOST:
            connection.connect()
            return
        with self._connecting:
            deadline, connection.timeout = time.monotonic() + timeout, _KNOCK_SECONDS
            while connection.sock is None:
                try:
                    connection.connect()
                except TimeoutError:  # the backlog is full, and nothing has been sent
                    if self._closed or time.monotonic() > deadline:
                        raise
        connection.sock.settimeout(timeout)

    @contextlib.contextmanager
    def _in_flight(self, open_socket: socket.socket) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise RequestError("the attempt has ended")
            self._sockets.add(open_socket)
        try:
            yield
        finally:
            with self._lock:
                self._sockets.discard(open_socket)


def server_root(url: str) -> str:
    """The server's root, also from `host:port` or from the `/v1` address that clients take."""
    if re.match(r"(?:[^/]*//)?[^/]*@", url):  # first, since the other refusal quotes the URL
        raise InputError("a URL cannot hold a password; put the key in NIGHTOWL_API_KEY")
    try:
        address = urlsplit(url if "://" in url else f"http://{url}")
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isascii() or any(character <= " " for character in url):
        raise InputError(f'"{url}" is not a server\'s URL, such as http://127.0.0.1:8000')
    return f"{address.scheme}://{address.netloc}{address.path.rstrip('/').removesuffix('/v1')}"


def _header_safe(api_key: str) -> str:
    """A key from a file often ends in a line break, and http.client would quote it in an error."""
    key = api_key.strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("the API key holds a line break or a character that is not ASCII")
    return key


def decode(route: str, content: bytes, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        detail = f"{error}, in {content[:200].decode(errors='replace')!r}"
        raise RequestError(f"{route} answered nonsense", detail) from None


def _refusal(route: str, status: int, complaint: str) -> RequestError | InputError:
    """A request that cannot fit is the config's fault, and no finding about the engine."""
    if status == 400 and _TOO_LONG.search(complaint):
        return InputError(
            "a prompt with its answer is longer than the model's context; raise --max-model-len, "
            f"or ask for fewer shots or tokens (the server said: {complaint})"
        )
    return RequestError(f"{route} answered HTTP {status}", complaint, status=status)


def _complaint(content: bytes) -> str:
    """The server's own words, out of the error object that they usually come in."""
    text = content.decode(errors="replace")
    with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError):
        answer = json.loads(text)
        text = str(answer.get("error", answer)["message"])
    return " ".join(text.split())[:500]
