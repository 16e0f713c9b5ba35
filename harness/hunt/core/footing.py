"""What gives a hunt's runs their meaning besides its question. A hunt resumes only on the same."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from flaky_tracker.diagnosis import RULES_VARIABLE
from flaky_tracker.hunts import Hunt
from harness.attempt.preparation import load_inputs
from harness.checks.command import CommandCheck
from harness.hunt.core.startable import is_compiled, script_position
from harness.matrix.job import Job, digest
from nightowl_base.errors import InfraError
from nightowl_base.git import GitError, git

WHAT_SHIFTS = "its baseline, data, diagnosis rules or working tree"


def footing_of(job: Job, *, in_checkout: bool) -> str:
    """Hash the baseline, the data, the user's rules and, outside a checkout, the code that runs."""
    rules = [Path(name) for name in os.environ.get(RULES_VARIABLE, "").split(os.pathsep) if name]
    parts: list[object] = [_content(job.baseline), *map(_content, rules)]
    with suppress(InfraError, OSError):  # each run will say what is wrong
        parts.append(job.config_hash(load_inputs(job).dataset))
    if not in_checkout and isinstance(job.check, CommandCheck):
        if (position := script_position(job.check.command)) is not None:
            script = job.folder / job.check.command[position]
            parts.append(script.is_file() and not is_compiled(script) and _content(script))
        with suppress(GitError):
            parts.append(git(job.folder, "diff-index", "--patch", "--no-ext-diff", "HEAD"))
    return digest(parts)


def has_shifted(hunt: Hunt, footing: str, job: Job) -> bool:
    """An earlier release stored no footing; there, a baseline's age must tell."""
    if hunt.footing is not None:
        return hunt.footing != footing
    baseline = job.baseline
    return bool(
        baseline and baseline.exists() and baseline.stat().st_mtime > hunt.started_at.timestamp()
    )


def _content(path: Path | None) -> str | None:
    with suppress(OSError):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path else None
    return None
