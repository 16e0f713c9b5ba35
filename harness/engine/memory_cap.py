"""Make a large device act as a small one, for as long as an engine runs on it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.engine.build import Build
from harness.engine.launch import ServerRequest, option_value
from harness.engine.vllm_dialect import FIXED_CACHE_OPTIONS, MEMORY_SHARE
from harness.hardware.ballast import DEFAULT_UTILIZATION, Ballast, capped_utilization, exceeds_cap
from harness.hardware.host import GIB
from harness.hardware.leases import Lease
from harness.process.guarded import GuardedProcess
from nightowl_base.errors import InfraError


@dataclass(frozen=True)
class MemoryCap:
    gib: float
    host_memory_gib: float | None  # on the cpu lane, the size of the device to be capped

    def applies(self, vendor: str, lease: Lease) -> bool:
        return exceeds_cap(self._total_bytes(vendor, lease), self.gib)

    def note(self) -> str:
        return (
            f"An approximation of a {self.gib:g} GiB device: ballast holds the rest. Code that "
            "sizes itself by the device's total memory still sees all of it."
        )

    def scale(
        self, request: ServerRequest, vendor: str, lease: Lease, build: Build | None = None
    ) -> ServerRequest:
        names = {word.partition("=")[0].replace("_", "-") for word in request.arguments}
        can_grow = vendor != "cpu" and names.isdisjoint(FIXED_CACHE_OPTIONS)
        default = 1 if build and build.takes_all_memory and can_grow else DEFAULT_UTILIZATION
        asked = float(option_value(request.arguments, MEMORY_SHARE) or default)
        share = capped_utilization(self._total_bytes(vendor, lease), self.gib, asked)
        scaled = request.with_vllm_options(MEMORY_SHARE, str(share))
        if scaled == request:  # it names a share of its own, and the last one wins
            return replace(request, arguments=(*request.arguments, MEMORY_SHARE, str(share)))
        return scaled

    def hold(
        self,
        vendor: str,
        lease: Lease,
        python: Path | None,
        environment: Mapping[str, str],
        log_path: Path,
    ) -> GuardedProcess:
        ballast = ballast_for(vendor, python, log_path.with_suffix(".json"), self.host_memory_gib)
        if ballast is None:
            raise InfraError("memory_cap_gib needs the engine's Python, for its torch")
        return ballast.hold(
            self.gib, environment=environment, log_path=log_path, locks=lease.descriptors
        )

    def _total_bytes(self, vendor: str, lease: Lease) -> int:
        if vendor == "cpu":
            return int((self.host_memory_gib or 0) * GIB)
        if not all(lease.total_memory_bytes):
            raise InfraError("memory_cap_gib needs the device's size, which its probe did not give")
        return max(lease.total_memory_bytes)


def ballast_for(
    vendor: str,
    python: Path | None,
    report: Path,
    host_memory_gib: float | None,
    engine_pid: int | None = None,
) -> Ballast | None:
    """None where there is no way to take the device's memory."""
    if vendor != "cpu":
        return Ballast(python, vendor, report) if python else None
    if host_memory_gib is None:
        return None
    return Ballast(Path(sys.executable), vendor, report, int(host_memory_gib * GIB), engine_pid)
