"""What `nightowl doctor` has to say of a host."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness.engine.build import Build
from harness.engine.resolve import resolve_build, with_users_engine
from harness.engine.spec import EngineSpec
from harness.hardware.health import complaint_about
from harness.hardware.host import GIB, Device, Platform
from harness.hardware.lanes import LaneHardware, cpu_lane, match_lane, name_words, own_lane
from harness.hardware.probes.base import Gpu
from harness.hardware.survey import HardwareSurvey, ProbeResult, take_survey
from harness.matrix.source_check import SourceCheckup
from nightowl_base.errors import InputError

_BRANDS = {"nvidia", "amd", "tesla", "geforce", "instinct", "radeon"}
# Cards of one model differ by a few percent, with the driver and with ECC on or off.
_MEMORY_MARGIN = 0.9


@dataclass(frozen=True)
class GpuRow:
    device: Device
    used_bytes: int | None
    state: str


@dataclass(frozen=True)
class LaneRow:
    name: str
    matches: bool
    reason: str


@dataclass(frozen=True)
class Checkup:
    lane: str | None
    verdict: str
    host: str
    platform: Platform
    facts: dict[str, str]
    probes: list[ProbeResult]
    gpus: list[GpuRow]
    lanes: list[LaneRow]
    warnings: list[str]
    # A line for the matrix's `lanes`, if a GPU matches none.
    lane_to_add: str | None
    source: SourceCheckup | None = None


def examine(lanes: Mapping[str, LaneHardware], engine: str | None) -> Checkup:
    """`engine` is the user's own vLLM, if they named one."""
    warnings = []
    try:
        build = _users_build(engine) if engine else None
    except InputError as error:
        build = None
        warnings.append(f"The engine cannot be used: {error}")
    survey = take_survey(engine_python=build.python if build else None)
    lane = own_lane(lanes, survey)
    matches = {name: match_lane(hardware, survey) for name, hardware in lanes.items()}
    warnings += [f"Not every GPU is visible: {phrase}." for phrase in survey.hidden]
    warnings += [f"{result.probe} {result.detail}" for result in survey.failures]
    if lanes and lane and (due := lanes[lane].devices or 1) > len(matches[lane].devices):
        present = len(matches[lane].devices)
        warnings.append(
            f'Lane "{lane}" has {due} devices and this host {present}: '
            "a check that needs more will be infra here."
        )
    if survey.host.platform == "wsl" and not survey.gpus and build is None:
        warnings.append("To ask the engine's torch for a GPU, name the engine with --engine.")
    facts = {f"{vendor}_driver": version for vendor, version in survey.drivers.items()}
    if build:
        facts["engine"] = f"vLLM {build.version} ({build.launcher[0]})"
    return Checkup(
        lane=lane,
        verdict=_verdict(lane, lanes, survey),
        host=survey.host.name,
        platform=survey.host.platform,
        facts=survey.host.facts | facts,
        probes=survey.results,
        gpus=[GpuRow(gpu.device, gpu.used_bytes, _state(gpu)) for gpu in survey.gpus],
        lanes=[LaneRow(name, bool(match.devices), match.reason) for name, match in matches.items()],
        warnings=warnings,
        lane_to_add=_lane_to_add(survey, lanes) if lane is None and survey.gpus else None,
    )


def _users_build(engine: str) -> Build:
    spec = with_users_engine(EngineSpec(), engine)
    # A named engine is never installed, so the vendor and the callbacks go unused.
    return resolve_build(spec, "cpu", Path.cwd(), os.environ, lambda _: None, lambda _: None)


def _verdict(lane: str | None, lanes: Mapping[str, LaneHardware], survey: HardwareSurvey) -> str:
    if lane is not None:
        return f'This host is lane "{lane}": it has {survey.summary()}.'
    fallback = cpu_lane(lanes)
    outcome = f'runs "{fallback}"' if fallback else "has no cpu lane to fall back on"
    return (
        f"This host matches no lane: it has {survey.summary()}.\n"
        f"Without --lane, `nightowl run` {outcome}."
    )


def _state(gpu: Gpu) -> str:
    if complaint := complaint_about(gpu):
        return complaint.text
    memory = "memory in use unknown" if gpu.used_bytes is None else "idle"
    errors = "ECC errors unknown" if gpu.uncorrected_errors is None else "no uncorrected errors"
    return f"{memory}, {errors}"


def _lane_to_add(survey: HardwareSurvey, taken: Mapping[str, LaneHardware]) -> str:
    # The largest, so that an integrated GPU beside it is passed over.
    best = max((gpu.device for gpu in survey.gpus), key=lambda gpu: gpu.total_memory_bytes or 0)
    words = [word for word in re.findall(r"[\w.-]+", best.name) if word.casefold() not in _BRANDS]
    lane = LaneHardware(
        vendor=best.vendor,
        device=" ".join(words) if words not in ([], ["GPU"]) else None,
        architecture=best.architecture,
        min_memory_gib=math.floor((best.total_memory_bytes or 0) * _MEMORY_MARGIN / GIB) or None,
        platform="wsl" if survey.host.platform == "wsl" else None,
    )
    keys = lane.model_dump(exclude_none=True) | {"devices": len(match_lane(lane, survey).devices)}
    if lane.min_memory_gib:
        keys["min_memory_gib"] = int(lane.min_memory_gib)
    name = "-".join(name_words(f"{lane.platform or ''} {lane.device or best.vendor}"))
    while name in taken:
        name += "-2"
    line = yaml.safe_dump({name: keys}, default_flow_style=None, sort_keys=False, width=1000)
    return line.strip()
