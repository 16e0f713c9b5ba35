"""How far a shrink has come, and what it has left. Its bundle tells, also while it runs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode

import msgspec

from flaky_tracker.culprits import script_commands, stored_text
from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from flaky_tracker.report.exchanges import StoredRequest
from nightowl_base.errors import InputError
from nightowl_base.wording import counted


@dataclass(frozen=True)
class ShrinkLevel:
    """The first run that showed the fault with fewer requests than any before it."""

    requests: int
    run: int  # from 1
    seconds: float  # of all runs up to it
    attempt: Attempt


@dataclass(frozen=True)
class ShrinkProgress:
    runs: int
    levels: list[ShrinkLevel]

    @property
    def sentence(self) -> str:
        runs = counted(self.runs, "run")
        if not self.levels:
            return f"After {runs}, no trace of a known size has shown the fault."
        most, fewest = self.levels[0].requests, self.levels[-1].requests
        start = f", down from {most:,}" if most > fewest else ""
        return f"After {runs}, the fault has shown with {counted(fewest, 'request')}{start}."


class _StoredTrace(msgspec.Struct):
    requests: list[StoredRequest]


@dataclass(frozen=True)
class ShrinkResult:
    requests: list[StoredRequest] | None  # None if the trace cannot be read, as for the script
    script: str | None
    path: str  # of the script, within the site
    commands: list[str]  # to start the server, if that is known, and to run the script


class Shrinks:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._progress: dict[str, ShrinkProgress | None] = {}

    def progress(self, hunt: Hunt) -> ShrinkProgress | None:
        """Give None for another kind of hunt, and for one whose runs are not on this host."""
        if hunt.kind == "shrink" and hunt.id not in self._progress:
            try:
                attempts = self._home.bundle(hunt.id).attempts()
            except (OSError, InputError):
                attempts = []
            self._progress[hunt.id] = progress_of(attempts, hunt.signature) if attempts else None
        return self._progress.get(hunt.id)

    def result(self, hunt: Hunt) -> ShrinkResult | None:
        if hunt.script is None:
            return None
        try:
            trace = stored_text(self._home, hunt.trace) or ""
            requests = msgspec.json.decode(trace, type=_StoredTrace).requests
        except (msgspec.DecodeError, RecursionError):
            requests = None
        name = f"shrunk-{hashlib.sha256(hunt.id.encode()).hexdigest()[:10]}.py"
        script, commands = stored_text(self._home, hunt.script), script_commands(hunt.serve, name)
        return ShrinkResult(requests, script, f"scripts/{name}", commands)

    def scripts(self, hunts: Sequence[Hunt]) -> Iterator[tuple[str, str]]:
        results = filter(None, map(self.result, hunts))
        return ((result.path, result.script) for result in results if result.script)


def progress_of(attempts: Sequence[Attempt], signature: str | None) -> ShrinkProgress:
    """Until it concludes a shrink stores no signature, and the commonest one stands for it."""
    failed = {
        a.id: a.diagnosis.signature for a in attempts if a.diagnosis and a.outcome == "failed"
    }
    signature = signature or mode([*failed.values()] or [""])
    levels: list[ShrinkLevel] = []
    seconds = 0.0
    for run, attempt in enumerate(sorted(attempts, key=lambda each: each.started_at), 1):
        seconds += attempt.duration_seconds or 0
        requests = attempt.metrics.get("requests")
        if failed.get(attempt.id) != signature or not isinstance(requests, int):
            continue
        if not levels or requests < levels[-1].requests:
            levels.append(ShrinkLevel(requests, run, seconds, attempt))
    return ShrinkProgress(len(attempts), levels)
