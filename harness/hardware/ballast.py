"""Memory ballast: prove that memory is free by taking it, or make a large card act as small.

In host memory, a budget stands for the device's size, and what the engine's process tree holds
(anonymous, shared and swapped memory) counts against it. The ballast refuses to come within 512 MiB
of what the host or its cgroup has available, and then nothing counts as verified.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from harness import in_engine
from harness.hardware.host import GIB
from harness.process.guarded import GuardedProcess, describe_exit
from nightowl_base.errors import InfraError

SCRIPT = in_engine.FOLDER / "ballast.py"
# What vLLM's own sleep test takes.
SLEEP_SHARE = 0.9
# vLLM's default for --gpu-memory-utilization.
DEFAULT_UTILIZATION = 0.92
# The driver counts some 2% more than a process can use: an L4 has 22.5 GiB and offers 22.0.
CAP_TOLERANCE = 0.05
# Nearly all of it is importing torch, perhaps from a cold disk.
HOLD_START_SECONDS = 300


class DeviceBallast(msgspec.Struct, frozen=True):
    total_bytes: int
    # Before the ballast.
    free_bytes: int
    taken_bytes: int


class BallastReport(msgspec.Struct, frozen=True):
    """Only `out_of_memory` speaks against the engine.

    `refused` means that the host could not spare the memory, and `error` that the ballast itself
    did not work. After either, nothing has been verified.
    """

    status: Literal["ok", "out_of_memory", "refused", "error"]
    message: str
    devices: tuple[DeviceBallast, ...] = ()


@dataclass(frozen=True)
class Ballast:
    """One ballast process. Run it with the lease's environment."""

    python: Path
    vendor: str
    report_path: Path
    # For vendor cpu: the size of a pretend device, and the process whose tree is counted as
    # being on it. Without a budget the device is all of the host's memory.
    budget_bytes: int | None = None
    engine_pid: int | None = None

    def take_command(self, share: float = SLEEP_SHARE) -> list[str]:
        """Takes `share` of each device's total memory, and ends. Then call `read_report`."""
        return self._command("--share", str(share))

    def hold(
        self,
        leave_gib: float,
        *,
        environment: Mapping[str, str],
        log_path: Path,
        locks: Sequence[int] = (),
    ) -> GuardedProcess:
        """Returns once only `leave_gib` of each device is free. Stop the process to undo that."""
        self.report_path.unlink(missing_ok=True)
        process = GuardedProcess(
            self._command("--leave-bytes", str(int(leave_gib * GIB))),
            environment=environment,
            cwd=log_path.parent,
            log_path=log_path,
            locks=locks,
        )
        try:
            if failure := self._await_report(process):
                raise InfraError(f"cannot cap free memory at {leave_gib:g} GiB: {failure}")
        except BaseException:
            process.stop()
            raise
        return process

    def read_report(self) -> BallastReport | None:
        """None until the process has written it."""
        try:
            return msgspec.json.decode(self.report_path.read_bytes(), type=BallastReport)
        except FileNotFoundError:
            return None

    def _await_report(self, process: GuardedProcess) -> str | None:
        """What went wrong, if anything."""
        deadline = time.monotonic() + HOLD_START_SECONDS
        while time.monotonic() < deadline:
            status = process.wait(0.02)
            if report := self.read_report():
                return None if report.status == "ok" else report.message
            if status is not None:
                return f"the ballast {describe_exit(status)}"
        return f"the ballast was not in place after {HOLD_START_SECONDS} s"

    def _command(self, *amount: str) -> list[str]:
        command = [str(self.python), str(SCRIPT), "--vendor", self.vendor, *amount]
        if self.budget_bytes is not None:
            command += ["--budget-bytes", str(self.budget_bytes)]
        if self.engine_pid is not None:
            command += ["--engine-pid", str(self.engine_pid)]
        return [*command, "--report", str(self.report_path.absolute())]


def exceeds_cap(total_bytes: int, cap_gib: float) -> bool:
    """Whether a device needs capping. On one of the cap's size, ballast is only in the way."""
    return total_bytes > cap_gib * GIB * (1 + CAP_TOLERANCE)


def capped_utilization(
    total_bytes: int, cap_gib: float, utilization: float = DEFAULT_UTILIZATION
) -> float:
    """The --gpu-memory-utilization that gives vLLM what `utilization` would on a card of the cap.

    vLLM asks for that share of the card's *total* memory, and refuses to start if less is free.
    Ballast changes only what is free, so the share must shrink with it.
    """
    if not exceeds_cap(total_bytes, cap_gib):
        return utilization
    return math.floor(utilization * cap_gib * GIB / total_bytes * 10_000) / 10_000
