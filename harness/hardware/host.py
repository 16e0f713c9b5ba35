"""A host and its devices, as plain records."""

import os
import platform
from pathlib import Path
from typing import Literal

import msgspec

Vendor = Literal["cpu", "nvidia", "amd"]
Platform = Literal["linux", "wsl"]

GIB = 1024**3
CPU_ID = "cpu"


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

    def __str__(self) -> str:
        memory = self.total_memory_bytes and f"{self.total_memory_bytes / GIB:.1f} GiB"
        details = ", ".join(detail for detail in (self.architecture, memory) if detail)
        return f"{self.name} ({details})" if details else self.name


class Host(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    platform: Platform
    devices: tuple[Device, ...]
    facts: dict[str, str]


def cpu_host() -> Host:
    """This host with the CPU as its one device. No tool is run."""
    system = platform.uname()
    processor = _processor_name() or system.machine
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cpu = Device(
        vendor="cpu",
        id=CPU_ID,
        name=processor,
        architecture=system.machine,
        total_memory_bytes=memory,
    )
    return Host(
        name=system.node,
        platform=platform_of(system.release),
        devices=(cpu,),
        facts={
            "processor": processor,
            "cores": str(os.cpu_count()),
            "host_memory": f"{memory / GIB:.0f} GiB",
            "kernel": system.release,
        },
    )


def platform_of(kernel_release: str) -> Platform:
    """WSL's kernels are named like `5.15.167.4-microsoft-standard-WSL2`; vLLM looks there too."""
    return "wsl" if "microsoft" in kernel_release.casefold() else "linux"


def _processor_name() -> str | None:
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as lines:
            names = (line.partition(":")[2] for line in lines if line.startswith("model name"))
            return next(names, "").strip()
    except OSError:
        return None
