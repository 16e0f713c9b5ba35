"""The generated files of each service."""

import os
from pathlib import Path
from typing import Literal

from harness.fleet import buildkite, github
from harness.fleet.scripts import report_minutes
from harness.fleet.shards import shard_counts
from harness.matrix import Matrix
from nightowl_base.errors import InputError

ServiceName = Literal["buildkite", "github"]
_HOSTED_JOB_MINUTES = 360


def default_folder(matrix: Matrix) -> Path:
    return Path(os.path.relpath(matrix.folder / "pipelines"))


def generate(matrix: Matrix, service: ServiceName, folder: Path) -> dict[str, str]:
    """By file name. Steps name paths from the current folder, which is the checkout's top."""
    if not shard_counts(matrix):
        raise InputError("has no lane with a check that runs nightly", matrix.path)
    if service == "github":
        return {
            "github-nightly.yml": github.nightly(matrix),
            "github-hunt.yml": github.hunt(matrix),
        }
    nightly = "buildkite-nightly.yml"
    return {
        nightly: buildkite.nightly(matrix),
        "buildkite-start.yml": buildkite.start(matrix, Path(os.path.relpath(folder / nightly))),
        "buildkite-hunt.yml": buildkite.hunt(matrix),
    }


def stale(files: dict[str, str], folder: Path) -> list[Path]:
    """Line ends do not count, since git may have changed them."""
    return [
        folder / name
        for name, content in files.items()
        if not (folder / name).is_file() or (folder / name).read_text("utf-8", "replace") != content
    ]


def advice(matrix: Matrix, service: ServiceName) -> list[str]:
    ci, found = matrix.settings.ci, []
    if "source" not in ci.model_fields_set:
        found.append("ci.source is not set, so the steps take the checkout itself to be Nightowl")
    if not matrix.path.absolute().is_relative_to(Path.cwd()):
        found.append("the matrix is outside this folder; generate from the top of the checkout")
    is_hosted = service == "github" and "self-hosted" not in ci.runs_on
    if is_hosted and report_minutes(matrix) > _HOSTED_JOB_MINUTES:
        found.append(
            "a runner that GitHub hosts ends after six hours, before the report would be written; "
            "lower ci.deadline_minutes, or name your own runner in ci.runs_on"
        )
    return found
