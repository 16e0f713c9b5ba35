"""Released names that Nightowl itself no longer uses, kept for the programs that do."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from flaky_tracker.home import Home
from harness.cli.hunt_call import target_of
from harness.fleet.calls import site_of
from harness.fleet.slurm.hunts import on_slurm
from harness.hunt.core.asking import target_asked
from harness.hunt.core.session import HuntOptions
from harness.hunt.core.target import Target, TargetOptions
from nightowl_base.calls import TargetCall, seconds_in
from nightowl_base.counts import Counts
from nightowl_base.secrets import Masker


class Rate(Counts):
    """`Counts`, with the failures first."""

    __match_args__ = ("failures", "attempts")
    __hash__ = Counts.__hash__

    def __init__(self, failures: int, attempts: int) -> None:
        super().__init__(attempts, failures)

    def __eq__(self, other: object) -> bool:
        own = (self.attempts, self.failures)
        return isinstance(other, Counts) and own == (other.attempts, other.failures)


def target_options(
    words: Sequence[str] | None,
    name: str | None,
    matrix: Path | None,
    lane: str | None,
    engine: str | None,
    timeout: str | None,
) -> TargetOptions:
    call = TargetCall(
        target_of(words), name=name, matrix=matrix, lane=lane, engine=engine, timeout=timeout
    )
    return target_asked(call)


def hunt_options(
    home: Path | None,
    workers: int | None,
    max_runs: int | None,
    max_time: str | None,
    fresh: bool,
    pinned: Mapping[str, str] | None = None,
) -> HuntOptions:
    """For a hunt that the same call resumes."""
    call, seconds = this_call(pinned=pinned), seconds_in(max_time, "--max-time")
    return HuntOptions(Home.locate(home), call, call, workers or 1, max_runs, seconds, not fresh)


def placed(asked: TargetOptions, on: str, recorded_lane: str | None = None) -> TargetOptions:
    return site_of(on).choose_lane(asked, recorded_lane)


def with_place(
    options: HuntOptions, target: Target, asked: TargetOptions, workers: int | None
) -> HuntOptions:
    return on_slurm(options, target, asked, workers) if asked.is_elsewhere else options


def this_call(*, add: Sequence[str] = (), pinned: Mapping[str, str] | None = None) -> str:
    """This call as a shell line. `pinned` replaces options' values, since HEAD moves on."""
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = [word for word in words[:split] if word not in ("--fresh", "--resume", "--json")]
    for position, word in enumerate(options):
        name, equals, _ = word.partition("=")
        if pinned and name in pinned:
            options[position + (not equals)] = f"{name}={pinned[name]}" if equals else pinned[name]
    call = ["nightowl", *options, *add, *words[split:]]
    masked = shlex.join(Masker(os.environ, call).command(call))
    return masked.encode(errors="replace").decode()
