"""Keep imported copies of vLLM, from which a hunt's servers are forked in a few seconds."""

import select
import socket
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from harness import in_engine
from harness.engine.build import Build
from harness.process import guardian
from harness.process.guarded import GuardedProcess, GuardianLink, describe_exit

# Each holds about 0.7 GiB. A bisection ends by going to and fro between two or three commits.
_MOST_KEPT = 3
_TICK_SECONDS = 0.1
_LOG_NAME = "fork-server.txt"
# Hunts tell their runs apart by these, which no import reads. A fork is given its own.
_LABELS = ("NIGHTOWL_ROUND", "NIGHTOWL_SWITCH")
# With these vLLM must spawn its workers, or hands them to another program.
_SPAWNING_WORDS = ("--numa-bind", "ray", "--distributed-executor-backend=ray", "--omni")


class NotForkedError(Exception):
    """Says why this server must start cold."""


def obstacle_to_forking(build: Build | None, vendor: str, arguments: tuple[str, ...]) -> str | None:
    """Say why such a server cannot be forked, as far as that is known before any import."""
    if build is None or build.python is None:
        return "the engine's Python is not known"
    if Path(build.launcher[0]).parent != build.python.parent:
        return "the engine is started by a wrapper"
    if vendor != "cpu":
        return "a GPU's runtime does not survive a fork"
    words = (word for word in arguments if word.replace("_", "-") in _SPAWNING_WORDS)
    return next((f"with {word}, vLLM must spawn its workers" for word in words), None)


class ForkServer:
    """One import of one build in one environment, under a guardian of its own."""

    def __init__(self, python: Path, environment: Mapping[str, str], cwd: Path, log: Path) -> None:
        self.refusal: str | None = None
        self._is_ready = False
        self._links: list[GuardianLink] = []
        self._lock = threading.Lock()
        self._control, theirs = socket.socketpair()
        command = [str(python), str(in_engine.FOLDER / "fork_server.py"), guardian.__file__]
        with theirs:
            self._process = GuardedProcess(
                command, environment=environment, cwd=cwd, log_path=log, stdin=theirs.fileno()
            )

    @property
    def is_idle(self) -> bool:
        is_serving = any(link.channel.fileno() >= 0 for link in self._links)
        return not is_serving and not self._lock.locked()

    def new_guardian(self, while_waiting: Callable[[], None]) -> GuardianLink:
        """Get a guardian that forks the server which it is asked to start. Waits for the import."""
        with self._lock:
            if not self._is_ready and not self.refusal:
                self._is_ready = self._answer(while_waiting) == "ready"
            if self.refusal:
                raise NotForkedError(self.refusal)
            channel, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            if (pid := self._answer(lambda: None)) is None:
                channel.close()
                raise NotForkedError(self.refusal)
            self._links = [link for link in self._links if link.channel.fileno() >= 0]
            self._links.append(GuardianLink(channel, int(pid)))
            return self._links[-1]

    def stop(self) -> None:
        self._control.close()
        self._process.stop()

    def _answer(self, while_waiting: Callable[[], None]) -> str | None:
        """Wait for its next line. With None, `refusal` says why there will be no more forks."""
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        while not poller.poll(_TICK_SECONDS * 1000):
            if (status := self._process.wait(0)) is not None and not poller.poll(0):
                self.refusal = f"the fork server {describe_exit(status)}"
                return None
            while_waiting()
        line = self._control.recv(4096).decode(errors="replace").strip()
        if not line or line.startswith("refused "):
            self.refusal = line.removeprefix("refused ") or "the fork server ended"
            return None
        return line


class ForkServers:
    """The fork servers of one hunt, shared by its workers. Close it after them."""

    def __init__(self) -> None:
        self._servers: dict[object, ForkServer] = {}  # the latest used is last
        self._lock = threading.Lock()

    def serving(
        self, python: Path, environment: Mapping[str, str], cwd: Path, log_folder: Path
    ) -> ForkServer:
        """Find the fork server for these surroundings, or start one that logs in that folder."""
        environment = {name: value for name, value in environment.items() if name not in _LABELS}
        key = (python, cwd, frozenset(environment.items()))
        with self._lock:
            server = self._servers.pop(key, None)
            server = server or ForkServer(python, environment, cwd, log_folder / _LOG_NAME)
            for old in list(self._servers)[: 1 - _MOST_KEPT]:
                if self._servers[old].is_idle:
                    self._servers.pop(old).stop()
            self._servers[key] = server
        return server

    def close(self) -> None:
        with self._lock:
            while self._servers:
                self._servers.popitem()[1].stop()
