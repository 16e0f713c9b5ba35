"""Run a recorded attempt's configuration again, and say how this host differs from its host."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from flaky_tracker.home import Home
from flaky_tracker.hunts import hunt_path, read_hunt
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from harness.attempt.preparation import Prepared
from harness.attempt.provenance import recorded_environment
from harness.checks import KINDS
from harness.engine.build import find_program
from harness.engine.resolve import with_users_engine
from harness.engine.spec import EngineSpec
from harness.hunt.core.target import (
    Target,
    TargetOptions,
    at_head,
    lane_for,
    matrix_if_usable,
    tuned,
)
from harness.matrix.expand import job_for
from harness.matrix.job import Job
from nightowl_base.errors import InputError
from nightowl_base.secrets import MASK, Masker
from nightowl_base.wording import short

# Set for each attempt by its lease, its engine or its checkout; they say nothing of the host.
_PER_ATTEMPT = ("_VISIBLE_DEVICES", "VLLM_CACHE_ROOT")


def replay_target(attempt: Attempt, home: Home, options: TargetOptions) -> Target:
    """The attempt's own configuration, on this host's lane and engine."""
    matrix = matrix_if_usable(options.matrix)
    label = options.lane or (None if matrix.checks else attempt.lane)
    lane = lane_for(matrix, replace(options, lane=label))
    if attempt.check in matrix.checks:
        today = job_for(matrix, attempt.check, lane.name, options.engine)
        # It is wanted here, whichever lanes the matrix gives it.
        is_elsewhere = today.skip is not None
        job = replace(today, skip=None, modified=is_elsewhere)
        job = _with_its_seed(job, attempt)
        if not attempt.config or _decisive(attempt.config, job) == _decisive(job.config(), job):
            return Target(tuned(job, options), lane)
        job = replace(
            _as_recorded(attempt, job.folder, options), modified=True, baseline=job.baseline
        )
        why = "has changed since" if lane.name == attempt.lane else "differs on this lane"
        note = f"The matrix {why}; this is the configuration that was recorded."
        target = Target(job, lane, notes=[note])
    else:
        job = _as_recorded(attempt, _folder_of(attempt, home) or matrix.folder, options)
        is_bare = job.check.kind == "command" and _folder_of(attempt, home)
        target = at_head(job, lane) if is_bare else Target(job, lane)
    job = replace(target.job, lane=lane.name, vendor=matrix.vendor_of(lane.name))
    return replace(target, job=tuned(job, options))


def differences(
    attempt: Attempt, target: Target, prepared: Prepared, environment: Mapping[str, str]
) -> list[str]:
    """Sentences on what was otherwise when the attempt ran."""
    job, host, build = target.job, target.lane.host, prepared.build
    used = {**environment, **job.check.env}
    steering = Masker(used).environment(recorded_environment(used, used))
    then = {"lane": attempt.lane, "host": attempt.host, "commit": short(attempt.commit)}
    here: dict[str, str | None] = {
        "lane": job.lane,
        "host": host.name,
        "commit": short(prepared.commit),
    }
    if attempt.facts:
        then |= attempt.facts
        here |= {**host.facts, **(build.facts if build else {})}
    if attempt.engine and build:
        then["engine"], here["engine"] = attempt.engine.version, build.version
    if attempt.config:
        # A server's record also holds the defaults that Nightowl gives it at its start.
        names = {
            *steering,
            *(() if job.server else recorded_environment(*[attempt.environment] * 2)),
        }
        for name in sorted(name for name in names if not name.endswith(_PER_ATTEMPT)):
            then[name], here[name] = attempt.environment.get(name), steering.get(name)
    changed = [
        f"{name} is {here.get(name) or 'absent'}, was {then.get(name) or 'absent'}"
        for name in then | here
        if then.get(name) != here.get(name) and then.get(name) != UNKNOWN_COMMIT
    ]
    replaying = f"Replaying attempt {attempt.id} ({attempt.outcome}: {attempt.message})."
    if not changed:
        return [replaying, "This host differs in nothing that was recorded."]
    return [replaying, f"How this host differs: {'; '.join(changed)}."]


def _decisive(config: Mapping[str, Any], job: Job) -> dict[str, Any]:
    ignored = job.check.SCHEDULING_KEYS - {"timeout_seconds"}
    return {key: value for key, value in config.items() if key not in ignored}


def _as_recorded(attempt: Attempt, folder: Path, options: TargetOptions) -> Job:
    config = dict(attempt.config)
    cannot = f"attempt {attempt.id} cannot be replayed"
    if config.get("kind") not in KINDS:
        raise InputError(
            f'{cannot}: it has no recorded configuration, and the matrix has no check "'
            f'{attempt.check}"; give its command, as in `nightowl repro -- COMMAND`'
        )
    config = _with_secrets(config, cannot)
    try:
        engine = EngineSpec.model_validate(config.pop("engine", {}))
        check = KINDS[config["kind"]].model_validate(config | {"skip": None})
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{cannot}: its configuration's {place}: {problem['msg']}") from None
    engine = with_users_engine(engine, options.engine)
    if installed_at := engine.python or engine.program:
        try:
            find_program(installed_at, folder, os.environ)
        except InputError:
            cause = f"its engine, {installed_at}, is not on this host; name one with --engine"
            raise InputError(f"{cannot}: {cause}") from None
    job = Job(attempt.check, check, attempt.lane, "cpu", folder, engine, modified=attempt.modified)
    return _with_its_seed(job, attempt)


def _with_its_seed(job: Job, attempt: Attempt) -> Job:
    return job if attempt.seed is None else replace(job, check=job.check.with_seed(attempt.seed))


# As a word, a setting's value or a URL's password; stars elsewhere are the user's own.
_MASKED = re.compile(rf"(^|=|--[\w-]+ )['\"]?{re.escape(MASK)}|{re.escape(MASK)}@")


def _with_secrets(value: Any, cannot: str, key: str = "") -> Any:
    """A masked variable is left to be inherited from this host. No other secret can be."""
    if isinstance(value, dict):
        return {
            name: _with_secrets(inner, cannot, name)
            for name, inner in value.items()
            if not (key == "env" and MASK in str(inner))
        }
    if isinstance(value, list):
        return [_with_secrets(inner, cannot, key) for inner in value]
    if isinstance(value, str) and _MASKED.search(value):
        raise InputError(f'{cannot}: its "{key}" held a secret, which is never recorded')
    return value


def _folder_of(attempt: Attempt, home: Home) -> Path | None:
    """Where the hunt that made the attempt ran its commands, if that is on this host."""
    try:
        folder = Path(read_hunt(hunt_path(home, attempt.run_id or "")).folder)
    except InputError:
        return None
    return folder if folder.is_dir() else None
