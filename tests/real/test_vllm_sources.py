"""Nightowl against the source releases of vLLM."""

import os
import re

import pytest

from harness.engine.build import build_of_python
from harness.engine.wheels import CUDA_VERSION
from harness.matrix import load_matrix
from harness.matrix.source_check import check_source
from tests.support.cli import REPOSITORY
from tests.support.engines import write_matrix
from tests.support.fleet import write_program
from tests.support.vllm_sources import RELEASES, vllm_source

pytestmark = pytest.mark.real
each_release = pytest.mark.parametrize("version", RELEASES)
CONFIGS = {"gsm8k": "tests/evals/gsm8k/configs", "lm_eval": ".buildkite/lm-eval-harness/configs"}
MATRIX = REPOSITORY / "ci/matrix.yaml"


@pytest.mark.parametrize(
    ("version", "rocm_python", "mismatches"),
    [("0.32.0", "3.12", []), ("0.35.0", "3.14", [("log line", ["awq-qwen-wsl"])])],
)
def test_the_matrix_fits(nightowl, version, rocm_python, mismatches):
    result = nightowl("doctor", "--json", "--matrix", MATRIX, "--source", vllm_source(version))
    found = result.json["source"]
    assert [(each["kind"], each["checks"]) for each in found["mismatches"]] == mismatches
    assert found["rocm_python"] == rocm_python


@each_release
def test_every_config_and_list_loads_with_every_key_and_option(version, tmp_path):
    source = vllm_source(version)
    checks = {
        f"{path.parent.name}-{path.name}": {"kind": kind, "config": str(path), "lanes": ["gpu"]}
        for kind, folder in CONFIGS.items()
        for path in (source / folder).rglob("*.*")
        if re.search(r"^[^#\s]", path.read_text(), re.MULTILINE)  # one is all comments
    }
    matrix = load_matrix(write_matrix(tmp_path, checks, {"gpu": {"vendor": "nvidia"}}))

    assert (len(checks) > 250, matrix.warnings) == (True, [])
    # vLLM's own configs set a variable that vLLM does not have.
    causes = [mismatch.cause for mismatch in check_source(matrix, source).mismatches]
    assert causes == ["nothing reads the variable VLLM_USE_DEEP_GEMM_MOE"]


@pytest.mark.parametrize(
    ("version", "takes_all_memory", "cuda"), [("0.32.0", False, "13.0"), ("0.35.0", True, "13.2")]
)
def test_what_is_read_from_an_installed_build(version, takes_all_memory, cuda, tmp_path):
    source = vllm_source(version)
    write_program(tmp_path / "python", f'PYTHONPATH={source} exec python3 -B -S "$@"')
    build = build_of_python(tmp_path / "python", "user", os.environ)
    assert build.takes_all_memory == takes_all_memory
    assert ".".join(CUDA_VERSION.search((source / "vllm/envs.py").read_text()).groups()) == cuda


def test_the_matrix_names_what_vllm_publishes():
    source, lanes = vllm_source(RELEASES[-1]), load_matrix(MATRIX).lanes

    def ci(name):
        return (source / ".buildkite" / name).read_text()

    for lane in (lanes["l4"], lanes["a100"]):
        for image in (lane.ci.image, lane.ci.unmerged_image):
            registry, _, repository = image.removesuffix(":{commit}").rpartition("/")
            assert f"registries: {registry}\n" in ci("ci_config.yaml")
            assert f'"{repository}"' in ci("ci_config.yaml")
    repository, _, tag = lanes["mi300"].ci.image.partition(":")
    assert f"ROCM_CI_REPO: &rocm_ecr {repository}," in ci("release-pipeline.yaml")
    assert f"build.sh {tag.removesuffix('-{commit}')} release\n" in ci("release-pipeline.yaml")
    assert "TAG=$REPO:$STACK-$BUILDKITE_COMMIT" in ci("scripts/rocm/build.sh")
    assert f"agent_pool: {lanes['mi300'].ci.queue.removeprefix('amd_')}\n" in ci("test-amd.yaml")
    gemma = load_matrix(MATRIX).checks["awq-gemma"]
    assert f'"{gemma.model}"' in (source / "tests/models/quantization/test_awq.py").read_text()
    # The budget of vLLM's own test on an L4, where a server's would be 2,048.
    assert "UsageContext.LLM_CLASS: 8192" in (source / "vllm/engine/arg_utils.py").read_text()
    assert "--max-num-batched-tokens 8192" in " ".join(gemma.server_args)
