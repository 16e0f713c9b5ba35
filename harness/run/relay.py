"""Carry progress from worker processes to the display. Only progress: results are in the bundle."""

import contextlib
import socket
import threading
from collections.abc import Callable

import msgspec

from harness.engine.launch import LOOPBACK
from harness.process.progress import Event

_DATAGRAM_BYTES = 65_507


class Relay:
    def __init__(self, show: Callable[[Event], None]) -> None:
        self._show = show
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        self.port: int = self._socket.getsockname()[1]
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Show what has arrived, then stop."""
        self._socket.sendto(b"", (LOOPBACK, self.port))
        self._thread.join(timeout=2)
        self._socket.close()

    def _listen(self) -> None:
        while datagram := self._socket.recv(_DATAGRAM_BYTES):
            with contextlib.suppress(msgspec.DecodeError):
                self._show(msgspec.json.decode(datagram, type=Event))


def sender(port: int) -> Callable[[Event], None]:
    def send(event: Event) -> None:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as outgoing:
            outgoing.sendto(msgspec.json.encode(event), (LOOPBACK, port))

    return send
