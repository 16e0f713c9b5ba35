"""From a hunt's call to what it asks: its target, its repository and its limits."""

import math
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from flaky_tracker.home import Home
from harness.cli.options import Place
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import HuntOptions
from harness.hunt.core.target import Target, TargetOptions
from harness.matrix import load_matrix
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker

_SECONDS_PER = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_LONGEST_SECONDS = 30 * 24 * 3600


def _split_target(words: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """The names and the command among the positional words, whose `--` Click has dropped."""
    words = list(words or ())
    after = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    split = max(0, len(words) - after)
    return words[:split], words[split:]


def target_options(
    words: Sequence[str] | None,
    name: str | None,
    matrix: Path | None,
    lane: str | None,
    engine: str | None,
    timeout: str | None,
) -> TargetOptions:
    names, command = _split_target(words)
    if len(names) > 1:
        raise InputError(f"name one check; a command goes after `--`: -- {shlex.join(names)}")
    return TargetOptions(
        check=names[0] if names else None,
        command=command,
        name=name,
        matrix=matrix,
        lane=lane,
        engine=engine,
        timeout_seconds=seconds_in(timeout, "--timeout"),
    )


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


def placed(asked: TargetOptions, on: Place, recorded_lane: str | None = None) -> TargetOptions:
    if on is Place.LOCAL:
        return asked
    from harness.fleet.slurm.hunts import on_a_cluster_lane

    return on_a_cluster_lane(asked, recorded_lane)


def with_place(
    options: HuntOptions, target: Target, asked: TargetOptions, workers: int | None
) -> HuntOptions:
    """`asked` has been `placed`."""
    if not asked.is_elsewhere:
        return options
    from harness.fleet.slurm.hunts import on_slurm

    return on_slurm(options, target, asked, workers)


def repository_and_recipe(
    given: Path | None, asked: Recipe, target: TargetOptions
) -> tuple[Repository, Recipe]:
    """The options; for a check of the matrix, else its `hunt:` keys; else this folder."""
    # Imported here, as it brings the index and numpy, which `repro` does without.
    from nightowl_base.git import known_repository

    folder = known_repository(given)
    matrix = load_matrix(target.matrix) if target.check else None
    if matrix and (keys := matrix.settings.hunt):
        folder = folder or matrix.folder / Path(keys.repo).expanduser()
        if not asked.command and not asked.source:
            asked = Recipe(keys.build, keys.build_from, asked.retry_failed)
    return Repository.at(folder or Path.cwd()), asked


def seconds_in(text: str | None, option: str) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) ?(s|m|min|h|)", text.strip().casefold())
    seconds = float(found[1]) * _SECONDS_PER[found[2]] if found else math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise InputError(f'{option} is "{text}"; give a time of up to 30 days, as 90, 10m or 2h')
    return seconds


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
