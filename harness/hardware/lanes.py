"""Which lane a host belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from harness.hardware.host import Host, Platform, Vendor, cpu_host
from nightowl_base.errors import InfraError, InputError, suggestion


class LaneHardware(BaseModel):
    """What a host must have to belong to a lane. A key that is left out matches anything."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vendor: Vendor
    device: str | None = Field(default=None, min_length=1)
    architecture: str | None = Field(default=None, min_length=1)
    min_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    platform: Platform | None = None
    devices: int | None = Field(default=None, ge=1)


@dataclass(frozen=True)
class LaneChoice:
    name: str
    host: Host
    note: str | None = None


def choose_lane(
    lanes: Mapping[str, LaneHardware], requested: str | None, *, engine_python: Path | None = None
) -> LaneChoice:
    if requested is not None and requested not in lanes:
        raise InputError(f'the matrix has no lane "{requested}"{suggestion(requested, lanes)}')
    if requested is not None and lanes[requested].vendor != "cpu":
        raise InfraError(f'this host is not lane "{requested}"', "hardware")
    name = requested or next((name for name in lanes if lanes[name].vendor == "cpu"), "cpu")
    return LaneChoice(name, cpu_host())
