"""Where an attempt came from: its CI job, its branch and its environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from nightowl_base.wording import printable

# Variables that steer an engine. The rest of a host's environment is nobody's business.
_RECORDED_PREFIXES = (
    *("VLLM_", "SGLANG_", "TORCH", "PYTORCH_", "TRITON_", "HF_", "TRANSFORMERS_"),
    *("CUDA_", "CUBLAS_", "NCCL_", "HIP_", "HSA_", "ROCM_", "ROCR_", "RCCL_", "AMD_"),
    *("OMP_", "MKL_", "LD_", "PYTHONPATH"),
)


@dataclass(frozen=True)
class CiJob:
    branch: str | None = None
    pull_request: str | None = None
    url: str | None = None


def ci_job(environment: Mapping[str, str]) -> CiJob:
    get = environment.get
    if get("BUILDKITE"):
        pull_request, build_url = get("BUILDKITE_PULL_REQUEST"), get("BUILDKITE_BUILD_URL")
        return CiJob(
            get("BUILDKITE_BRANCH"),
            None if pull_request in ("false", "") else pull_request,
            build_url and f"{build_url}#{get('BUILDKITE_JOB_ID')}",
        )
    if get("GITHUB_ACTIONS"):
        reference = get("GITHUB_REF", "")
        return CiJob(
            get("GITHUB_HEAD_REF") or get("GITHUB_REF_NAME"),
            reference.split("/")[2] if reference.startswith("refs/pull/") else None,
            f"{get('GITHUB_SERVER_URL')}/{get('GITHUB_REPOSITORY')}/actions/runs/"
            f"{get('GITHUB_RUN_ID')}",
        )
    return CiJob()


def recorded_environment(used: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """What steers an engine, and all that was set for this attempt."""
    return {
        printable(name): printable(value)
        for name, value in sorted(used.items())
        if name.startswith(_RECORDED_PREFIXES) or not _is_inherited(name, value, inherited)
    }


def _is_inherited(name: str, value: str, inherited: Mapping[str, str]) -> bool:
    """PATH may end in the engine's own folder, which differs from one build to the next."""
    forms = (value, value.rpartition(os.pathsep)[0]) if name == "PATH" else (value,)
    return inherited.get(name) in forms


def inherited_environment() -> dict[str, str]:
    """This process's environment, less what the pytest that Nightowl runs under has added."""
    added = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "PYTEST_VERSION")
    return {name: value for name, value in os.environ.items() if not name.startswith(added)}
