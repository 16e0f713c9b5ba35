"""Buildkite's pipelines.

An image's name is fixed when its step is uploaded, so the commit is resolved a step earlier.
"""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path
from typing import Any

from harness.fleet import scripts
from harness.fleet.build_plan import PLAN, REPORTED, RESULTS, slug, step_key
from harness.fleet.gathering import GRACE_MINUTES
from harness.fleet.scripts import Node, quote
from harness.fleet.shards import shard_counts
from harness.matrix import Matrix
from harness.matrix.ci_keys import COMMIT
from nightowl_base.exits import Exit

COMMIT_VARIABLE = "NIGHTOWL_RESOLVED_COMMIT"
_DOCKER_PLUGIN = "docker#v5.13.0"
_PLAN_KEY = "nightowl-plan"
_UPLOADED = ("bundles", "hunts", "answers", "causes")
_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}
_CANNOT_START = 125  # Docker's status, and the report's when it cannot install itself
STILL_WAITING = 75  # the report's status when it hands its wait on to a retry of itself
_WAIT_MINUTES = 200  # of one job, since Buildkite's smallest plan ends every job after four hours
_MOST_RETRIES = 10
_AGENT_LOST: list[Node] = [
    # With a reason, exit -1 is a cancelled or timed-out job, which is not retried.
    {"exit_status": -1, "signal_reason": "none"},
    # A pod's containers were lost, or git's checkout failed.
    *({"exit_status": status, "signal_reason": "none"} for status in (-7, -10, 128)),
    {"exit_status": _CANNOT_START},
    *({"signal_reason": reason} for reason in ("agent_stop", "agent_refused", "stack_error")),
]
_INFRA: list[Node] = [{"exit_status": Exit.INCOMPLETE.value}, *_AGENT_LOST]


class _Interpolated(str):
    """The only text in which Buildkite is meant to replace a variable."""


def start(matrix: Matrix, nightly_file: Path) -> str:
    command = f"{scripts.step(matrix, 'upload', quote(str(nightly_file)))}\n"
    step = _own_step(matrix, "Resolve the engine's commit", "nightowl-start", command)
    purpose = "Starts a night: resolves one commit, and uploads the nightly for it."
    return _as_yaml([_with_alarm(matrix, step, Exit.INCOMPLETE)], purpose)


def nightly(matrix: Matrix) -> str:
    plan = _with_alarm(matrix, _plan_step(matrix), Exit.INCOMPLETE)
    plan["env"] = {COMMIT_VARIABLE: _Interpolated(f"${{{COMMIT_VARIABLE}-}}")}
    lanes = [_lane_step(matrix, lane, count) for lane, count in shard_counts(matrix).items()]
    report = _with_alarm(matrix, _report_step(matrix), _CANNOT_START)
    return _as_yaml([plan, *lanes, report], "A night: plan, lanes and report.")


def hunt(matrix: Matrix) -> str:
    purpose = "A repro, bisect or compare, as the build's NIGHTOWL_HUNT_* variables say."
    return _as_yaml([_plan_step(matrix, "--hunt")], purpose)


def hunt_steps(matrix: Matrix, lanes: Collection[str]) -> str:
    """What the hunt's first step uploads, once it knows the lanes."""
    steps = [*(_lane_step(matrix, lane, 1) for lane in lanes), _report_step(matrix)]
    return _as_yaml(steps, "A hunt's lanes and its report.")


def with_unmerged_images(matrix: Matrix, pipeline: str) -> str:
    """The same steps, for a commit that is not on the tracked branch."""
    for lane in matrix.lanes.values():
        if lane.ci.image and lane.ci.unmerged_image:
            pipeline = pipeline.replace(_image(lane.ci.image), _image(lane.ci.unmerged_image))
    return pipeline


def _own_step(
    matrix: Matrix, label: str, key: str, command: str, not_installed: int = Exit.INCOMPLETE
) -> Node:
    secrets = matrix.settings.ci.report_secrets
    return {
        "label": label,
        "key": key,
        **_agents(matrix, None),
        **({"secrets": secrets} if secrets else {}),
        "command": scripts.install(matrix, status=not_installed) + command,
        "timeout_in_minutes": scripts.PLAN_MINUTES,
        **_retry(matrix, _INFRA),
    }


def _agents(matrix: Matrix, queue: str | None) -> Node:
    """Where the matrix names no queue, nor does a step: a cluster's default can have any name."""
    ci = matrix.settings.ci
    queue = queue or (ci.queue if "queue" in ci.model_fields_set else None)
    return {"agents": {"queue": queue}} if queue else {}


def _with_alarm(matrix: Matrix, step: Node, retried: int) -> Node:
    """The step tells the chat if it dies for good. A job that exits `retried` gets another try."""
    tries = "${BUILDKITE_RETRY_COUNT:-0}"
    script = (
        f"rm -f {REPORTED}\n"
        "alarm() {\n"
        f"  case $1 in 0|{STILL_WAITING}) return;; esac\n"
        f'  [ "$1" != {retried} ] || [ "{tries}" -ge {matrix.settings.ci.retries} ] || return 0\n'
        f"  [ -e {REPORTED} ] || {scripts.alarm('${BUILDKITE_BUILD_URL-}')} || true\n"
        "}\n"
        "trap 'alarm $?' EXIT\n"
        "trap 'exit 143' TERM\n"
    )
    return step | {"command": script + step["command"]}


def _plan_step(matrix: Matrix, *options: str) -> Node:
    command = f"{scripts.step(matrix, 'plan', *options)}\n"
    return _own_step(matrix, "Plan", _PLAN_KEY, command) | {"artifact_paths": [f"{PLAN}/**/*"]}


def _report_step(matrix: Matrix) -> Node:
    """It depends on no lane, since a job without an agent waits for up to 30 days."""
    whole = scripts.report_minutes(matrix)
    minutes = max(_WAIT_MINUTES, whole // (_MOST_RETRIES // 2))
    wait = scripts.step(matrix, "wait", f"--minutes={minutes}")
    # The report comes even if the waiting breaks down.
    command = (
        f"{wait} || [ $? != {Exit.INCONCLUSIVE} ] || exit {STILL_WAITING}\n"
        f"{scripts.step(matrix, 'report')}\n"
    )
    retries = _retry(matrix, _AGENT_LOST)["retry"]["automatic"] or []  # its exit 3 is a verdict
    return _own_step(matrix, "Report", "nightowl-report", command, _CANNOT_START) | {
        "depends_on": _PLAN_KEY,
        "priority": -1,  # where it shares a queue with a lane, the lane goes first
        "timeout_in_minutes": min(whole, minutes + scripts.REPORT_MINUTES + GRACE_MINUTES),
        "retry": {"automatic": [*retries, {"exit_status": STILL_WAITING, "limit": _MOST_RETRIES}]},
    }


def _lane_step(matrix: Matrix, lane: str, shards: int) -> Node:
    ci, is_cpu = matrix.lanes[lane].ci, matrix.vendor_of(lane) == "cpu"
    shard = ['--shard="$BUILDKITE_PARALLEL_JOB"'] if shards > 1 else []
    call = scripts.step(matrix, "lane", f"--lane {quote(lane)}", *shard)
    step: Node = {
        "label": f"{lane} %N" if shards > 1 else lane,
        "key": step_key(lane),
        "depends_on": _PLAN_KEY,
        **_agents(matrix, ci.queue or (None if is_cpu else slug(lane))),
        "command": f"{scripts.install(matrix, lane)}exec {call}\n",
        **({"parallelism": shards} if shards > 1 else {}),
        "timeout_in_minutes": ci.timeout_minutes,
        "artifact_paths": [f"{RESULTS}/*/{name}/**/*" for name in _UPLOADED],
        **_retry(matrix, _INFRA),
    }
    if ci.image:
        image = _image(ci.image)
        if ci.plugin == "docker":
            step["plugins"] = [{_DOCKER_PLUGIN: _docker(matrix, lane, image) | ci.plugin_options}]
        else:
            step["plugins"] = [{"kubernetes": _kubernetes(matrix, lane, image)}]
    return step


def _image(template: str) -> str:
    needed = f"${{{COMMIT_VARIABLE}?upload buildkite-start.yml instead}}"
    return _Interpolated(template.replace(COMMIT, needed))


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
        folder = {"path": on_host, **({} if read_only else {"type": "DirectoryOrCreate"})}
        volumes.append({"name": f"host-{number}", "hostPath": folder})
    container: Node = {"name": "container-0", "image": image, "volumeMounts": mounts}
    if resource := _GPU_RESOURCES.get(hardware.vendor):
        container["resources"] = {"limits": {resource: hardware.devices or 1}}
    options = deepcopy(hardware.ci.plugin_options)
    # The agent stack's own patch overrides the pod's spec, and only the step's patch comes later.
    for patch in options.get("podSpecPatch", {}).get("containers", ()):
        if patch.get("name") == container["name"]:
            ours = (key for key in ("image", "resources") if key in container and key not in patch)
            patch |= {key: container[key] for key in ours}
    return {"podSpec": {"containers": [container], "volumes": volumes}} | options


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
