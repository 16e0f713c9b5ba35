import sys
from dataclasses import replace

import pytest

from tests.support.gpus import A100, INTEGRATED, L4, RADEON

MATRIX = """\
version: 1
checks:
  smoke: {kind: command, command: ["true"], lanes: [cpu]}
lanes:
  cpu: {vendor: cpu}
  l4: {vendor: nvidia, device: L4, architecture: sm_89, devices: 4}
  a100: {vendor: nvidia, device: A100}
"""


@pytest.fixture
def matrix(tmp_path):
    path = tmp_path / "ci" / "matrix.yaml"
    path.parent.mkdir()
    path.write_text(MATRIX)
    return path


def test_it_needs_no_matrix(nightowl, install):
    result = nightowl("doctor", "--json", env=install().environment)
    assert (result.status, result.json["lane"]) == (0, "cpu")


def test_it_shows_which_lane_matches_and_why(nightowl, install, matrix):
    out = nightowl("doctor", env=install(L4, replace(L4, used_mib=9216)).environment).out
    assert "l4    yes  NVIDIA, L4, sm_89" in out
    assert 'a100  no   needs device "A100"' in out
    assert "is occupied (9.0 GiB in use" in out
    assert 'Lane "l4" has 4 devices and this host 2' in out
    assert out.endswith('This host is lane "l4": it has 2 x NVIDIA L4 (sm_89, 22.5 GiB).\n')


@pytest.mark.parametrize(
    ("cards", "wsl", "name"),
    [
        ([INTEGRATED, RADEON], True, "wsl-rx-7900-xtx"),
        ([replace(A100, mig=("1g.10gb",))], False, "a100-sxm4-80gb-mig-1g-10gb"),
    ],
)
def test_the_lane_that_it_prints_matches_once_added(nightowl, install, matrix, cards, wsl, name):
    env = install(*cards, wsl=wsl).environment
    result = nightowl("doctor", "--json", env=env)
    assert (result.status, result.json["lane"]) == (0, None)
    matrix.write_text(f"{MATRIX}  {result.json['lane_to_add']}\n")
    assert nightowl("doctor", "--json", "--matrix", matrix, env=env).json["lane"] == name


@pytest.mark.slow
def test_under_wsl_it_asks_the_named_engine(nightowl, install, fake_engine):
    env = install(RADEON, wsl=True, tools=["amd-smi", "rocm-smi", "torch"]).environment
    found = nightowl("doctor", "--json", "--engine", "/absent/python", env=env).json
    assert found["lane"] is None
    assert "The engine cannot be used: /absent/python" in found["warnings"][0]

    packages = fake_engine(hip="7.2", devices=1)
    (packages / "vllm").mkdir()
    (packages / "vllm/__init__.py").touch()
    env |= {"PYTHONPATH": str(packages), "NIGHTOWL_ENGINE": sys.executable}
    found = nightowl("doctor", "--json", env=env).json
    assert "architecture: gfx1100" in found["lane_to_add"]
    assert found["warnings"] == []
