from dataclasses import replace

import msgspec
import pytest

from harness.hardware.host import Host
from harness.hardware.lanes import LaneHardware, choose_lane
from nightowl_base.errors import InfraError, InputError
from tests.support.gpus import A100, INTEGRATED, L4, L40S, MI300X, RADEON, RTX_A1000

LANES = {
    "cpu": LaneHardware(vendor="cpu"),
    "l4": LaneHardware(vendor="nvidia", device="L4", architecture="sm_89"),
    "a100": LaneHardware(vendor="nvidia", device="a100", min_memory_gib=79),
    "mi300": LaneHardware(vendor="amd", device="MI300X", architecture="gfx942", platform="linux"),
    "wsl-rocm": LaneHardware(vendor="amd", platform="wsl", min_memory_gib=16),
}


@pytest.mark.parametrize(
    ("cards", "options", "lane", "count"),
    [
        ([], {}, "cpu", 1),
        ([L4, L40S, L4], {}, "l4", 2),
        ([L4], {"old": True}, "l4", 1),
        ([A100], {}, "a100", 1),
        ([replace(MI300X, name="AMD Instinct MI300X VF"), INTEGRATED], {}, "mi300", 1),
        ([INTEGRATED, RADEON], {"wsl": True}, "wsl-rocm", 1),
    ],
)
def test_a_host_finds_its_lane(install, cards, options, lane, count):
    install(*cards, **options)
    choice = choose_lane(LANES, None)
    assert (choice.name, len(choice.host.devices), choice.note) == (lane, count, None)
    assert msgspec.json.decode(msgspec.json.encode(choice.host), type=Host) == choice.host


@pytest.mark.parametrize(
    "card",
    [
        L40S,
        RTX_A1000,
        RADEON,
        replace(L4, architecture="9.0"),
        replace(A100, name="NVIDIA A100-SXM4-40GB", total_mib=40960),
        replace(A100, mig=("7g.80gb",)),
    ],
    ids=lambda card: card.name,
)
def test_a_gpu_of_no_lane_runs_cpu_and_says_so(install, card):
    install(card)
    choice = choose_lane(LANES, None)
    assert (choice.name, choice.host.devices[0].vendor) == ("cpu", "cpu")
    assert card.name in choice.note
    assert "no GPU was checked" in choice.note


def test_the_lane_that_says_most_wins_and_then_the_one_that_the_host_fills(install):
    install(L4, L4)
    lanes = {"any": LaneHardware(vendor="nvidia")}
    lanes |= {f"x{n}": LaneHardware(vendor="nvidia", device="L4", devices=n) for n in (4, 1, 2)}
    choice = choose_lane(lanes, None)
    assert choice.name == "x2"
    assert (choice.host.facts["device"], choice.host.facts["driver"]) == ("NVIDIA L4", "580.82.07")


def test_a_failed_probe_is_never_silent(install):
    install(L4).fail("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch", 18)
    assert "version mismatch" in choose_lane(LANES, None).note
    with pytest.raises(InfraError, match="version mismatch") as raised:
        choose_lane(LANES, "l4")
    assert raised.value.kind == "hardware"


@pytest.mark.parametrize(("lane", "lack"), [("a100", 'device "a100"'), ("mi300", "an AMD GPU")])
def test_asking_for_another_lane_says_what_was_found(install, lane, lack):
    install(L4)
    with pytest.raises(InfraError, match=f'not lane "{lane}", which needs {lack}.* 1 x NVIDIA L4'):
        choose_lane(LANES, lane)


def test_hidden_gpus_are_named(install, monkeypatch):
    install(L4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InfraError, match='1 hidden by CUDA_VISIBLE_DEVICES=""'):
        choose_lane(LANES, "l4")


def test_asking_for_cpu_probes_nothing(install):
    gpus = install(L4)
    (gpus.folder / "bin/nvidia-smi").write_text('#!/bin/sh\ntouch "$0.ran"\n')
    assert choose_lane(LANES, "cpu").note is None
    assert not (gpus.folder / "bin/nvidia-smi.ran").exists()


def test_an_unknown_lane_gets_a_suggestion():
    with pytest.raises(InputError, match='no lane "L40"; did you mean "l4"'):
        choose_lane(LANES, "L40")


def test_with_no_lane_to_fall_back_on_nothing_runs(install):
    install()
    with pytest.raises(InfraError, match="no cpu lane"):
        choose_lane({"l4": LANES["l4"]}, None)
