"""Slurm's programs, and what they print. Accounting is never asked, so `sacct` is not needed."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from nightowl_base.errors import InfraError, InputError

_PROGRAMS = ("sbatch", "squeue", "scancel", "sinfo")
# Slurm's clients retry by themselves for about a minute when the controller is away.
_PATIENCE_SECONDS = 120
# A user's defaults for these would hide jobs, prompt before cancelling, or block the submission.
_MEDDLING = ("SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT")


class SlurmError(InfraError):
    """One of Slurm's programs refused, or did not answer."""


@dataclass(frozen=True)
class NodeGroup:
    """The nodes of a partition that are alike."""

    partition: str
    is_default: bool
    max_minutes: int | None
    gpus: Mapping[str, int]  # per node, by type; "" where the type is not named
    features: frozenset[str]


@dataclass(frozen=True)
class JobRow:
    array: str  # the job array's id
    index: int | None  # None for the tasks that Slurm has not split off the array yet
    state: str
    node: str
    reason: str
    batch: str  # the name of its working folder


def require_programs() -> None:
    for program in _PROGRAMS:
        if shutil.which(program) is None:
            raise InputError(
                f"--on slurm needs `{program}`, which is not on the PATH; "
                "run this on a host that can submit jobs"
            )


def node_groups() -> list[NodeGroup]:
    return parse_groups(_call("sinfo", "--noheader", "--all", "--exact", "--format=%P|%l|%G|%f"))


def sbatch(options: Sequence[str], script: str, environment: Mapping[str, str]) -> str:
    """The job's id. `environment` is added to this process's own, which Slurm exports."""
    answer = _call("sbatch", "--parsable", *options, stdin=script, added=environment)
    # A site's submit filter may print more, and a federation adds `;CLUSTER`.
    ids = re.findall(r"^(\d+)(?:;.*)?$", answer, re.MULTILINE)
    if not ids:
        raise SlurmError(f"sbatch gave no job id: {answer.strip()[:200]}")
    return str(ids[-1])


def squeue(name: str) -> list[JobRow]:
    """Slurm forgets a job some minutes after its end (MinJobAge)."""
    shown = ("--noheader", "--all", "--array", "--states=all", "--format=%F|%K|%T|%N|%r|%Z")
    return parse_jobs(_call("squeue", *_own(name), *shown))


def arrays_with_several_partitions(name: str) -> set[str]:
    listed = _call("squeue", *_own(name), "--noheader", "--all", "--format=%F|%P")
    return {line.strip().partition("|")[0] for line in listed.splitlines() if "," in line}


def scancel(name: str, *ids: str) -> None:
    """The name also guards the ids, which Slurm gives out again in time."""
    _call("scancel", "--quiet", *_own(name), *ids)


def parse_groups(text: str) -> list[NodeGroup]:
    rows = (line.strip().split("|", 3) for line in text.splitlines())
    return [
        NodeGroup(
            partition=partition.removesuffix("*"),
            is_default=partition.endswith("*"),
            max_minutes=_minutes(limit),
            gpus={
                kind: int(count)
                for kind, count in re.findall(r"(?:^|,)gpu:(?:([^:,]+):)?(\d+)(?=$|[,(])", gres)
            },
            features=frozenset(features.split(",")) - {"(null)", ""},
        )
        for partition, limit, gres, features in (row for row in rows if len(row) == 4)
    ]


def parse_jobs(text: str) -> list[JobRow]:
    rows = (line.strip().split("|", 5) for line in text.splitlines())
    return [
        JobRow(array, int(task) if task.isdecimal() else None, state, node, why, PurePath(cwd).name)
        for array, task, state, node, why, cwd in (row for row in rows if len(row) == 6)
    ]


def _minutes(limit: str) -> int | None:
    """`[[DAYS-]HOURS:]MINUTES:SECONDS`; None for `infinite`."""
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)
    if found is None:
        return None
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes


def _own(name: str) -> tuple[str, str]:
    return f"--user={os.getuid()}", f"--name={name}"


def _call(*command: str, stdin: str = "", added: Mapping[str, str] | None = None) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_MEDDLING)}
    try:
        done = subprocess.run(
            command,
            input=stdin,
            env={**environment, **(added or {})},
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=_PATIENCE_SECONDS,
            process_group=0,  # a second Ctrl-C must not end the call that cancels the jobs
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} did not answer in {_PATIENCE_SECONDS} s") from None
    if done.returncode:
        said = (re.sub(r"^\w+: (error|fatal): ", "", line) for line in done.stderr.splitlines())
        raise SlurmError(f"{command[0]} failed: {'; '.join(filter(None, said))[-500:]}")
    return done.stdout
