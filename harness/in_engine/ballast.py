"""Take memory on each visible device, and write a report of how that went.

With --share it takes that share of each device's total memory and ends. With --leave-bytes it
takes all but that much, and holds it until it is stopped.

It runs in the engine's environment, and imports nothing of Nightowl. GPUs need torch; host
memory needs only the standard library.
"""

from __future__ import annotations

import argparse
import json
import mmap
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

MIB = 1024**2
GIB = 1024**3
# The kernel's figure for available memory is an estimate, and other processes go on allocating.
HOST_RESERVE_BYTES = 512 * MIB
# For each version of cgroups: where it is mounted, its limit, its usage, and the usage's part
# that is cache and can be reclaimed.
CGROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


class BallastError(Exception):
    """`out_of_memory`: the device lacks the room. `refused`: trying would endanger the host."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def size(count: int) -> str:
    return f"{count / GIB:.1f} GiB" if count >= GIB else f"{count / MIB:.0f} MiB"


def read_figures(path: Path) -> dict[str, int]:
    """The numbers of a file with lines like `MemTotal: 123 kB` or `anon 123`, in bytes."""
    rows = (line.split() for line in path.read_text(errors="replace").splitlines())
    return {
        row[0].rstrip(":"): int(row[1]) * (1024 if row[-1] == "kB" else 1)
        for row in rows
        if len(row) > 1 and row[1].isdecimal()
    }


def host_memory(root: Path = Path("/")) -> tuple[int, int]:
    """Available and total bytes, under the tightest of the host's and its cgroups' limits."""
    figures = read_figures(root / "proc/meminfo")
    available, total = figures["MemAvailable"], figures["MemTotal"]
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        mount, limit_file, usage_file, cache = CGROUP_FILES[controller]
        for level in (Path(group), *Path(group).parents):
            folder = root / mount / level.relative_to("/")
            with suppress(OSError, ValueError):  # No such level in a container, or no limit.
                limit = int((folder / limit_file).read_text())
                usage = int((folder / usage_file).read_text())
                usage -= read_figures(folder / "memory.stat").get(cache, 0)
                available, total = min(available, limit - usage), min(total, limit)
    return available, total


def held_by_tree(root_pid: int) -> int:
    """The bytes that a process and its descendants hold, less mapped files, which are cache."""
    children: dict[int, list[int]] = {}
    held = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError, KeyError):  # It ended meanwhile.
            status, pid = read_figures(path), int(path.parent.name)
            children.setdefault(status["PPid"], []).append(pid)
            held[pid] = sum(status.get(kind, 0) for kind in ("RssAnon", "RssShmem", "VmSwap"))
    if root_pid not in held:
        raise ProcessLookupError(f"the engine's process {root_pid} is gone")
    tree = [root_pid]
    for pid in tree:
        tree += children.pop(pid, [])
    return sum(held[pid] for pid in tree)


class HostMemory:
    """The host's memory as a device, or `budget` bytes of it that only the engine shares."""

    name = "host memory"

    def __init__(self, budget: int | None, engine_pid: int | None) -> None:
        self.budget = budget
        self.engine_pid = engine_pid
        self.blocks: list[mmap.mmap] = []

    def free_and_total(self) -> tuple[int, int]:
        if self.budget is None:
            return host_memory()
        held = held_by_tree(self.engine_pid) if self.engine_pid else 0
        return max(0, self.budget - held), self.budget

    def take(self, count: int) -> None:
        if self.budget is not None and count > self.free_and_total()[0]:
            raise BallastError("out_of_memory", "the engine holds the rest")
        # Should the estimate be wrong after all, the kernel kills this process before any other.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        while count > 0:
            spare = max(0, host_memory()[0] - HOST_RESERVE_BYTES)
            if count > spare:
                raise BallastError("refused", f"the host can spare only {size(spare)}")
            block = mmap.mmap(-1, min(count, 256 * MIB), flags=mmap.MAP_PRIVATE)
            # A page costs nothing until it is written to.
            block[:: mmap.PAGESIZE] = b"\1" * len(range(0, len(block), mmap.PAGESIZE))
            self.blocks.append(block)
            count -= len(block)


class GpuMemory:
    """ROCm's torch answers to `cuda` too."""

    def __init__(self, torch: Any, index: int) -> None:
        self.name = f"GPU {index}"
        self.torch = torch
        self.device = f"cuda:{index}"
        self.blocks: list[Any] = []

    def free_and_total(self) -> tuple[int, int]:
        # The context and the kernel that fills take memory of their own, so they come first.
        self.take(1)
        free, total = self.torch.cuda.mem_get_info(self.device)
        return free, total

    def take(self, count: int) -> None:
        torch = self.torch
        try:
            # In pieces, so that free memory counts though it is not in one stretch.
            for start in range(0, count, GIB):
                piece = min(GIB, count - start)
                self.blocks.append(torch.ones(piece, dtype=torch.uint8, device=self.device))
            torch.cuda.synchronize(self.device)
        except RuntimeError as error:
            # With no room even for a context, torch raises a plain "CUDA error: out of memory".
            if "out of memory" not in str(error):
                raise
            raise BallastError("out_of_memory", str(error).splitlines()[0]) from None


def find_devices(options: argparse.Namespace) -> list[HostMemory | GpuMemory]:
    if options.vendor == "cpu":
        return [HostMemory(options.budget_bytes, options.engine_pid)]
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} sees no GPU")
    return [GpuMemory(torch, index) for index in range(torch.cuda.device_count())]


def fill(device: HostMemory | GpuMemory, options: argparse.Namespace) -> dict[str, int]:
    free, total = device.free_and_total()
    count = int(total * options.share) if options.share else max(0, free - options.leave_bytes)
    try:
        device.take(count)
    except BallastError as error:
        raise BallastError(
            error.status,
            f"could not take {size(count)} of {device.name}, "
            f"which had {size(free)} of {size(total)} free: {error}",
        ) from None
    return {"total_bytes": total, "free_bytes": free, "taken_bytes": count}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vendor", required=True, choices=("cpu", "nvidia", "amd"))
    parser.add_argument("--report", required=True, type=Path, help="the JSON file to write")
    amount = parser.add_mutually_exclusive_group(required=True)
    amount.add_argument("--share", type=float)
    amount.add_argument("--leave-bytes", type=int)
    parser.add_argument("--budget-bytes", type=int, help="cpu: the size of a pretend device")
    parser.add_argument("--engine-pid", type=int, help="cpu: its tree counts against the budget")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    report: dict[str, Any] = {"status": "ok", "message": "", "devices": []}
    try:
        devices = find_devices(options)
        for device in devices:
            report["devices"].append(fill(device, options))
        taken = " and ".join(size(entry["taken_bytes"]) for entry in report["devices"])
        report["message"] = f"took {taken}"
    except BallastError as error:
        report.update(status=error.status, message=str(error))
    except Exception as error:
        report.update(status="error", message=f"{type(error).__name__}: {error}")
    print(report["message"], flush=True)
    draft = options.report.with_suffix(".draft")
    draft.write_text(json.dumps(report))
    draft.replace(options.report)
    if report["status"] != "ok":
        sys.exit(1)
    while options.leave_bytes is not None:
        signal.pause()


if __name__ == "__main__":
    main()
