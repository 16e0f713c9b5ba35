"""Start a command whose whole tree ends when it is stopped, or when Nightowl dies."""

import atexit
import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.process import guardian
from harness.process.log_capture import LogCapture
from harness.process.signals import uninterrupted
from nightowl_base.errors import InfraError
from nightowl_base.secrets import Masker

# Past this, a process is stuck in a driver. Its guardian stays, and keeps the device leased.
_STOP_SECONDS = guardian.GRACE_SECONDS + 30


class CannotStartError(InfraError):
    """The program is absent, or may not be run."""


class GuardianLink:
    """Nightowl's end of one guardian."""

    def __init__(self, channel: socket.socket, pid: int) -> None:
        self.channel = channel
        self.pid = pid

    def hand_back(self) -> None:
        """Give the guardian up, now that its tree is gone."""
        self.dismiss(patience=0)

    def dismiss(self, patience: float) -> None:
        self.channel.close()


class _Guardian(GuardianLink):
    """A guardian that Nightowl started. Idle ones are reused, since Python takes 20 ms to start."""

    def __init__(self) -> None:
        channel, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
        super().__init__(channel, self.process.pid)

    def hand_back(self) -> None:
        _idle.append(self)

    def dismiss(self, patience: float) -> None:
        self.channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)


_idle: list[_Guardian] = []


@atexit.register
def _dismiss_idle() -> None:
    while _idle:
        _idle.pop().dismiss(patience=1)


def _take_guardian() -> _Guardian:
    with contextlib.suppress(IndexError):
        while (candidate := _idle.pop()).process.poll() is not None:
            candidate.dismiss(patience=0)
        return candidate
    return _Guardian()


class GuardedProcess:
    """Both output streams go to `log_path`. The `locks` stay held until the tree is gone."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        environment: Mapping[str, str],
        cwd: Path,
        log_path: Path,
        locks: Sequence[int] = (),
        stdin: int | None = None,
        link: GuardianLink | None = None,  # a guardian to use in place of a plain one
    ) -> None:
        self.log = LogCapture(log_path, Masker(environment, command).secrets)
        self._answers: dict[str, str] = {}
        self._received = b""
        self._stopped = False
        request = {"command": command, "environment": dict(environment), "cwd": str(cwd.absolute())}
        content = json.dumps({**request, "has_input": stdin is not None}).encode()
        descriptors = [self.log.sink, *locks, *([] if stdin is None else [stdin])]
        try:
            self._guardian = link or _take_guardian()
            header = len(content).to_bytes(guardian.HEADER_BYTES)
            socket.send_fds(self._guardian.channel, [header], descriptors)
            self._guardian.channel.sendall(content)
        finally:
            os.close(self.log.sink)
        if not self._await(("pid", "error"), _STOP_SECONDS) or "pid" not in self._answers:
            self.stop()
            cause = self._answers.get("error", "its guardian did not answer")
            raise CannotStartError(f'cannot start "{command[0]}" in {cwd}: {cause}')
        self.pid = int(self._answers["pid"])

    def __enter__(self) -> "GuardedProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def guardian_pid(self) -> int:
        """Every process of the tree descends from it, orphans included."""
        return self._guardian.pid

    @property
    def exit_status(self) -> int | None:
        """The root's, if a wait or the stop has seen it end."""
        return int(self._answers["exit"]) if "exit" in self._answers else None

    def wait(self, seconds: float) -> int | None:
        """The root's exit status, negative for a signal; None while it still runs."""
        if self._await(("exit",), seconds):
            return int(self._answers["exit"])
        if "lost" in self._answers:
            raise InfraError(f"the process that guarded pid {self.pid} was killed")
        return None

    @uninterrupted()
    def stop(self) -> None:
        """End the whole tree, and return once it is gone and the log is complete."""
        if self._stopped:
            return
        self._stopped = True
        with contextlib.suppress(OSError):
            self._guardian.channel.sendall(b".")
        if self._await(("gone",), _STOP_SECONDS):
            self._guardian.hand_back()
        else:
            self._guardian.dismiss(patience=0.1)
            if "pid" in self._answers:
                with contextlib.suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
        self.log.finish()

    def _await(self, words: tuple[str, ...], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not any(word in self._answers for word in words):
            if "lost" in self._answers or "gone" in self._answers:
                return False
            poller = select.poll()
            poller.register(self._guardian.channel, select.POLLIN)
            if not poller.poll(max(0, deadline - time.monotonic()) * 1000):
                return False
            try:
                piece = self._guardian.channel.recv(4096)
            except ConnectionError:
                piece = b""
            *lines, self._received = (self._received + (piece or b"lost 0\n")).split(b"\n")
            self._answers.update(line.decode().partition(" ")[::2] for line in lines)
        return True


def describe_exit(status: int) -> str:
    """`exited with status 1`, or `was killed by SIGSEGV`."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"
