"""Real vLLM, and copies of it with a fault put in."""

import os
import shutil
from pathlib import Path

from harness.hardware.host import cpu_host
from tests.support.cli import REPOSITORY, Nightowl, sealed_environment

MATRIX = REPOSITORY / "ci" / "matrix.yaml"
LLAMA = "vllm/model_executor/models/llama.py"
ROTARY_FLIP = ("is_neox_style = True", "is_neox_style = False")
HAS_4_BIT_KERNEL = "avx512f" in cpu_host().instruction_sets


def real_nightowl(folder):
    env = {k: v for k, v in sealed_environment(folder).items() if not k.startswith("NIGHTOWL_")}
    for name, value in os.environ.items():
        if name.startswith("NIGHTOWL_") and name != "NIGHTOWL_DATABASE_URL":
            is_path = name.endswith(("_DIR", "_CACHE"))
            env[name] = str(Path(value).absolute()) if is_path else value
    env |= {"NIGHTOWL_HOME": str(folder / "home"), "NIGHTOWL_LANE": "cpu"}
    return Nightowl(folder, env, may_fork=False)


def copy_engine(engine_python, folder):
    """Copy the `vllm` package into `folder`, which then goes on PYTHONPATH."""

    def copy(source, target):
        (shutil.copy2 if source.endswith(".py") else os.symlink)(source, target)

    package = next(engine_python.parents[1].glob("lib/python*/site-packages/vllm"))
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, folder / "vllm", copy_function=copy, ignore=ignore)
    return folder


def edit(path, old, new):
    source = path.read_text()
    assert old in source, f"{path} no longer holds {old!r}"
    path.write_text(source.replace(old, new, 1))
