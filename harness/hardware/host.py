"""A host and its devices, as plain records."""

import os
import platform
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import msgspec

from harness.hardware.processor import read_processor

Vendor = Literal["cpu", "nvidia", "amd"]
Platform = Literal["linux", "wsl"]

GIB = 1024**3


class Device(msgspec.Struct, frozen=True, kw_only=True):
    vendor: Vendor
    # The same in every process and container of the host: it names the device's lock.
    id: str
    name: str
    architecture: str | None = None
    total_memory_bytes: int | None = None
    # How the vendor's *_VISIBLE_DEVICES variable names it.
    selector: str = ""
    # The probe that found it, which is also the one to ask about its state.
    source: str = ""

    @property
    def is_mig_slice(self) -> bool:
        return self.id.startswith("MIG-")

    def __str__(self) -> str:
        memory = self.total_memory_bytes and f"{self.total_memory_bytes / GIB:.1f} GiB"
        details = ", ".join(detail for detail in (self.architecture, memory) if detail)
        return f"{self.name} ({details})" if details else self.name


class Host(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    platform: Platform
    devices: tuple[Device, ...]
    facts: dict[str, str]

    @property
    def instruction_sets(self) -> list[str]:
        return self.facts.get("instruction_sets", "").split()

    @property
    def hardware(self) -> str:
        """Equal for hosts on which an engine should be equally fast."""
        names = ", ".join(sorted({device.name for device in self.devices}))
        if not any(device.vendor == "cpu" for device in self.devices):
            return names
        return ", ".join([f"{names} with {self.facts.get('cores')} cores", *self.instruction_sets])


def cpu_host() -> Host:
    """This host with the CPU as its one device. No tool is run."""
    system = platform.uname()
    name, instruction_sets = read_processor()
    processor = name or system.machine
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cpu = Device(
        vendor="cpu",
        id="cpu",
        name=processor,
        architecture=system.machine,
        total_memory_bytes=memory,
    )
    return Host(
        name=system.node,
        platform="wsl" if _is_wsl(system.release) else "linux",
        devices=(cpu,),
        facts={
            "processor": processor,
            "instruction_sets": " ".join(instruction_sets),
            "cores": str(os.cpu_count()),
            "host_memory": f"{memory / GIB:.0f} GiB",
            "kernel": system.release,
        },
    )


def describe(devices: Iterable[Device]) -> str:
    """`2 x NVIDIA L4 (sm_89, 22.5 GiB)`, for each kind of device."""
    counts = Counter(map(str, devices))
    return " and ".join(f"{count} x {kind}" for kind, count in counts.items())


def _is_wsl(kernel_release: str) -> bool:
    """Stock kernels read `5.15.167.4-microsoft-standard-WSL2`; one built by hand need not."""
    return "microsoft" in kernel_release.casefold() or bool(os.environ.get("WSL_DISTRO_NAME"))
