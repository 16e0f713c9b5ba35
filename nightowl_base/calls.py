"""What a user asks for, as plain records that the program and the Python API both fill in.

Each field is named as its option is, so a call can also be written as a shell line.
"""

import math
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import ClassVar

from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker

PathLike = Path | str
Time = float | str  # seconds, or a text such as "10m"

# With four starts a side, the 99% interval of a speed is 2.6 times the spread between starts.
DEFAULT_ROUNDS = 4
_SECONDS_PER = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_LONGEST_SECONDS = 30 * 24 * 3600
_LEAST = {"jobs": 1, "attempts": 1, "max_runs": 1, "rounds": 2}


@dataclass(frozen=True, kw_only=True)
class Call:
    COMMAND: ClassVar[str]

    lane: str | None = None
    engine: str | None = None
    matrix: PathLike | None = None
    home: PathLike | None = None

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if (value := getattr(self, name, None)) is not None and value < least:
                raise InputError(f"{name} is {value}; give {least} or more")
        if (sought := getattr(self, "find", "fix")) not in ("regression", "fix"):
            raise InputError(f'find is "{sought}"; give "regression" or "fix"')
        if getattr(self, "metric", None) and getattr(self, "signature", None):
            raise InputError("--metric follows a number, and --signature a failure; give one")
        if (place := getattr(self, "on", "local")) not in ("local", "slurm"):
            raise InputError(f'on is "{place}"; give "local" or "slurm"')

    def arguments(self) -> list[str]:
        """List the program's arguments that ask the same."""
        words, last = [self.COMMAND], []
        for field in sorted(fields(self), key=lambda field: field.name in _SHARED):
            value, option = getattr(self, field.name), "--" + field.name.replace("_", "-")
            if not field.kw_only:
                is_command = field.name == "target" and value and not isinstance(value, str)
                last = ["--"] * bool(is_command) + several(value)
            elif isinstance(value, bool):
                words += [option if value else f"--no-{option[2:]}"] * (value != field.default)
            elif value != field.default:
                words += [word for each in several(value) for word in (option, each)]
        return words + last

    def line(self) -> str:
        """Write the call as a shell line, with its secrets masked."""
        call = ["nightowl", *self.arguments()]
        return shlex.join(Masker(os.environ, call).command(call)).encode(errors="replace").decode()


_SHARED = {field.name for field in fields(Call)}


@dataclass(frozen=True)
class RunCall(Call):
    """Run this lane's checks, record every attempt, and give the verdict."""

    COMMAND = "run"
    checks: Sequence[str] = ()
    _: KW_ONLY
    tag: Sequence[str] = ()
    jobs: int | None = None
    on: str = "local"
    commit: str | None = None
    verify_commit: bool = False
    branch: str | None = None
    run_id: str | None = None
    nightly: bool = False
    hunt: bool | None = None


@dataclass(frozen=True)
class TrafficCall(Call):
    """Send a server mixed traffic, and judge each answer by rules that need no baseline."""

    COMMAND = "traffic"
    model: str | None = None
    _: KW_ONLY
    url: str | None = None
    seconds: float | None = None
    seed: int | None = None
    server_args: str = ""
    expect: Sequence[str] = ()
    risky: bool = False
    name: str = "traffic"
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class HuntCall(Call):
    timeout: Time | None = None
    max_time: Time | None = None


@dataclass(frozen=True)
class TargetCall(HuntCall):
    target: str | Sequence[str] | None = None  # a check's name, or a command as a list
    _: KW_ONLY
    name: str | None = None
    jobs: int | None = None


@dataclass(frozen=True, kw_only=True)
class CommitsCall(HuntCall):
    repo: PathLike | None = None
    build: str | None = None
    build_from: str | None = None
    max_runs: int | None = None
    fresh: bool = False
    on: str = "local"


@dataclass(frozen=True, kw_only=True)
class ReproCall(TargetCall):
    """Run a check or a command again and again, and give its failure rate."""

    COMMAND = "repro"
    attempts: int | None = None
    until_failure: bool = False
    precision: float | None = None
    attempt: str | None = None
    resume: bool = False
    warm: bool = False
    commit: str | None = None
    on: str = "local"
    metric: str | None = None


@dataclass(frozen=True, kw_only=True)
class BisectCall(TargetCall, CommitsCall):
    """Find the commit that moved a failure rate, however rare the failure, or a number."""

    COMMAND = "bisect"
    good: str
    bad: str
    build_cost: float | None = None
    suspect: Sequence[str] = ()
    signature: str | None = None
    warm: bool = False
    metric: str | None = None
    find: str = "regression"


@dataclass(frozen=True, kw_only=True)
class VerifyCall(TargetCall, CommitsCall):
    """Tell a fix from luck, by running the commits before and after it in turn."""

    COMMAND = "verify"
    before: str
    after: str
    signature: str | None = None
    metric: str | None = None
    good: str | None = None


@dataclass(frozen=True, kw_only=True)
class IsolateCall(TargetCall):
    """Find the switch that makes a fault vanish."""

    COMMAND = "isolate"
    switch: Sequence[str] = ()
    vendor: str | None = None
    ladder: bool = True
    signature: str | None = None
    max_runs: int | None = None
    fresh: bool = False
    metric: str | None = None


@dataclass(frozen=True, kw_only=True)
class TraceCall(HuntCall):
    url: str | None = None
    server_args: str = ""


@dataclass(frozen=True)
class ReplayCall(TraceCall):
    """Play a trace again, with its order and overlap, and say whether a fault shows."""

    COMMAND = "replay"
    trace: PathLike
    _: KW_ONLY
    attempts: int = 1


@dataclass(frozen=True)
class ShrinkCall(TraceCall):
    """Shrink a failure to a short trace that fails nearly always, and write it as a script."""

    COMMAND = "shrink"
    attempt: PathLike | None = None  # an id, or a trace's path; None: the latest failure
    _: KW_ONLY
    signature: str | None = None
    switch: Sequence[str] = ()
    jobs: int = 1
    max_runs: int | None = None
    fresh: bool = False


@dataclass(frozen=True)
class CompareCall(CommitsCall):
    """Run two commits in turn, and compare their accuracy, drift and speed."""

    COMMAND = "compare"
    checks: Sequence[str] = ()
    _: KW_ONLY
    before: str
    after: str
    tag: Sequence[str] = ()
    rounds: int = DEFAULT_ROUNDS
    merge: bool = False


def several(value: object) -> list[str]:
    """Take one value or a list of them, so that a name is never read as its letters."""
    if value is None:
        return []
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value])]


def as_path(given: PathLike | None) -> Path | None:
    """Take a path as a shell would. Unlike pathlib's, this call keeps an unknown `~name`."""
    return None if given is None else Path(os.path.expanduser(given))  # noqa: PTH111


def seconds_in(text: Time | None, option: str) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) ?(s|m|min|h|)", str(text).strip().casefold())
    seconds = float(found[1]) * _SECONDS_PER[found[2]] if found else math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise InputError(f'{option} is "{text}"; give a time of up to 30 days, as 90, 10m or 2h')
    return seconds
