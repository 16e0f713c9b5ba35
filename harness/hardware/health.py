"""Whether a GPU is fit for the next engine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.hardware.host import GIB, Device, cpu_host
from harness.hardware.probes import amd_smi, nvidia_smi, nvml, rocm_smi
from harness.hardware.probes.base import Gpu, ProbeError, ToolMissingError
from harness.hardware.settings import number_setting
from harness.hardware.survey import PROBES
from nightowl_base.errors import InfraError

# What vLLM's own tests allow between servers: an idle MI300 keeps about 2.5 GiB.
IDLE_GIB = {"nvidia": 2, "amd": 4}
_PROBES_WITH_STATE = (nvml.NAME, nvidia_smi.NAME, amd_smi.NAME, rocm_smi.NAME)


@dataclass(frozen=True)
class Complaint:
    text: str
    # Memory comes back once its owner has ended. Errors stay until the GPU is reset.
    may_pass: bool


def complaint_about(gpu: Gpu | None) -> Complaint | None:
    if gpu is None:
        return Complaint("is no longer listed by its driver", may_pass=False)
    if gpu.uncorrected_errors:
        return Complaint(f"has uncorrected ECC errors ({gpu.uncorrected_errors})", may_pass=False)
    # Under WSL the figure includes what Windows holds, which no wait brings back.
    usual = math.inf if cpu_host().platform == "wsl" else IDLE_GIB[gpu.device.vendor]
    idle_gib = number_setting("NIGHTOWL_IDLE_MEMORY_GIB", usual)
    if gpu.used_bytes is not None and gpu.used_bytes > idle_gib * GIB:
        used = f"{gpu.used_bytes / GIB:.1f} GiB in use, over the {idle_gib:g} GiB of an idle one"
        return Complaint(f"is occupied ({used})", may_pass=True)
    return None


def read_complaints(devices: Sequence[Device]) -> dict[str, Complaint]:
    """What is wrong with which of these devices of one vendor, now."""
    if not devices or devices[0].source not in _PROBES_WITH_STATE:
        return {}
    source = devices[0].source
    try:
        gpus = {gpu.device.id: gpu for gpu in PROBES[devices[0].vendor][source]().gpus}
    except (ProbeError, ToolMissingError) as error:
        cause = str(error) or "is no longer installed"
        raise InfraError(f"cannot read the GPUs' state: {source} {cause}", "hardware") from None
    complaints = {device.id: complaint_about(gpus.get(device.id)) for device in devices}
    return {name: complaint for name, complaint in complaints.items() if complaint}
