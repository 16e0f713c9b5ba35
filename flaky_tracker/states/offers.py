"""Decide which commands to offer for a check. One that could not run is not offered."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.hunts import hunt_path, read_hunt
from flaky_tracker.records import Attempt
from flaky_tracker.states.results import MetricShift, Offer, Row
from flaky_tracker.states.sentences import commit_range, repro_attempts
from flaky_tracker.store import Store
from nightowl_base.advice import command_line, home_option, repro_check_command
from nightowl_base.errors import InputError
from nightowl_base.git import is_ancestor, known_repository
from nightowl_base.secrets import MASK
from nightowl_base.wording import short, short_path

_RELEASE = re.compile(r"v(\d+)\.(\d+)\.(\d+)")


@dataclass(frozen=True)
class Workplace:
    """The folder in which the user stands: what its matrix runs, and the options that find it."""

    # The checks that run on each lane. None: no matrix was read, and any plain name is trusted.
    checks: Mapping[str, Collection[str]] | None = None
    options: Sequence[str] = ()  # --matrix and --home, where they are not the default
    repo: Path | None = None  # the matrix's own, which a hunt finds without being told
    lanes_to_name: Collection[str] = ()  # those that a host's hardware does not select

    def runs(self, check: str, lane: str) -> bool:
        return "::" not in check if self.checks is None else check in self.checks.get(lane, ())

    def options_on(self, lane: str) -> list[str]:
        return [*self.options, *(["--lane", lane] if lane in self.lanes_to_name else [])]


class Offers:
    def __init__(self, store: Store, workplace: Workplace, repo: Path | None) -> None:
        """`repo` is the one that the user named."""
        self._store, self._workplace, self._repo = store, workplace, known_repository(repo)
        self._spans: dict[tuple[Path, str, str], bool] = {}
        self._records: dict[int, Attempt] = {}

    def with_commands(self, rows: list[Row]) -> list[Row]:
        """Give each row that has failed its commands."""
        failed = [row for row in rows if row.failures]
        keys = [_telling(row) for row in failed if not self._workplace.runs(row.check, row.lane)]
        # In one query, since a large imported suite has thousands.
        keys = [key for key in keys if key not in self._records]
        self._records |= zip(keys, self._store.records(keys), strict=False)
        return [replace(row, offers=self._of_row(row)) if row.failures else row for row in rows]

    def with_bisections(self, shifts: list[MetricShift], rows: list[Row]) -> list[MetricShift]:
        """Give each step that is not for the better the command that finds its commit."""
        by_slot = {(row.check, row.lane): row for row in rows}
        return [
            replace(
                shift, command=self.command(by_slot[shift.check, shift.lane], ends, shift.metric)
            )
            if (ends := shift.step_range) and shift.is_worse is not False
            else shift
            for shift in shifts
        ]

    def command(
        self, row: Row, ends: tuple[str, str] | None = None, metric: str | None = None
    ) -> str | None:
        """Give the command that repeats a check, or with `ends` the one that bisects it.

        The matrix runs a check by its name. Any other needs the configuration that an attempt
        recorded, which an imported one lacks.
        """
        place, count = self._workplace, repro_attempts(row)
        is_named = place.runs(row.check, row.lane)
        options = place.options_on(row.lane)
        if is_named and ends is None:
            return repro_check_command(row.check, count, options)
        key = _telling(row)
        attempt = self._records.get(key) or next(self._store.records([key]), None)
        if attempt is None or not (is_named or _can_be_replayed(attempt)):
            return None
        if ends is None:
            home = [] if "--home" in options else home_option(self._store.home.folder)
            return command_line(
                ["repro", "-n", str(count), "--attempt", attempt.id, *options, *home]
            )
        asked = ["--metric", metric] if metric else []
        asked += ["--good", short(ends[0]), "--bad", short(ends[1])]
        if is_named:
            source = self._source(ends, attempt)
            words = ["bisect", *(source or ()), *asked, *options, row.check]
            return None if source is None else command_line(words)
        return self._bisect_bare(row, attempt, ends, asked)

    def _of_row(self, row: Row) -> list[Offer]:
        ends = commit_range(row) if row.state == "regressed" else None
        commands = {"Reproduce": self.command(row), "Bisect": ends and self.command(row, ends)}
        return [Offer(label, command) for label, command in commands.items() if command]

    def _source(self, ends: tuple[str, str], attempt: Attempt) -> list[str] | None:
        """Give the options that say where both commits are, or None if nothing has them."""
        repo = self._repo or self._workplace.repo or Path.cwd()
        if self._workplace.checks is None or self._has(repo, ends):
            return ["--repo", short_path(repo.absolute())] if self._repo else []
        versions = [
            tuple(map(int, found.groups())) for found in map(_RELEASE.fullmatch, ends) if found
        ]
        is_vllm = attempt.engine is not None and attempt.engine.kind == "vllm"
        if is_vllm and len(versions) == 2 and versions[0] < versions[1]:
            return ["--build-from", "release"]
        return None

    def _bisect_bare(
        self, row: Row, attempt: Attempt, ends: tuple[str, str], asked: list[str]
    ) -> str | None:
        """Bisect a command that `repro` recorded, in the folder where it ran."""
        home, command = self._store.home, attempt.config.get("command")
        try:
            folder = Path(read_hunt(hunt_path(home, attempt.run_id or "")).folder)
        except InputError:
            return None
        if attempt.config["kind"] != "command" or not command or not self._has(folder, ends):
            return None
        is_here = folder == Path.cwd()
        places = home_option(home.folder) if is_here else ["--home", str(home.folder)]
        places += ["--repo", "."] * bool(known_repository())
        places += ["--name", row.check] * (row.check != shlex.join(command))
        lanes = self._workplace.checks or {row.lane: ()}  # without a matrix, any label will do
        places += ["--lane", row.lane] * (row.lane != "cpu" and row.lane in lanes)
        return command_line(["bisect", *asked, *places, "--", *command], folder)

    def _has(self, repo: Path, ends: tuple[str, str]) -> bool:
        key = (repo, *ends)
        if key not in self._spans:
            self._spans[key] = bool(is_ancestor(*key))
        return self._spans[key]


def _telling(row: Row) -> int:
    """Give the key of the attempt whose configuration stands for the row."""
    return (row.last_failure or row.latest).key


def _can_be_replayed(attempt: Attempt) -> bool:
    """A masked variable is inherited from the host. Any other secret is lost."""
    rest = {key: value for key, value in attempt.config.items() if key not in ("env", "engine")}
    return "kind" in rest and MASK not in repr(rest)
