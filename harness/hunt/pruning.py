"""Free disk space. Logs and builds go; attempts, and so every count and state, stay."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from flaky_tracker.home import Home
from harness.hunt.builds.cache import BuildCache, folder_size


@dataclass(frozen=True)
class Pruned:
    what: str
    path: Path
    size: int  # in bytes


def prune_logs(home: Home, before: datetime, *, dry_run: bool) -> list[Pruned]:
    """The logs of each bundle that has gained no attempt since `before`.

    That is when the attempts started, not when their files were copied to this host.
    """
    pruned = []
    for bundle in home.bundles():
        logs = bundle.folder / "logs"
        if logs.is_symlink() or not logs.is_dir() or bundle.is_running():
            continue
        if all(attempt.started_at < before for attempt, _ in bundle.read_from(0)):
            pruned.append(Pruned("logs", logs, folder_size(logs)))
            if not dry_run:
                shutil.rmtree(logs)
    return pruned


def prune_builds(before: datetime, *, dry_run: bool) -> list[Pruned]:
    """The builds that no hunt has used since `before`, or is using now."""
    cache, pruned = BuildCache(), []
    for name, used_at in cache.last_uses().items():
        receipt = cache.receipt(name)
        if used_at < before.timestamp() and (dry_run or cache.remove(name)):
            pruned.append(Pruned("build", cache.folder / name, receipt.size if receipt else 0))
    return pruned
