"""Which lane a host belongs to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field

from harness.hardware.host import GIB, Device, Host, Platform, Vendor, cpu_host
from harness.hardware.survey import HardwareSurvey, take_survey
from nightowl_base.errors import InfraError, InputError, suggestion

VENDOR_NAMES = {"cpu": "CPU", "nvidia": "NVIDIA", "amd": "AMD"}


class LaneHardware(BaseModel):
    """What a host must have to belong to a lane. A key that is left out matches anything."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    vendor: Vendor
    """nvidia or amd: the GPU's maker. A cpu lane matches every host, whatever its other keys."""
    device: str | None = Field(default=None, min_length=1)
    """Words of the GPU's name, whole and in any case: L4 does not match an L40S, and MI300X matches
    `MI300X VF`. A MIG slice matches only if the words include MIG.
    """
    architecture: str | None = Field(default=None, min_length=1)
    """The GPU's, such as sm_89 or gfx942. If an old driver does not tell it, a matching `device` is
    enough.
    """
    min_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The GPU's least total memory; an L4 has 22.5. It keeps an integrated GPU out of a lane."""
    platform: Platform | None = None
    """wsl if the kernel's name has `microsoft` or WSL_DISTRO_NAME is set; otherwise linux."""
    devices: int | None = Field(default=None, ge=1)
    """The most GPUs that a check may ask for. A host with fewer still belongs to the lane, and a
    check that needs more is `infra` there.
    """


@dataclass(frozen=True)
class LaneChoice:
    name: str
    # With only the devices that match the lane.
    host: Host
    # For the verdict: why `cpu` runs on a host that has a GPU, or may have one.
    note: str | None = None


@dataclass(frozen=True)
class LaneMatch:
    devices: tuple[Device, ...]
    # Why the lane matches or, with no devices, why not.
    reason: str


def choose_lane(
    lanes: Mapping[str, LaneHardware], requested: str | None, *, engine_python: Path | None = None
) -> LaneChoice:
    if requested is None:
        return _choose_by_hardware(lanes, take_survey(engine_python=engine_python))
    if requested not in lanes:
        raise InputError(f'the matrix has no lane "{requested}"{suggestion(requested, lanes)}')
    lane = lanes[requested]
    if lane.vendor == "cpu":
        return LaneChoice(requested, cpu_host())
    survey = take_survey([lane.vendor], engine_python)
    match = match_lane(lane, survey)
    if match.devices:
        return LaneChoice(requested, _lane_host(survey, match.devices))
    if not survey.gpus and not survey.failures:
        # Say what the host has instead.
        survey = take_survey()
    raise InfraError(
        f'this host is not lane "{requested}", which {match.reason}. It has {survey.summary()}. '
        "See `nightowl doctor`.",
        "hardware",
    )


def own_lane(lanes: Mapping[str, LaneHardware], survey: HardwareSurvey) -> str | None:
    """The host's lane; None if it has a GPU that matches none, or may have one."""
    matches = {name: match_lane(lane, survey) for name, lane in lanes.items()}
    fitting = [name for name in lanes if lanes[name].vendor != "cpu" and matches[name].devices]
    if fitting:
        return max(fitting, key=lambda name: _closeness(lanes[name], len(matches[name].devices)))
    return None if survey.gpus or survey.failures else cpu_lane(lanes)


def cpu_lane(lanes: Mapping[str, LaneHardware]) -> str | None:
    """The lane to fall back on. With no matrix, and so no lanes, it is `cpu`."""
    names = [name for name, lane in lanes.items() if lane.vendor == "cpu"]
    return "cpu" if "cpu" in names or not lanes else next(iter(names), None)


def match_lane(lane: LaneHardware, survey: HardwareSurvey) -> LaneMatch:
    if lane.vendor == "cpu":
        return LaneMatch(survey.host.devices, "runs anywhere")
    vendor = VENDOR_NAMES[lane.vendor]
    devices = [gpu.device for gpu in survey.gpus if gpu.device.vendor == lane.vendor]
    if not devices:
        return LaneMatch((), f"needs an {vendor} GPU")
    if lane.platform not in (None, survey.host.platform):
        return LaneMatch((), f"needs platform {lane.platform}, not {survey.host.platform}")
    fitting = tuple(device for device in devices if not _shortfalls(lane, device))
    if not fitting:
        closest = min((_shortfalls(lane, device) for device in devices), key=len)
        return LaneMatch((), f"needs {' and '.join(closest)}")
    memory = f"at least {lane.min_memory_gib:g} GiB" if lane.min_memory_gib else None
    met = (vendor, lane.device, lane.architecture, memory, lane.platform)
    return LaneMatch(fitting, ", ".join(filter(None, met)))


def names_device(wanted: str, device: Device) -> bool:
    """Every word of `wanted` is a whole word of the name: an L40S is no L4."""
    words = set(name_words(wanted))
    # A slice carries its GPU's name, and has a fraction of its memory and speed.
    return words <= set(name_words(device.name)) and ("mig" in words or not device.is_mig_slice)


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _shortfalls(lane: LaneHardware, device: Device) -> list[str]:
    lacking = []
    if lane.device and not names_device(lane.device, device):
        lacking.append(f'device "{lane.device}"' + (" without MIG" if device.is_mig_slice else ""))
    # An old driver does not tell the architecture; a matching name then vouches for it.
    excused = device.architecture is None and lane.device
    wanted, found = (name_words(name or "") for name in (lane.architecture, device.architecture))
    if wanted and not excused and "".join(wanted) != "".join(found):
        lacking.append(f"architecture {lane.architecture}")
    if lane.min_memory_gib and (device.total_memory_bytes or 0) < lane.min_memory_gib * GIB:
        lacking.append(f"at least {lane.min_memory_gib:g} GiB")
    return lacking


def _closeness(lane: LaneHardware, present: int) -> tuple[int, int]:
    """The lane that says most wins, then the largest that the host can fill, then the first."""
    stated = (lane.device, lane.architecture, lane.min_memory_gib, lane.platform)
    count = lane.devices or 1
    return sum(key is not None for key in stated), count if count <= present else -count


def _choose_by_hardware(lanes: Mapping[str, LaneHardware], survey: HardwareSurvey) -> LaneChoice:
    if (name := own_lane(lanes, survey)) is not None:
        devices = match_lane(lanes[name], survey).devices if lanes else survey.host.devices
        return LaneChoice(name, _lane_host(survey, devices))
    cause = "No lane matches" if survey.gpus or not survey.failures else "A GPU probe failed on"
    finding = f"{cause} this host, which has {survey.summary()}"
    if (name := cpu_lane(lanes)) is None:
        advice = "The matrix has no cpu lane to fall back on; see `nightowl doctor`."
        raise InfraError(f"{finding}. {advice}", "hardware")
    note = f'{finding}, so lane "{name}" ran and no GPU was checked. See `nightowl doctor`.'
    return LaneChoice(name, survey.host, note)


def _lane_host(survey: HardwareSurvey, devices: Sequence[Device]) -> Host:
    first = devices[0]
    if first.vendor == "cpu":
        return survey.host
    memory = first.total_memory_bytes
    facts = {
        "device": first.name,
        "architecture": first.architecture,
        "device_memory": f"{memory / GIB:.1f} GiB" if memory else None,
        "driver": survey.drivers.get(first.vendor),
    }
    known = {name: value for name, value in facts.items() if value}
    return replace(survey.host, devices=tuple(devices), facts=survey.host.facts | known)
