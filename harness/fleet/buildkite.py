"""Buildkite's pipelines.

An image's name is fixed when its step is uploaded, so the commit is resolved a step earlier.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from harness.fleet import scripts
from harness.fleet.build_plan import PLAN, REPORT, RESULTS, slug, step_key
from harness.fleet.scripts import Node, quote
from harness.fleet.shards import shard_counts
from harness.matrix import Matrix
from harness.matrix.ci_keys import COMMIT
from nightowl_base.exits import Exit

COMMIT_VARIABLE = "NIGHTOWL_RESOLVED_COMMIT"
_DOCKER_PLUGIN = "docker#v5.15.0"
_PLAN_KEY = "nightowl-plan"
_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}
# Exit -1 with a reason is a cancelled or timed-out job, which is not retried.
_AGENT_LOST: list[Node] = [
    {"exit_status": -1, "signal_reason": "none"},
    {"signal_reason": "agent_stop"},
]
_INFRA: list[Node] = [{"exit_status": Exit.INCOMPLETE.value}, {"exit_status": 125}, *_AGENT_LOST]


class _Interpolated(str):
    """The only text in which Buildkite is meant to replace a variable."""


def start(matrix: Matrix, nightly_file: Path) -> str:
    command = (
        f"{COMMIT_VARIABLE}=$({scripts.step(matrix, 'commit')})\n"
        f"export {COMMIT_VARIABLE}\n"
        f"buildkite-agent pipeline upload {quote(str(nightly_file))}\n"
    )
    step = _own_step(matrix, "Resolve the engine's commit", "nightowl-start", command)
    return _as_yaml([step], "Starts a night: resolves one commit, and uploads the nightly for it.")


def nightly(matrix: Matrix) -> str:
    plan = _plan_step(matrix) | {
        "env": {COMMIT_VARIABLE: _Interpolated(f"${{{COMMIT_VARIABLE}-}}")}
    }
    lanes = [_lane_step(matrix, lane, count) for lane, count in shard_counts(matrix).items()]
    return _as_yaml([plan, *lanes, _report_step(matrix)], "A night: plan, lanes and report.")


def hunt(matrix: Matrix) -> str:
    purpose = "A repro, bisect or compare, as the build's NIGHTOWL_HUNT_* variables say."
    return _as_yaml([_plan_step(matrix, "--hunt")], purpose)


def hunt_steps(matrix: Matrix, lanes: Collection[str]) -> str:
    """What the hunt's first step uploads, once it knows the lanes."""
    steps = [*(_lane_step(matrix, lane, 1) for lane in lanes), _report_step(matrix)]
    return _as_yaml(steps, "A hunt's lanes and its report.")


def _own_step(matrix: Matrix, label: str, key: str, command: str) -> Node:
    return {
        "label": label,
        "key": key,
        "agents": {"queue": matrix.settings.ci.queue},
        "command": scripts.install(matrix) + command,
        "timeout_in_minutes": scripts.PLAN_MINUTES,
        **_retry(matrix, _INFRA),
    }


def _plan_step(matrix: Matrix, *options: str) -> Node:
    command = f"exec {scripts.step(matrix, 'plan', *options)}\n"
    return _own_step(matrix, "Plan", _PLAN_KEY, command) | {"artifact_paths": [f"{PLAN}/**/*"]}


def _report_step(matrix: Matrix) -> Node:
    """It depends on no lane, since a job without an agent waits for up to 30 days."""
    # The report comes even if the waiting breaks down.
    command = f"{scripts.step(matrix, 'wait')} || true\nexec {scripts.step(matrix, 'report')}\n"
    return _own_step(matrix, "Report", "nightowl-report", command) | {
        "depends_on": _PLAN_KEY,
        "priority": -1,  # where it shares a queue with a lane, the lane goes first
        "timeout_in_minutes": scripts.report_minutes(matrix),
        "artifact_paths": [f"{REPORT}/**/*"],
        **_retry(matrix, _AGENT_LOST),  # its exit 3 is the night's verdict
    }


def _lane_step(matrix: Matrix, lane: str, shards: int) -> Node:
    ci, is_cpu = matrix.lanes[lane].ci, matrix.vendor_of(lane) == "cpu"
    shard = ['--shard="$BUILDKITE_PARALLEL_JOB"'] if shards > 1 else []
    call = scripts.step(matrix, "lane", f"--lane {quote(lane)}", *shard)
    step: Node = {
        "label": f"{lane} %N" if shards > 1 else lane,
        "key": step_key(lane),
        "depends_on": _PLAN_KEY,
        "agents": {"queue": ci.queue or (matrix.settings.ci.queue if is_cpu else slug(lane))},
        "command": f"{scripts.install(matrix)}exec {call}\n",
        **({"parallelism": shards} if shards > 1 else {}),
        "timeout_in_minutes": ci.timeout_minutes,
        "artifact_paths": [f"{RESULTS}/*/{name}/**/*" for name in ("bundles", "hunts", "answers")],
        **_retry(matrix, _INFRA),
    }
    if ci.image:
        needed = f"${{{COMMIT_VARIABLE}?upload buildkite-start.yml instead}}"
        image = _Interpolated(ci.image.replace(COMMIT, needed))
        if ci.plugin == "docker":
            step["plugins"] = [{_DOCKER_PLUGIN: _docker(matrix, lane, image) | ci.plugin_options}]
        else:
            step["plugins"] = [{"kubernetes": _kubernetes(matrix, lane, image) | ci.plugin_options}]
    return step


def _docker(matrix: Matrix, lane: str, image: str) -> Node:
    options: Node = {
        "image": image,
        "entrypoint": "",
        "shell": ["/bin/sh", "-e", "-c"],
        "ipc": "host",  # tensor parallelism needs more shared memory than a container gets
        "mount-buildkite-agent": True,
        "propagate-environment": True,
        "chown": True,  # or the agent could not clean up what root wrote
        "volumes": scripts.volumes(matrix.lanes[lane].ci),
    }
    if secrets := matrix.settings.ci.secrets:
        options["environment"] = secrets
    if matrix.vendor_of(lane) == "nvidia":
        options["gpus"] = "all"
    if devices := scripts.device_files(matrix, lane):
        options["devices"] = devices
    return options


def _kubernetes(matrix: Matrix, lane: str, image: str) -> Node:
    """A pod has its GPUs to itself, so it needs no lock folder."""
    hardware = matrix.lanes[lane]
    mounts: list[Node] = [{"name": "shm", "mountPath": "/dev/shm"}]
    volumes: list[Node] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    for number, volume in enumerate(hardware.ci.volumes):
        on_host, inside, *read_only = volume.split(":")
        mounts.append({"name": f"host-{number}", "mountPath": inside, "readOnly": bool(read_only)})
        volumes.append({"name": f"host-{number}", "hostPath": {"path": on_host}})
    container: Node = {"name": "container-0", "image": image, "volumeMounts": mounts}
    if resource := _GPU_RESOURCES.get(hardware.vendor):
        container["resources"] = {"limits": {resource: hardware.devices or 1}}
    return {"podSpec": {"containers": [container], "volumes": volumes}}


def _retry(matrix: Matrix, causes: list[Node]) -> Node:
    limit = matrix.settings.ci.retries
    return {
        "retry": {"automatic": [cause | {"limit": limit} for cause in causes] if limit else False}
    }


def _as_yaml(steps: list[Node], purpose: str) -> str:
    return scripts.as_yaml({"steps": _escaped(steps)}, purpose)


def _escaped(value: Any) -> Any:
    if isinstance(value, _Interpolated):
        return str(value)
    if isinstance(value, str):
        # Buildkite has no spelling for a backslash before a dollar. No command holds one.
        return value.replace("\\$", "\\ $").replace("$", "$$")
    if isinstance(value, dict):
        return {_escaped(key): _escaped(inner) for key, inner in value.items()}
    return [_escaped(inner) for inner in value] if isinstance(value, list) else value
