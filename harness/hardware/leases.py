"""A lease: the sole use of some of a host's devices, which were fit when it began."""

import os
import time
from collections.abc import Callable
from functools import cache

from harness.hardware.health import Complaint, read_complaints
from harness.hardware.host import Device, Host, cpu_host
from harness.hardware.locks import DeviceRequest, LockFolder, pause
from harness.hardware.settings import number_setting
from harness.hardware.visibility import engine_environment
from nightowl_base.errors import InfraError

# As long as vLLM's own tests wait between servers.
MEMORY_WAIT_SECONDS = 120
# Each look runs the vendor's tool, which takes up to a second.
MEMORY_POLL_SECONDS = 0.5


class Lease:
    def __init__(self, folder: LockFolder, devices: list[Device], descriptors: list[int]) -> None:
        self._folder = folder
        self.devices = [device.id for device in devices]
        self.environment = engine_environment(devices)
        # 0 where the probe could not tell.
        self.total_memory_bytes = [device.total_memory_bytes or 0 for device in devices]
        self.descriptors = descriptors

    def is_wanted(self) -> bool:
        """Whether another process or thread is waiting for one of these devices."""
        return any(set(request.among) & set(self.devices) for request in self._folder.waiting())

    def release(self) -> None:
        """Close, never unlock: whoever inherited a descriptor keeps the device until it ends."""
        while self.descriptors:
            os.close(self.descriptors.pop())


def acquire(
    host: Host,
    vendor: str,
    count: int,
    *,
    before_waiting: Callable[[], None],
    cancelled: Callable[[], bool] = lambda: False,
) -> Lease:
    """Take `count` fit devices at once, waiting for them if need be.

    `before_waiting` is called once, before the first wait. If `cancelled` says so during a wait,
    this raises `WaitCancelledError`, which is an `InfraError`.
    """
    present = cpu_host().devices if vendor == "cpu" else host.devices
    devices = [device for device in present if device.vendor == vendor]
    if count > 1:
        # CUDA gives a process one MIG slice, and slices cannot reach each other.
        devices = [device for device in devices if not device.is_mig_slice]
    if len(devices) < count:
        raise InfraError(
            f"it needs {count} whole {vendor} devices, and {host.name} has {len(devices)}",
            "hardware",
        )
    return _Search(devices, count, cache(before_waiting), cancelled).run()


class _Search:
    def __init__(
        self,
        devices: list[Device],
        count: int,
        before_waiting: Callable[[], None],
        cancelled: Callable[[], bool],
    ) -> None:
        self._devices = devices
        self._count = count
        self._before_waiting = before_waiting
        self._cancelled = cancelled
        self._folder = LockFolder()
        self._held: dict[str, int] = {}
        self._rejected: dict[str, str] = {}

    def run(self) -> Lease:
        try:
            while len(usable := self._usable()) >= self._count:
                self._take(DeviceRequest(usable, self._count))
                unfit = self._settle()
                if not unfit:
                    devices = [device for device in self._devices if device.id in self._held]
                    return Lease(self._folder, devices, [self._held.pop(d.id) for d in devices])
                self._rejected |= unfit
                self._give_up(list(self._held))
        finally:
            self._give_up(list(self._held))
        faults = "; ".join(f"GPU {name} {fault}" for name, fault in self._rejected.items())
        raise InfraError(faults, "hardware")

    def _usable(self) -> tuple[str, ...]:
        return tuple(device.id for device in self._devices if device.id not in self._rejected)

    def _take(self, request: DeviceRequest) -> None:
        taken = self._folder.try_take(request, self._cancelled)
        if taken is None:
            self._before_waiting()
            taken = self._folder.queue_for(request, self._cancelled)
        self._held = taken

    def _settle(self) -> dict[str, str]:
        """Wait for the held devices' memory. Returns what is wrong with those that stay unfit."""
        patience = number_setting("NIGHTOWL_MEMORY_WAIT_SECONDS", MEMORY_WAIT_SECONDS)
        deadline = time.monotonic() + patience
        while True:
            complaints = read_complaints(self._devices)
            unfit = {name: complaints[name] for name in self._held if name in complaints}
            if not unfit:
                return {}
            if self._swap(next(iter(unfit)), complaints):
                continue
            if broken := {name: fault.text for name, fault in unfit.items() if not fault.may_pass}:
                return broken
            if time.monotonic() >= deadline:
                return {name: f"{fault.text} after {patience:g} s" for name, fault in unfit.items()}
            self._before_waiting()
            pause(MEMORY_POLL_SECONDS, self._cancelled)

    def _swap(self, unfit: str, complaints: dict[str, Complaint]) -> bool:
        """Trade a held device for a fit one, if one is free this moment."""
        fit = (d.id for d in self._devices if d.id not in complaints and d.id not in self._held)
        taken = self._folder.try_take(DeviceRequest(tuple(fit), 1), self._cancelled)
        if taken:
            self._held |= taken
            self._give_up([unfit])
        return bool(taken)

    def _give_up(self, names: list[str]) -> None:
        for name in names:
            os.close(self._held.pop(name))
