"""Hunt a real illegal memory access. The limits of time add up to under seven minutes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.repos import Repo

SOUND = Path(__file__).with_name("gather_rows.cu").read_text()
FAULTY = SOUND.replace("SKIPS_PADDING = true", "SKIPS_PADDING = false")
CHECK = {"kind": "command", "command": ["./gather"], "lanes": ["gpu"], "timeout_seconds": 60}
MATRIX = {"version": 1, "lanes": {"gpu": {"vendor": "nvidia"}}, "checks": {"gather": CHECK}}
FILES = {"matrix.yaml": yaml.safe_dump(MATRIX), ".gitignore": "gather\n"}


def build(architecture):
    return f"nvcc -arch={architecture or 'native'} -o gather gather_rows.cu"


def compile_in(folder, source, architecture):
    for name, text in (FILES | {"gather_rows.cu": source}).items():
        (folder / name).write_text(text)
    subprocess.run(build(architecture).split(), cwd=folder, check=True)
    return folder


def hunt(rig, folder, seconds, *words):
    options = ["--matrix", "matrix.yaml", "--lane", "gpu", "--max-time", f"{seconds}s", "--json"]
    result = rig.nightowl(*words, "gather", *options, cwd=folder, timeout=seconds + 90)
    assert result.out, result.err
    return result.json


def logs(rig, phrase):
    found = rig.nightowl.home.glob("bundles/*/logs/*/output.log")
    return [path for path in found if phrase in path.read_text()]


@pytest.fixture(scope="module")
def faulty(_rig, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", _rig.nightowl.env["PATH"])
        return compile_in(tmp_path_factory.mktemp("faulty"), FAULTY, _rig.device.architecture)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Six commits. The third brings the fault, and the last mends it."""
    repo = Repo(tmp_path_factory.mktemp("history"))
    sources = [SOUND, SOUND, FAULTY, FAULTY, FAULTY, SOUND]
    files = (FILES | {"gather_rows.cu": f"{source}// {n}\n"} for n, source in enumerate(sources))
    return repo.folder, [repo.commit("a change", each) for each in files]


@pytest.mark.gpu
@pytest.mark.real
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on PATH")
def test_the_kernel_compiles_and_without_a_gpu_cannot_be_judged(tmp_path):
    program = compile_in(tmp_path, FAULTY, "sm_89") / "gather"
    assert b"_Z11gather_rowsPKfPKiPf" in program.read_bytes()
    assert (
        subprocess.run([program], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).returncode == 125
    )


def test_repro_and_diagnose(rig, faulty):
    found = hunt(rig, faulty, 45, "repro", "-n", 25)

    assert found["kinds"] == {"illegal_memory_access": found["failures"]}, found
    assert found["interval"][0] < 0.2 < found["interval"][1] < 0.6
    log = logs(rig, "CUDA error")[0]
    rig.keep("illegal-access.log", log.read_text())
    assert rig.nightowl("diagnose", log, "--json").json["kind"] == "illegal_memory_access"


def test_bisect(rig, history):
    folder, commits = history
    ends = ["--good", commits[0], "--bad", commits[4], "--build", build(rig.device.architecture)]
    found = hunt(rig, folder, 175, "bisect", "--repo", folder, *ends)
    assert (found["verdict"], found["commit"]) == ("culprit", commits[2]), found


def test_verify(rig, history):
    folder, commits = history
    ends = [
        "--before",
        commits[4],
        "--after",
        commits[5],
        "--build",
        build(rig.device.architecture),
    ]
    found = hunt(rig, folder, 100, "verify", "--repo", folder, *ends)
    assert found["verdict"] == "fixed", found


def test_isolate_names_the_kernel_from_a_core_dump(rig, faulty):
    found = hunt(rig, faulty, 80, "isolate", "--max-runs", 45)

    for log in logs(rig, "coredump: ")[:1]:
        rig.keep("core-dump.log", log.read_text())
    kernels = {finding["switch"]: finding["kernel"] for finding in found["findings"]}
    assert kernels["core-dump"] == "gather_rows", found
    assert found["verdict"] != "isolated"  # the fault is no race, so no rung hides it
    assert next(rig.nightowl.home.rglob("cuda.coredump")).read_bytes()[:4] == b"\x7fELF"
