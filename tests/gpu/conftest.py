"""Every test here runs on a real card under `make test-gpu`, and is rehearsed on stand-ins.

That needs an NVIDIA card, `nvcc` and a torch (TORCH_PYTHON, by default python3), but no network and
no vLLM. It probes, leases, holds ballast and caps memory. It then repeats, diagnoses, bisects,
verifies and isolates the illegal access that gather_rows.cu makes in one run of five: about 200
runs, limited to 400 s. The tools' answers are kept in samples/. Without a card it compiles the
kernel and skips the rest; `make test-full` does the rehearsal.
"""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from harness.hardware.host import Device
from harness.hardware.probes.base import ProbeError
from harness.hardware.probes.engine_torch import ask_engine
from harness.hardware.survey import take_survey
from tests.support.cli import REPOSITORY, Nightowl, sealed_environment
from tests.support.gpus import L4, FakeGpus

STAND_INS = REPOSITORY / "tests/support/stand_in_cuda"


@dataclass
class Rig:
    nightowl: Nightowl
    device: Device
    python: Path  # which has torch
    samples: Path

    def keep(self, name, text):
        self.samples.mkdir(parents=True, exist_ok=True)
        (self.samples / name).write_text(text)


def real_card():
    """The first card and a Python whose torch sees it. Without them, it skips and says why."""
    survey = take_survey(["nvidia"])
    if not survey.gpus:
        probes = "; ".join(f"{result.probe} {result.detail}" for result in survey.results)
        pytest.skip(f"needs an NVIDIA GPU, and this host has {survey.summary()} ({probes})")
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc on PATH")
    named = os.environ.get("TORCH_PYTHON", "python3")
    way_out = "name one with `make test-gpu TORCH_PYTHON=...`"
    try:
        view = ask_engine(python := Path(shutil.which(named) or named), os.environ, "--torch-only")
    except ProbeError as error:
        pytest.skip(f"needs a Python with torch, and {named} {error}; {way_out}")
    if not view.devices:
        cause = view.errors.get("torch", "it sees no GPU")
        pytest.skip(f"needs a Python with a CUDA torch, and {named} is none ({cause}); {way_out}")
    return survey.gpus[0].device, python


@pytest.fixture(
    scope="session",
    params=[
        pytest.param("card", marks=pytest.mark.gpu),
        pytest.param("rehearsal", marks=pytest.mark.full),
    ],
)
def _rig(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    environment = sealed_environment(folder)
    if request.param == "card":
        # The host's own probes and locks, so that it waits for whoever else uses the card.
        del environment["NIGHTOWL_GPU_PROBES"], environment["NIGHTOWL_LOCK_DIR"]
        environment |= {k: v for k, v in os.environ.items() if k == "NIGHTOWL_LOCK_DIR"}
        device, python = real_card()
        name = re.sub(r"\W+", "-", device.name.lower())
        samples = Path(os.environ.get("GPU_SAMPLES") or REPOSITORY / "tests/gpu/samples") / name
    else:
        if not shutil.which("c++"):
            pytest.skip("needs a C++ compiler")
        environment |= FakeGpus(folder / "gpus", [L4]).environment
        (folder / "memory").mkdir()
        environment |= {"PATH": f"{STAND_INS}:{environment['PATH']}", "PYTHONPATH": str(STAND_INS)}
        environment |= {"STAND_IN_GPU_MEMORY": str(folder / "memory")}
        with mock.patch.dict(os.environ, environment, clear=True):
            device, python = take_survey(["nvidia"]).gpus[0].device, Path(sys.executable)
        samples = folder / "samples"
    return Rig(Nightowl(folder, environment, may_fork=False), device, python, samples)


@pytest.fixture
def rig(_rig, tmp_path):
    """This process has the rig's environment, and each test a home and a count of its own."""
    own = {"NIGHTOWL_HOME": str(tmp_path / "home"), "GATHER_RUNS": str(tmp_path / "runs")}
    _rig.nightowl.env |= own
    with mock.patch.dict(os.environ, _rig.nightowl.env, clear=True):
        yield _rig
