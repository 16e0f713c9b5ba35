"""What the stored hunts have found out about each fault: its commit, and a script that shows it."""

import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt
from nightowl_base.errors import InputError
from nightowl_base.intervals import how_sure
from nightowl_base.textfile import MIB, read_text
from nightowl_base.wording import counted, short

_SERVED_AT = "http://127.0.0.1:8000"  # by `vllm serve`, unless it is told otherwise


class Culprit(msgspec.Struct, frozen=True, kw_only=True):
    """A fault of one check on one lane. It has commits, a script, or both."""

    check: str
    lane: str
    signature: str | None
    title: str
    found_at: datetime
    hunt: str  # the id of the bisection, else of the shrinking
    commits: list[str] = []  # the culprit, or a range that holds it, oldest first
    subject: str = ""  # of a lone culprit
    confidence: float | None = None
    crosscheck: str | None = None  # what the original workload said of the culprit
    script: str | None = None  # within the home
    serve: str | None = None  # the server that the script needs
    requests: int | None = None

    @property
    def blamed(self) -> str:
        """Name the commit or the range, in short; empty if there is only a script."""
        return commit_span(self.commits)

    @property
    def sentence(self) -> str:
        fault = f'"{self.title}" in {self.check} on {self.lane}'
        sure = f", {how_sure(self.confidence)}" if self.confidence else ""
        if len(self.commits) == 1:
            return f'Culprit: {self.blamed}, "{self.subject}"{sure}. It brought {fault}.'
        if self.commits:
            among = f"one of {counted(len(self.commits), 'commit')}, {self.blamed}"
            return f"Culprit: {among}{sure}. It brought {fault}."
        return f"No commit is blamed for {fault}."

    @property
    def script_sentence(self) -> str:
        return f"A script of {counted(self.requests or 0, 'request')} shows it."

    def commands(self, script_path: str) -> list[str]:
        """List the shell lines that start the server and run the script."""
        return script_commands(self.serve, script_path)


def script_commands(serve: str | None, script_path: str) -> list[str]:
    return [*filter(None, [serve]), f"python3 {shlex.quote(script_path)} {_SERVED_AT}"]


def commit_span(commits: list[str]) -> str:
    return " to ".join(map(short, dict.fromkeys([*commits[:1], *commits[-1:]])))


def culprits_among(hunts: Iterable[Hunt]) -> list[Culprit]:
    """List the latest finding for each fault, newest first."""
    by_fault: dict[tuple[str, str, str | None], list[Hunt]] = {}
    for hunt in sorted(hunts, key=lambda hunt: hunt.started_at.timestamp(), reverse=True):
        has_answer = hunt.status == "finished" and hunt.verdict != "inconclusive"
        if has_answer or hunt.kind == "crosscheck":
            by_fault.setdefault((hunt.check, hunt.lane, hunt.signature), []).append(hunt)
    found = filter(None, map(_culprit_from, by_fault.values()))
    return sorted(found, key=lambda culprit: culprit.found_at.timestamp(), reverse=True)


def script_text(home: Home, culprit: Culprit) -> str | None:
    return stored_text(home, culprit.script)


def stored_text(home: Home, within_home: str | None) -> str | None:
    """Read a hunt's file. It may have been imported, so the path must not lead out of the home."""
    if within_home is None:
        return None
    path = (home.folder / within_home).resolve()
    kept = (folder.resolve() for folder in (home.bundles_folder, home.hunts_folder))
    try:
        return read_text(path, MIB) if any(map(path.is_relative_to, kept)) else None
    except InputError:
        return None


def _culprit_from(hunts: list[Hunt]) -> Culprit | None:
    """Combine the hunts for one fault, which are given newest first."""
    shrunk = next((hunt for hunt in hunts if hunt.script), None)
    bisection, check = next(_standing_bisections(hunts), (None, None))
    blamed = bisection.blamed if bisection else []
    if (chief := bisection if blamed else shrunk) is None:
        return None
    subjects = {commit.commit: commit.subject for commit in chief.commits}
    return Culprit(
        check=chief.check,
        lane=chief.lane,
        signature=chief.signature,
        title=chief.title or "a failure",
        found_at=chief.started_at,
        hunt=chief.id,
        commits=blamed,
        subject=subjects.get(blamed[0], "") if len(blamed) == 1 else "",
        confidence=chief.confidence if blamed else None,
        crosscheck=check.sentence if check and blamed else None,
        script=shrunk.script if shrunk else None,
        serve=shrunk.serve if shrunk else None,
        requests=shrunk.requests if shrunk else None,
    )


def _standing_bisections(hunts: list[Hunt]) -> Iterator[tuple[Hunt, Hunt | None]]:
    """Give each bisection for a rise with its crosscheck, but none that one has refuted."""
    checks = [hunt for hunt in hunts if hunt.kind == "crosscheck"]
    for hunt in hunts:
        if hunt.kind == "bisect" and not hunt.seeks_fix and not hunt.metric:
            check = next((c for c in checks if c.blamed and c.blamed == hunt.blamed), None)
            if check is None or check.verdict != "refuted":
                yield hunt, check
