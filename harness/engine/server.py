"""A running server: ready or not, alive or not, and how to stop it.

It is dead when any of these holds:

- it has exited, with any status, or /health answers anything but 200;
- a process titled `VLLM::…` has ended, or any process of its tree has crashed; a fork that has only
  inherited such a title may end;
- in a server without such titles, one of its first processes has ended, and it then answers nothing
  for 15 s.
"""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from evals.client import Client, RequestError
from evals.completions import complete
from evals.counters import counter_total
from harness.engine.dialects import Dialect
from harness.engine.launch import LOOPBACK, option_value
from harness.engine.log_facts import LogFacts
from harness.engine.vllm_dialect import KEY_VARIABLE, VLLM
from harness.process.guarded import GuardedProcess, GuardianLink, describe_exit
from harness.process.tree_watch import Departure, TreeWatch

_HEALTH_SECONDS = 2.0
_LOOK_SECONDS = 0.5  # between two looks at the tree and at /health
# An untitled process has ended. If the server cannot give one token in this time, it was needed.
_PROOF_OF_LIFE_SECONDS = 15.0


class EngineDiedError(Exception):
    """`title` names the death without its pid; `status` is the exit status, where known."""

    def __init__(self, title: str, status: int | None = None, pid: int | None = None) -> None:
        super().__init__(f"{title} (pid {pid})" if pid else title)
        self.title = title
        self.status = status


class _Version(msgspec.Struct):
    version: str


class Server:
    def __init__(
        self,
        command: Sequence[str],
        *,
        model: str,
        port: int,
        environment: Mapping[str, str],
        cwd: Path,
        log_path: Path,
        locks: Sequence[int],
        dialect: Dialect = VLLM,
        link: GuardianLink | None = None,  # a fork server's guardian, which forks the command
    ) -> None:
        self.start = "forked" if link else "cold"
        self.dialect = dialect
        self.command = list(command)
        self.environment = dict(environment)
        self.first_log = log_path
        self._url = f"http://{LOOPBACK}:{port}"
        self._model = option_value(self.command, "--served-model-name") or model
        self._key = option_value(self.command, "--api-key") or environment.get(KEY_VARIABLE)
        self.process = GuardedProcess(
            command,
            environment=dialect.instrumented(environment),
            cwd=cwd,
            log_path=log_path,
            locks=locks,
            link=link,
        )
        self._tree = TreeWatch(self.process.guardian_pid, dialect.process_title)
        self._next_look = 0.0
        self._is_ready = False
        self._founders: set[int] = set()  # the processes that it had when it became ready
        self._check_client = self._new_client()

    @cached_property
    def log_facts(self) -> LogFacts:
        """Ask once the server is ready."""
        return self.dialect.read_log(self.first_log)

    def client(self) -> Client:
        """A new one for each check."""
        self._check_client = self._new_client()
        return self._check_client

    def becomes_ready(self, seconds: float) -> bool:
        """Wait that long, and say whether `/health` answers 200. Raises if the server dies."""
        self.process.wait(seconds)
        self.check_alive(at_once=False)
        if self._health_error() is None:
            self._tree.departures()  # what ended during start-up was not needed for serving
            self._founders = set(self._tree.living())
            self._is_ready = True
        return self._is_ready

    def check_alive(self, *, at_once: bool = True) -> None:
        """Raise EngineDiedError unless the root, its tree and `/health` are all well."""
        if not at_once and time.monotonic() < self._next_look:
            return
        departures = [gone for gone in self._tree.departures() if gone.pid != self.process.pid]
        status = self.process.wait(0)
        # A worker's death comes first: the root then shuts down, and exits with status 0.
        for gone in sorted(departures, key=lambda gone: gone.status is None):
            if gone.fatal and not (status and gone.status is None):
                ending = "died" if gone.status is None else describe_exit(gone.status)
                raise EngineDiedError(f"the engine's {gone.name} {ending}", gone.status, gone.pid)
        if status is not None:
            raise EngineDiedError(f"the engine {describe_exit(status)}", status)
        if self._is_ready:
            error = self._health_error()
            # A busy server can be slow to answer; a hung one runs into the attempt's time-out.
            if error is not None and not error.timed_out:
                status = self.process.wait(_LOOK_SECONDS)
                ending = f"is unhealthy: {error.title}" if status is None else describe_exit(status)
                raise EngineDiedError(f"the engine {ending}", status)
            killed = next(filter(self._may_have_been_needed, departures), None)
            if killed and not self._still_serves():
                raise EngineDiedError(
                    f"the engine stopped answering after its {killed.name} ended",
                    killed.status,
                    killed.pid,
                )
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def processes(self) -> dict[int, str]:
        """The name of each of its pids, as of the last look."""
        return self._tree.living()

    def tokens_processed(self) -> float | None:
        """A count that rises for as long as it works; None if it gives none just now."""
        if not self.dialect.token_counters:
            return None
        try:
            page = self._new_client().request("GET", "/metrics", timeout=_HEALTH_SECONDS)
        except RequestError:
            return None
        text = page.decode(errors="replace")
        totals = [counter_total(text, name) for name in self.dialect.token_counters]
        return sum(filter(None, totals)) if any(total is not None for total in totals) else None

    def stop(self) -> None:
        self.process.stop()

    def _health_error(self) -> RequestError | None:
        try:
            self._new_client().request("GET", "/health", timeout=_HEALTH_SECONDS)
        except RequestError as error:
            return error
        return None

    def _may_have_been_needed(self, gone: Departure) -> bool:
        living = self._tree.living()
        was_replaced = any(living[pid] == gone.name for pid in living.keys() - self._founders)
        is_untitled_founder = gone.pid in self._founders and not self._tree.has_titles
        return is_untitled_founder and gone.status != 0 and not was_replaced

    def _still_serves(self) -> bool:
        answers = self._check_client.answers
        try:
            complete(self._new_client(), "1", _PROOF_OF_LIFE_SECONDS, max_tokens=1)
        except RequestError as error:
            was_understood = error.http_status is not None and error.http_status < 500
            return was_understood or self._check_client.answers > answers
        return True

    def _new_client(self) -> Client:
        return Client(self._url, self._model, self._key)


def reported_version(client: Client) -> str | None:
    """What `/version` says. vLLM has that route, and other servers may not."""
    try:
        return client.get("/version", _Version, timeout=5).version[:100]
    except RequestError:
        return None
