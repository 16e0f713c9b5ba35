"""A lease: the sole use of some of a host's devices."""

import os
from collections.abc import Callable

from harness.hardware.host import Device, Host, cpu_host
from harness.hardware.locks import LockFolder, Request
from nightowl_base.errors import InfraError


class Lease:
    def __init__(self, folder: LockFolder, devices: list[Device], descriptors: list[int]) -> None:
        self._folder = folder
        self.devices = [device.id for device in devices]
        self.environment: dict[str, str] = {}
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
    """Raises `WaitCancelledError`, an `InfraError`, once `cancelled` says so during a wait."""
    present = cpu_host().devices if vendor == "cpu" else host.devices
    devices = {device.id: device for device in present if device.vendor == vendor}
    if len(devices) < count:
        raise InfraError(f"needs {count} devices; {host.name} has {len(devices)}", "hardware")
    folder = LockFolder()
    taken = folder.take(Request(tuple(devices), count), before_waiting, cancelled)
    return Lease(folder, [devices[name] for name in taken], list(taken.values()))
