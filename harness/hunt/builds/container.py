"""`container.py IMAGE VENDOR COMMAND...`: run a command in a container that cannot outlive it.

A container is the daemon's child, so killing `docker run` leaves it running. This removes it on
the way out. If this is killed first, the container's standard input closes, and it ends itself.
It runs under `python -I -S`.
"""

import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

# Names the variables that a check sets, beyond those that always steer an engine.
PASSED_VARIABLE = "NIGHTOWL_CONTAINER_VARIABLES"
_STEERING = (
    *("VLLM_", "TORCH", "PYTORCH_", "TRITON_", "HF_", "CUDA_", "NCCL_", "HIP_", "HSA_", "ROCR_"),
    *("RCCL_", "AMD_", "OMP_", "PYTHONUNBUFFERED", "PYTHONFAULTHANDLER", "DO_NOT_TRACK"),
)
_HOST_PATHS = ("CUDA_HOME", "CUDA_PATH", "HIP_PATH", "HF_HOME")
_DEVICES = {
    "nvidia": ["--gpus", "all"],
    "amd": ["--device", "/dev/kfd", "--device", "/dev/dri", "--group-add", "video"],
}
# When this shell ends, so does the container, with all that runs in it.
_LIFELINE = (
    'exec 3<&0; "$@" </dev/null 3<&- & main=$!; '
    '{ cat <&3; kill -KILL "$main"; } >/dev/null 2>&1 & wait "$main"'
)


def run_arguments(name: str, image: str, vendor: str, command: list[str]) -> list[str]:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    models = Path(os.environ.get("HF_HOME") or f"{caches}/huggingface").expanduser()
    others = [os.environ.get(variable) for variable in ("HF_HUB_CACHE", "VLLM_CACHE_ROOT")]
    arguments = ["docker", "run", "--rm", "--interactive", "--name", name]
    arguments += ["--network", "host", "--ipc", "host", *_DEVICES.get(vendor, [])]
    for folder in (models.absolute(), *(Path(other).absolute() for other in others if other)):
        folder.mkdir(parents=True, exist_ok=True)
        arguments += ["--volume", f"{folder}:{folder}"]
    arguments += ["--env", f"HF_HOME={models.absolute()}"]
    passed = os.environ.get(PASSED_VARIABLE, "").split()
    for variable in sorted(os.environ):
        # By name alone, so that no token stands on a command line.
        if variable in passed or (variable.startswith(_STEERING) and variable not in _HOST_PATHS):
            arguments += ["--env", variable]
    return [*arguments, "--entrypoint", "sh", image, "-c", _LIFELINE, "sh", *command]


def main() -> int:
    image, vendor, *command = sys.argv[1:]
    name = f"nightowl-{uuid.uuid4().hex[:12]}"
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        client = subprocess.Popen(
            run_arguments(name, image, vendor, command), stdin=subprocess.PIPE
        )
        return client.wait()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.run(["docker", "rm", "--force", name], capture_output=True)


if __name__ == "__main__":
    sys.exit(main())
