"""Bisect real vLLM: its Python files in a repository, and its published releases."""

import pytest

from tests.support.engines import write_matrix
from tests.support.real import EAGER, LLAMA, PRESSURE, ROTARY_FLIP, SMALLEST_MODEL, commit_vllm
from tests.support.repos import Repo
from tests.support.traces import request, violation, write_trace

pytestmark = pytest.mark.full

COMMITS, CULPRIT = 9, 5
LARGER_EPSILON = ("eps=config.rms_norm_eps", "eps=2 * config.rms_norm_eps")
CHECK = {
    "kind": "logprobs",
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "server_args": "--enforce-eager --dtype bfloat16 --max-model-len 2048",
    # The healthy model gives 2.0, and the wrong rotary style 3.8.
    "expected_nll": 2.0,
    "tolerance": 0.5,
}


def test_bisect_names_the_commit_that_flips_the_rotary_style(real, engine_python, tmp_path):
    repo = Repo(tmp_path / "vllm")
    commits = commit_vllm(engine_python, repo, COMMITS, {CULPRIT: (LLAMA, *ROTARY_FLIP)})
    write_matrix(tmp_path, {"logprobs": CHECK})

    # The gate is deterministic and start-up is not its subject, so a commit's engine stays warm.
    result = real(
        *("bisect", "logprobs", "--repo", repo.folder, "--good", commits[0], "--bad", commits[-1]),
        *("--warm", "--engine", engine_python, "--json"),
        env={"NIGHTOWL_CACHE": str(tmp_path / "cache")},
        timeout=3600,
    )

    assert result.status == 0, result.err
    assert (result.json["verdict"], result.json["commit"]) == ("culprit", commits[CULPRIT])
    assert [fault["kind"] for fault in result.json["faults"]] == ["accuracy"]
    assert result.json["builds"] < COMMITS


def test_a_drift_that_no_gate_sees_is_bisected_without_a_baseline(real, engine_python, tmp_path):
    repo = Repo(tmp_path / "vllm")
    commits = commit_vllm(engine_python, repo, COMMITS, {CULPRIT: (LLAMA, *LARGER_EPSILON)})
    arguments = " ".join(EAGER)
    write_matrix(tmp_path, {"logprobs": CHECK | {"server_args": arguments, "context_tokens": 512}})

    result = real(
        *("bisect", "logprobs", "--repo", repo.folder, "--good", commits[0], "--bad", commits[-1]),
        *("--metric", "drift", "--engine", engine_python, "--json"),
        env={"NIGHTOWL_CACHE": str(tmp_path / "cache")},
        timeout=3600,
    )

    assert result.status == 0, result.err
    print(result.json["summary"], *result.json["notes"])
    assert (result.json["verdict"], result.json["commit"]) == ("culprit", commits[CULPRIT])
    assert result.json["before"] == 0 < result.json["after"]
    assert result.json["faults"] == [], "every run passed its check"


def test_find_fix_names_the_release_that_mended_the_ignored_seed(real, tmp_path):
    sampled = {"prompt": "Once upon a time", "max_tokens": 16, "temperature": 1, "ignore_eos": True}
    together = {"start": 0, "end": 1}
    requests = [request(1, timing=together, **sampled), request(2, timing=together, **sampled)]
    requests[1].body["seed"] = 7
    fault = violation("seed: a seed gives another answer in company", 2)
    trace = write_trace(tmp_path, requests, fault, model=SMALLEST_MODEL, server_args=list(PRESSURE))

    result = real(
        *("bisect", trace, "--find", "fix", "--build-from", "release"),
        *("--bad", "0.27", "--good", "0.32", "--json"),
        env={"NIGHTOWL_ENGINE_SOURCE": "pypi"},
        timeout=3600,
    )

    assert result.status == 0, result.err
    print(result.json["summary"], *result.json["notes"])
    assert (result.json["verdict"], result.json["commit"]) == ("culprit", "v0.29.0")
