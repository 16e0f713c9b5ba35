"""Bisect real vLLM: its Python files in a repository, over the installed engine's kernels."""

import pytest

from tests.support.engines import write_matrix
from tests.support.real import LLAMA, ROTARY_FLIP, commit_vllm
from tests.support.repos import Repo

pytestmark = pytest.mark.full

COMMITS, CULPRIT = 9, 5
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
