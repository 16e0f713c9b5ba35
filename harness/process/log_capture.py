"""Copy a process's output into a log file, with secrets masked and the size bounded."""

import os
import threading
from pathlib import Path

from nightowl_base.secrets import MASK
from nightowl_base.textfile import MIB

MAX_LOG_BYTES = 256 * MIB
KEPT_TAIL_BYTES = 4 * MIB  # past the limit the end is kept too, since that is where faults are
_PIECE_BYTES = 64 * 1024


class LogCapture:
    def __init__(self, path: Path, secrets: list[str], limit: int = MAX_LOG_BYTES) -> None:
        self.path = path
        self.error: OSError | None = None  # why the log could not be written
        self._secrets = [os.fsencode(secret) for secret in secrets]
        self._limit = limit
        self._lock = threading.Lock()
        self._open(path)
        self._source, self.sink = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    @property
    def overflowed(self) -> bool:
        return self._size > self._limit

    def continue_in(self, path: Path) -> None:
        """Write what follows to another file: the next attempt's, on a shared engine."""
        with self._lock:
            self._close()
            self._open(path)

    def finish(self) -> None:
        """Wait for the last output. Only a process that escaped the tree could hold it up."""
        self._thread.join(timeout=10)

    def _copy(self) -> None:
        held = b""
        while piece := os.read(self._source, _PIECE_BYTES):
            held += piece
            for secret in self._secrets:
                held = held.replace(secret, MASK.encode())
            end = len(held) - self._unfinished_secret(held)
            with self._lock:
                self._keep(held[:end])
            held = held[end:]
        with self._lock:
            self._keep(held)
            self._close()
        os.close(self._source)

    def _unfinished_secret(self, text: bytes) -> int:
        """How many of the last bytes could be the beginning of a secret."""
        longest = 0
        for secret in self._secrets:
            start = max(0, len(text) - len(secret) + 1)
            while (start := text.find(secret[:1], start)) >= 0:
                if secret.startswith(text[start:]):
                    longest = max(longest, len(text) - start)
                    break
                start += 1
        return longest

    def _open(self, path: Path) -> None:
        self.path = path
        self._file = path.open("ab", buffering=0)
        self._size = 0
        self._tail = bytearray()

    def _keep(self, text: bytes) -> None:
        room = max(0, self._limit - self._size)
        self._size += len(text)
        self._write(text[:room])
        self._tail += text[room:]
        del self._tail[:-KEPT_TAIL_BYTES]

    def _close(self) -> None:
        left_out = self._size - self._limit - len(self._tail)
        if left_out > 0:
            self._write(f"\n[nightowl: {left_out:,} bytes of output left out here]\n".encode())
        self._write(bytes(self._tail))
        self._file.close()

    def _write(self, text: bytes) -> None:
        try:
            while text and self.error is None:
                text = text[self._file.write(text) :]
        except OSError as error:
            self.error = OSError(error.errno, error.strerror, str(self.path))
