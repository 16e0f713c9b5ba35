"""Run the real `nightowl` program, as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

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

    def __call__(self, *args, stdin=b"", timeout=120, **options):
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        return finish(process, stdin, timeout)


def finish(process, stdin=None, timeout=120):
    """Wait for a started program. No input may end in a traceback."""
    try:
        out, err = process.communicate(stdin, timeout)
    finally:
        process.kill()
    result = Result(process.returncode, out.decode(), err.decode())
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
