"""The process between Nightowl and whatever it starts, so that nothing outlives Nightowl.

It runs one command at a time, in a session of its own. As a subreaper it inherits every orphan
of that command, even one that changed its session or its title. When its socket closes, which
the kernel sees to even after SIGKILL, it ends them all. It runs under `python -I -S`.

Nightowl sends a length with descriptors (the output, locks to hold, any input), a JSON request, and
later one byte to stop. The answers are lines: `pid N` or `error TEXT`; `exit N`; `gone 0`.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HEADER_BYTES = 8
GRACE_SECONDS = 5  # vLLM needs about 3 to release its shared memory
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def send_signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class Guardian:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.root: subprocess.Popen[bytes] | None = None
        self.dismissed = False
        self.prctl = ctypes.CDLL(None).prctl
        self.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "dismissed", True))

    def serve(self) -> None:
        while self.await_message():
            header, descriptors, _, _ = socket.recv_fds(self.channel, HEADER_BYTES, 253)
            if not header:
                return
            request = json.loads(self.channel.recv(int.from_bytes(header), socket.MSG_WAITALL))
            request["input"] = descriptors[-1] if request["has_input"] else subprocess.DEVNULL
            try:
                self.start(request, descriptors.pop(0))
                if self.await_message():
                    self.channel.recv(1)
            finally:
                self.end_tree()
            for lock in descriptors:
                os.close(lock)
            self.answer("gone", 0)

    def start(self, request: dict[str, Any], output: int) -> None:
        try:
            self.root = subprocess.Popen(
                request["command"],
                env=request["environment"],
                cwd=request["cwd"],
                stdin=request["input"],
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: self.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0),
            )
            self.answer("pid", self.root.pid)
        except (OSError, ValueError) as error:
            self.answer("error", getattr(error, "strerror", error))
        finally:
            os.close(output)

    def await_message(self) -> bool:
        while not self.dismissed:
            self.reap()
            if self.wait([self.channel.fileno()], None):
                return True
        return False

    def wait(self, channels: list[int], seconds: float | None) -> bool:
        """Sleep until a signal comes or a channel can be read, which gives True."""
        ready = select.select([self.signalled, *channels], [], [], seconds)[0]
        with contextlib.suppress(BlockingIOError):
            os.read(self.signalled, 4096)
        return self.channel.fileno() in ready

    def reap(self) -> bool:
        """Collect the children that ended; True while any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if self.root and pid == self.root.pid:
                self.root.returncode = os.waitstatus_to_exitcode(status)
                self.answer("exit", self.root.returncode)
                self.root = None

    def end_tree(self) -> None:
        """Ask the root to shut its tree down, then ask whatever it left, then insist."""
        deadline = time.monotonic() + GRACE_SECONDS
        asked: set[int] = set()
        while self.reap():
            if time.monotonic() > deadline:
                send_signal(descendants(), signal.SIGKILL)
            else:
                targets = {self.root.pid} if self.root else set(descendants())
                send_signal(list(targets - asked), signal.SIGTERM)
                asked |= targets
            self.wait([], 0.1)

    def answer(self, word: str, value: object) -> None:
        with contextlib.suppress(OSError):
            self.channel.sendall(f"{word} {value}\n".encode())


if __name__ == "__main__":
    # Either error means that Nightowl died in the middle of a message.
    with contextlib.suppress(ConnectionError, json.JSONDecodeError):
        Guardian(socket.socket(fileno=int(sys.argv[1]))).serve()
