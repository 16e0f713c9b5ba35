"""Run the real `nightowl` program, as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.forked import Forked

REPOSITORY = Path(__file__).parents[2]
PROGRAM = str(Path(sys.executable).with_name("nightowl"))


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Nightowl:
    folder: Path
    env: dict
    may_fork: bool = True

    @property
    def home(self):
        return Path(self.env["NIGHTOWL_HOME"])

    def start(self, *args, env=None, cwd=None, **popen):
        popen.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(
            [PROGRAM, *map(str, args)],
            cwd=cwd or self.folder,
            env={**self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **popen,
        )

    def fork(self, *args, env=None, cwd=None, stdin=b""):
        command = [PROGRAM, *map(str, args)]
        return Forked(command, cwd or self.folder, {**self.env, **(env or {})}, stdin)

    def __call__(self, *args, stdin=b"", timeout=120, env=None, cwd=None):
        # A fork is past the point at which Python reads these.
        start_up = any(
            name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ")) for name in env or {}
        )
        if self.may_fork and not start_up:
            return checked(*self.fork(*args, env=env, cwd=cwd, stdin=stdin).wait(timeout))
        return finish(self.start(*args, stdin=subprocess.PIPE, env=env, cwd=cwd), stdin, timeout)


def finish(process, stdin=None, timeout=120):
    """Wait for a started program."""
    try:
        out, err = process.communicate(stdin, timeout)
    finally:
        process.kill()
    return checked(process.returncode, out, err)


def checked(status, out, err):
    """No input may end in a traceback."""
    result = Result(status, out.decode(), err.decode())
    assert not result.err.startswith("Traceback"), result.err
    assert f'File "{REPOSITORY / "harness"}' not in result.err, result.err
    return result


def sealed_environment(folder):
    """The caller's environment, less whatever would tie a test to this host or its CI."""
    ties = ("NIGHTOWL_", "BUILDKITE", "GITHUB_", "PYTEST_", "SLURM_", "MAKE")
    ties += ("PYTHONDONTWRITEBYTECODE",)  # or each of hundreds of calls compiles the program anew
    env = {name: value for name, value in os.environ.items() if not name.startswith(ties)}
    return env | {
        "NIGHTOWL_HOME": str(folder / "home"),
        "NIGHTOWL_CACHE": str(folder / "cache"),
        "NIGHTOWL_LOCK_DIR": str(folder / "locks"),
        "NIGHTOWL_GPU_PROBES": "none",
        "NIGHTOWL_GSM8K_DIR": str(folder / "gsm8k"),
        # Nothing listens on the discard port, so no test can reach for the network.
        "NIGHTOWL_GSM8K_URL": "http://127.0.0.1:9",
        "NIGHTOWL_VLLM_WHEELS_URL": "http://127.0.0.1:9",
        "NIGHTOWL_TORCH_WHEELS_URL": "http://127.0.0.1:9",
        "NIGHTOWL_ENGINE_SOURCE": "official",
        "COLUMNS": "200",
    }
