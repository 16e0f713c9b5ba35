"""What a lane's jobs ask Slurm for, and whether the cluster has it."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.attempt.execution import DEFAULT_TIMEOUT_SECONDS
from harness.fleet.slurm.tools import NodeGroup
from harness.matrix.job import Job
from harness.matrix.slurm_keys import SlurmKeys
from nightowl_base.errors import InputError, suggestion
from nightowl_base.wording import counted

# What no attempt's time-out covers: installing the engine, and waiting for a device.
SET_UP_SECONDS = 1800


@dataclass(frozen=True)
class Resources:
    lane: str
    keys: SlurmKeys
    max_minutes: int | None  # of its partitions

    def gpus_for(self, jobs: Iterable[Job]) -> int:
        return gpus_for(self.keys, jobs)

    def sbatch_options(self, gpus: int, seconds: float) -> list[str]:
        """For jobs whose work takes `seconds` at the most."""
        keys = self.keys
        # Slurm's limit ends slow passes and spares quick crashes, so the time-outs come first.
        minutes = math.ceil(min((seconds + SET_UP_SECONDS) / 60, self.max_minutes or math.inf))
        if keys.time_limit_seconds:
            minutes = math.ceil(keys.time_limit_seconds / 60)
        several = len(keys.features) > 1
        values = {
            "time": minutes,
            "partition": ",".join(keys.partition),
            "constraint": "&".join(f"({f})" if several and "|" in f else f for f in keys.features),
            "gres": gpus and ":".join(filter(None, ["gpu", keys.gpu_type, str(gpus)])),
            "cpus-per-task": keys.cpus,
            "mem": keys.memory_gib and f"{math.ceil(keys.memory_gib * 1024)}M",
        }
        asked = [f"--{name}={value}" for name, value in values.items() if value]
        return ["--nodes=1", "--ntasks=1", "--no-requeue", *asked, *keys.options]


def gpus_for(keys: SlurmKeys, jobs: Iterable[Job]) -> int:
    if keys.gpus is not None:
        return keys.gpus
    return max((j.check.device_count(j.vendor) for j in jobs if j.vendor != "cpu"), default=0)


def longest_seconds(jobs: Iterable[Job]) -> float:
    """How long these take, one after another, if each runs into its time-out."""
    return sum(
        job.check.timeout_seconds
        or DEFAULT_TIMEOUT_SECONDS + (job.server.startup_seconds if job.server else 0)
        for job in jobs
    )


def find_resources(
    lane: str, keys: SlurmKeys, jobs: Sequence[Job], cluster: Sequence[NodeGroup]
) -> Resources:
    """Raises InputError for what no node has, be it up or down."""
    groups = _with_features(lane, keys, _in_partitions(lane, keys, cluster))
    _require_gpus(lane, keys, jobs, groups)
    limits = [group.max_minutes for group in groups if group.max_minutes]
    # Under EnforcePartLimits=ALL, a job must fit each of its partitions.
    resources = Resources(lane, keys, min(limits, default=None))
    if limits and (keys.time_limit_seconds or 0) > max(limits) * 60:
        raise InputError(
            f'lane "{lane}" has time_limit_seconds {keys.time_limit_seconds:g}, and '
            f"{_place(groups)} allows {max(limits) * 60}"
        )
    return resources


def _in_partitions(lane: str, keys: SlurmKeys, cluster: Sequence[NodeGroup]) -> list[NodeGroup]:
    known = {group.partition for group in cluster}
    for name in keys.partition:
        if name not in known:
            cause = f'lane "{lane}" names partition "{name}", which the cluster does not have'
            raise InputError(cause + suggestion(name, known))
    # Where none is named, SBATCH_PARTITION or the site's submit filter may choose any.
    return [group for group in cluster if not keys.partition or group.partition in keys.partition]


def _with_features(lane: str, keys: SlurmKeys, groups: list[NodeGroup]) -> list[NodeGroup]:
    known = {feature for group in groups for feature in group.features}
    for name in re.findall(r"[^&|()]+", "&".join(keys.features)):
        if name not in known:
            cause = f'lane "{lane}" names feature "{name}", which no node of {_place(groups)} has'
            raise InputError(cause + suggestion(name, known))
    needed = {name for entry in keys.features if "|" not in entry for name in entry.split("&")}
    fitting = [group for group in groups if {name.strip("()") for name in needed} <= group.features]
    if not fitting:
        together = " and ".join(sorted(needed)) or "anything"
        raise InputError(f'lane "{lane}": no node of {_place(groups)} has {together} at once')
    by_default = [group for group in fitting if group.is_default and not keys.partition]
    return by_default or fitting


def _require_gpus(lane: str, keys: SlurmKeys, jobs: Sequence[Job], groups: list[NodeGroup]) -> None:
    wanted = gpus_for(keys, jobs)
    needed = gpus_for(SlurmKeys(), jobs)
    if 0 < wanted < needed:
        raise InputError(f'lane "{lane}" has `gpus: {wanted}`, and a check needs {needed}')
    kinds = {kind for group in groups for kind in group.gpus} - {""}
    if wanted and keys.gpu_type and keys.gpu_type not in kinds:
        cause = f'lane "{lane}" names GPU type "{keys.gpu_type}", which its nodes do not have'
        raise InputError(cause + suggestion(keys.gpu_type, kinds))
    most = max(
        group.gpus.get(keys.gpu_type, 0) if keys.gpu_type else sum(group.gpus.values())
        for group in groups
    )
    if wanted > most:
        advice = "" if most else "; if Slurm does not count the GPUs there, set `gpus: 0`"
        raise InputError(
            f'lane "{lane}" needs {counted(wanted, "GPU")} on a node, and its nodes in '
            f"{_place(groups)} have at most {most}{advice}"
        )


def _place(groups: Sequence[NodeGroup]) -> str:
    names = sorted({group.partition for group in groups})
    return f'partition "{names[0]}"' if len(names) == 1 else "the cluster"
