"""Upload a build's steps so that a lane which Buildkite refuses costs only that lane."""

from collections.abc import Callable
from pathlib import Path

import yaml

from harness.fleet.build_plan import UNMERGED, step_key
from harness.fleet.buildkite import COMMIT_VARIABLE, with_unmerged_images
from harness.fleet.commits import engine_repository, resolve
from harness.fleet.services import Buildkite
from harness.matrix import Matrix
from nightowl_base.errors import InfraError, InputError
from nightowl_base.textfile import MIB, read_bytes


def upload_night(
    matrix: Matrix, file: Path, revision: str | None, warn: Callable[[str], None]
) -> tuple[str, dict[str, str]]:
    """Returns the commit, and the refused lanes."""
    pipeline = read_bytes(file, 16 * MIB).decode(errors="replace")
    found = resolve(matrix, engine_repository(matrix.settings.ci), revision)
    return found.commit, upload_steps(matrix, pipeline, found.commit, found.branch, warn)


def upload_steps(
    matrix: Matrix, pipeline: str, commit: str, branch: str | None, warn: Callable[[str], None]
) -> dict[str, str]:
    """Returns why each refused lane was. A cluster rejects a whole upload for one unknown queue."""
    service, variables, refused = Buildkite(), {COMMIT_VARIABLE: commit}, {}
    if (branch or "").startswith(UNMERGED):
        pipeline = with_unmerged_images(matrix, pipeline)
    try:
        service.upload_steps(pipeline, variables)
        return {}
    except InfraError as error:
        warn(f"{error}; uploading each lane apart")
    lanes = {step_key(lane): lane for lane in matrix.lanes}
    try:
        steps = yaml.safe_load(pipeline)["steps"]
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError("the file is no generated pipeline; generate it again") from None
    others = [step for step in steps if step.get("key") not in lanes]
    service.upload_steps(yaml.safe_dump({"steps": others}), variables)
    for step in steps:
        if lane := lanes.get(step.get("key")):
            try:
                service.upload_steps(yaml.safe_dump({"steps": [step]}), variables)
            except InfraError as error:
                refused[lane] = f"Buildkite refused its step: {error}"
                warn(f"{lane}: {refused[lane]}")
                service.note_refusal(lane, refused[lane])
    return refused
