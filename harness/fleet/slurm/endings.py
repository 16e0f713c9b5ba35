"""What Slurm's word on a job means. The bundles alone say how its attempts ended."""

from pathlib import Path

# Every other state is that of a job that may yet run, or is still being cleared away.
_ENDINGS = {
    "BOOT_FAIL": "could not boot its node",
    "CANCELLED": "was cancelled",
    "COMPLETED": "ended without a result",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of the memory that Slurm gave it",
    "PREEMPTED": "was pre-empted",
    "REVOKED": "was revoked",
    "SPECIAL_EXIT": "was held after it exited",
    "TIMEOUT": "reached its time limit",
}
FORGOTTEN = "is no longer known to Slurm"
# A job that waits for one of these reasons waits until someone changes it or the cluster.
_HOPELESS_ANYWHERE = ("DependencyNeverSatisfied", "InvalidQOS", "launch failed")
_HOPELESS = (
    *("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints"),
    *_HOPELESS_ANYWHERE,
)


def ending_of(state: str) -> str | None:
    return _ENDINGS.get(state)


def is_waiting(state: str) -> bool:
    return state == "PENDING" or state.startswith(("REQUEUE", "RESV_DEL"))


def is_hopeless(reason: str, has_several_partitions: bool = False) -> bool:
    """Slurm gives one reason, which for a list of partitions may hold for only one of them."""
    if has_several_partitions:
        return reason.startswith(_HOPELESS_ANYWHERE)
    return reason.startswith(_HOPELESS) or reason.endswith(("PerJobLimit", "PerJob"))


def not_shared(folder: Path) -> str:
    return (
        f"left no trace in {folder}. --on slurm needs a file system that this host shares with "
        "the nodes: put the home there, with --home or NIGHTOWL_HOME"
    )


def query_interval(followed_seconds: float) -> float:
    """Between two calls of squeue. Results come through files, so only a loss waits for one."""
    return min(max(2.0, followed_seconds / 5), 60.0)


def look_interval(followed_seconds: float) -> float:
    """Between two looks at the jobs' files."""
    return min(max(0.1, followed_seconds / 100), 3.0)
