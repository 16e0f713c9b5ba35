"""The GPU paths of a run, against stand-in tools and a stand-in engine."""

import json
import sys

import pytest

from harness.hardware.health import complaint_about
from harness.hardware.host import Device
from harness.hardware.probes.base import Gpu
from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import command_check, model_check, write_matrix
from tests.support.gpus import L4, RADEON, FakeGpus
from tests.support.stand_in_torch import TORCH

L4_LANE = {"l4": {"vendor": "nvidia", "device": "L4", "devices": 4}, "cpu": {"vendor": "cpu"}}

# Fails if a process that still lives has claimed one of its devices. One attempt kills its worker.
CLAIM = """
import fcntl, os, sys, time
claims = [open("claim-" + device, "w") for device in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
for claim in claims:
    fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
if sys.argv[1:]:
    import signal
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.kill(int(open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]), 9)
time.sleep(1 if sys.argv[1:] else 0.15)
"""


@pytest.mark.slow
def test_eight_workers_never_share_one_of_four_devices(nightowl, tmp_path):
    killer = command_check(CLAIM, lanes=["l4"])
    killer["command"].append("kill the worker")
    checks = {
        "one": command_check(CLAIM, lanes=["l4"], repeat=12),
        "killer": killer,
        "two": command_check(CLAIM, lanes=["l4"], repeat=8, devices=2),
    }
    write_matrix(tmp_path, checks, L4_LANE)
    gpus = FakeGpus(tmp_path / "gpus", [L4] * 4)

    result = nightowl("run", "--json", "-j", 8, env=gpus.environment)

    attempts = result.json["attempts"]
    assert [a["check"] for a in attempts if a["outcome"] != "passed"] == ["killer"]
    assert [len(a["devices"]) for a in attempts if a["check"] == "two"] == [2] * 8
    assert {device for a in attempts for device in a["devices"]} == set(map(gpus.id, range(4)))


def test_a_lane_that_this_host_is_not(nightowl, tmp_path):
    write_matrix(tmp_path, {"a": command_check("", lanes=["l4", "cpu"])}, L4_LANE)
    env = FakeGpus(tmp_path / "gpus", [RADEON]).environment

    refused, unnamed = nightowl("run", "--lane", "l4", env=env), nightowl("run", "--json", env=env)

    assert refused.status == 3
    assert "Radeon" in refused.err
    assert (unnamed.status, unnamed.json["lane"]) == (0, "cpu")
    assert "Radeon" in unnamed.json["summary"]


def test_a_device_with_uncorrected_errors_is_infra(nightowl, tmp_path):
    gpus = FakeGpus(tmp_path / "gpus", [L4])
    gpus.change(0, errors=2)
    check = command_check("", lanes=["l4"])
    attempt, _ = attempt_of(nightowl, check, lanes=L4_LANE, lane="l4", env=gpus.environment)
    assert (attempt.outcome, attempt.kind) == ("infra", "hardware")


def test_a_cap_holds_real_ballast_and_scales_the_engines_share(nightowl, tmp_path, journal):
    check = model_check("load", tmp_path, "{args}", host_memory_gib=0.25, memory_cap_gib=0.125)
    check["engine"]["dialect"] = "vllm"

    attempt, bundle = attempt_of(nightowl, check)

    assert attempt.outcome == "passed"
    assert journal.starts()[0]["arguments"][-2:] == ["--gpu-memory-utilization", "0.46"]
    assert "approximation" in attempt.notes[0]
    report = json.loads(bundle.log_path(attempt, "cap").with_suffix(".json").read_text())
    assert report["devices"][0]["taken_bytes"] == 128 << 20


@pytest.mark.parametrize(
    ("logged", "outcome"), [("TRITON_ATTN", "passed"), ("ROCM_ATTN", "failed")]
)
def test_the_attention_back_end_is_confirmed_in_the_log(
    nightowl, tmp_path, journal, logged, outcome
):
    log = ["--say", f"INFO [rocm.py:480] Using {logged} attention backend out of potential"]
    check = model_check("load", tmp_path, *log, server_args="--attention-backend TRITON_ATTN")
    assert attempt_of(nightowl, check)[0].outcome == outcome


@pytest.mark.parametrize(("picked", "status"), [("rocm", "verified"), ("unspecified", "failed")])
def test_the_engine_itself_must_pick_rocm_under_wsl(nightowl, tmp_path, picked, status):
    site = tmp_path / "site"
    (site / "vllm").mkdir(parents=True)
    (site / "vllm/__init__.py").write_text("__version__ = '1.0'")
    (site / "vllm/platforms.py").write_text(
        f"class current_platform:\n    class _enum:\n        name = {picked.upper()!r}\n"
    )
    (site / "torch.py").write_text(TORCH.format(hip="7.2", count=1, free=24))
    env = FakeGpus(tmp_path / "gpus", [RADEON], wsl=True).environment | {"PYTHONPATH": str(site)}
    check = {"kind": "platform", "lanes": ["wsl"], "engine": {"python": sys.executable}}
    lanes = {"wsl": {"vendor": "amd", "platform": "wsl"}}

    attempt, _ = attempt_of(nightowl, check, lanes=lanes, lane="wsl", env=env)

    assert steps_of(attempt) == {"platform": status}
    assert attempt.kind == (None if picked == "rocm" else "platform_detection")


def test_a_check_that_needs_a_larger_device_is_skipped(nightowl, tmp_path):
    env = FakeGpus(tmp_path / "gpus", [L4]).environment
    checks = (command_check("", lanes=["l4"], min_memory_gib=gib) for gib in (22, 23))
    fits, too_large = (
        attempt_of(nightowl, c, lanes=L4_LANE, lane="l4", env=env)[0] for c in checks
    )
    assert (fits.outcome, too_large.outcome) == ("passed", "skipped")
    assert "needs a device of 23 GiB, and this has 22.5" in too_large.message


@pytest.mark.parametrize(("distribution", "is_occupied"), [("Ubuntu", False), ("", True)])
def test_what_the_desktop_holds_under_wsl_does_not_occupy_a_gpu(
    monkeypatch, distribution, is_occupied
):
    monkeypatch.setenv("WSL_DISTRO_NAME", distribution)
    gpu = Gpu(device=Device(vendor="amd", id="0", name="Radeon"), ordinal=0, used_bytes=5 << 30)
    assert bool(complaint_about(gpu)) == is_occupied
