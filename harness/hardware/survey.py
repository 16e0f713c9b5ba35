"""Try each vendor's probes in turn, and keep what was found and how."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from harness.hardware.host import Host, Vendor, cpu_host, describe
from harness.hardware.probes import amd_smi, engine_torch, nvidia_smi, nvml, rocm_smi, rocminfo
from harness.hardware.probes.base import Gpu, Inventory, ProbeError, ToolMissingError
from harness.hardware.visibility import MASKS, visible_gpus
from nightowl_base.errors import InputError, suggestion

Probe = Callable[[], Inventory]

# The best informed first.
PROBES: dict[Vendor, dict[str, Probe]] = {
    "nvidia": {nvml.NAME: nvml.read, nvidia_smi.NAME: nvidia_smi.read},
    "amd": {amd_smi.NAME: amd_smi.read, rocm_smi.NAME: rocm_smi.read, rocminfo.NAME: rocminfo.read},
}


@dataclass(frozen=True)
class ProbeResult:
    probe: str
    vendor: Vendor
    status: Literal["found", "empty", "missing", "failed"]
    detail: str


@dataclass
class HardwareSurvey:
    host: Host
    # Only those that *_VISIBLE_DEVICES leaves.
    gpus: list[Gpu] = field(default_factory=list)
    drivers: dict[Vendor, str] = field(default_factory=dict)
    results: list[ProbeResult] = field(default_factory=list)
    # A phrase for each vendor that has GPUs which the user's variables hide.
    hidden: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[ProbeResult]:
        """The failed probes that no other of their vendor made up for."""
        found = {result.vendor for result in self.results if result.status == "found"}
        return [r for r in self.results if r.status == "failed" and r.vendor not in found]

    def summary(self) -> str:
        """What was found, to follow "this host has"."""
        gpus = describe(gpu.device for gpu in self.gpus) or "no visible GPU"
        place = " under WSL" if self.host.platform == "wsl" else ""
        reasons = [*self.hidden, *(f"{r.probe} {r.detail}" for r in self.failures)]
        return gpus + place + (f" ({'; '.join(reasons)})" if reasons else "")

    def try_probe(self, vendor: Vendor, name: str, probe: Probe) -> bool:
        try:
            inventory = probe()
        except ToolMissingError:
            result = ProbeResult(name, vendor, "missing", "is not installed")
        except ProbeError as error:
            result = ProbeResult(name, vendor, "failed", str(error))
        else:
            self._add(vendor, inventory)
            seen = describe(gpu.device for gpu in inventory.gpus)
            status: Literal["found", "empty"] = "found" if seen else "empty"
            result = ProbeResult(name, vendor, status, f"found {seen or 'no GPU'}")
        self.results.append(result)
        return result.status == "found"

    def _add(self, vendor: Vendor, inventory: Inventory) -> None:
        visible = visible_gpus(vendor, inventory.gpus, os.environ)
        self.gpus += visible
        if inventory.driver:
            self.drivers[vendor] = inventory.driver
        if hidden := len(inventory.gpus) - len(visible):
            masks = [f'{name}="{os.environ[name]}"' for name in MASKS[vendor] if name in os.environ]
            self.hidden.append(f"{hidden} hidden by {' and '.join(masks)}")


def take_survey(
    vendors: Iterable[Vendor] = PROBES, engine_python: Path | None = None
) -> HardwareSurvey:
    survey = HardwareSurvey(cpu_host())
    allowed = _allowed_probes()
    for vendor in vendors:
        probes = dict(PROBES[vendor])
        # It takes seconds, so only where nothing else can tell.
        if vendor == "amd" and survey.host.platform == "wsl" and engine_python and not survey.gpus:
            probes[engine_torch.NAME] = partial(engine_torch.read, engine_python)
        for name, probe in probes.items():
            if name in allowed and survey.try_probe(vendor, name, probe):
                break
    return survey


def _allowed_probes() -> list[str]:
    known = [*(name for probes in PROBES.values() for name in probes), engine_torch.NAME, "none"]
    named = os.environ.get("NIGHTOWL_GPU_PROBES", "").casefold().replace(",", " ").split()
    for name in named:
        if name not in known:
            raise InputError(f'NIGHTOWL_GPU_PROBES names "{name}"{suggestion(name, known)}')
    return named or known
