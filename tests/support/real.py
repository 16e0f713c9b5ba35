"""Real vLLM, and copies of it with a fault put in."""

import os
import shutil
import time
from pathlib import Path

from harness.engine.build import build_of_python
from harness.engine.install import install_engine
from harness.engine.launch import ServerRequest, free_port, server_command, server_environment
from harness.engine.server import Server
from harness.engine.sources import wanted_source
from harness.engine.spec import EngineSpec
from harness.hardware.host import cpu_host
from tests.support.cli import REPOSITORY, Nightowl, sealed_environment

MATRIX = REPOSITORY / "ci" / "matrix.yaml"
LLAMA = "vllm/model_executor/models/llama.py"
ROTARY_FLIP = ("is_neox_style = True", "is_neox_style = False")
HAS_4_BIT_KERNEL = "avx512f" in cpu_host().instruction_sets
SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EAGER = ("--enforce-eager", "--dtype", "float32", "--max-model-len", "2048")
PRESSURE = (*EAGER, "--num-gpu-blocks-override", "20", "--max-num-batched-tokens", "256")


def installed_python():
    return install_engine("cpu", wanted_source(), lambda doing: None, print)[0]


class RealServer(Server):
    """A vLLM that no attempt started. It is ready within a `with` block, and stops at its end.

    Given `forks`, a ForkServers, it is forked from an import that later starts use again.
    """

    def __init__(self, folder, arguments=EAGER, environment=None, model=SMALLEST_MODEL, forks=None):
        folder.mkdir(parents=True, exist_ok=True)
        request = ServerRequest(model, tuple(arguments), environment or {})
        spec, port, base = EngineSpec(), free_port(), real_nightowl(folder).env
        python, variables = installed_python(), server_environment(spec, "cpu", request, port, base)
        fork_server = forks and forks.serving(python, variables, folder, folder)
        super().__init__(
            server_command(spec, build_of_python(python, "user", base), request, port),
            model=model,
            port=port,
            environment=variables,
            cwd=folder,
            log_path=folder / f"server-{port}.log",
            locks=(),
            link=fork_server and fork_server.new_guardian(lambda: None),
        )
        self.url = f"http://127.0.0.1:{port}"

    def __enter__(self):
        deadline = time.monotonic() + 900
        try:
            while not self.becomes_ready(1):
                assert time.monotonic() < deadline, f"it is not ready; see {self.first_log}"
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        self.stop()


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


def commit_vllm(engine_python, repo, count, edits):
    """Commit the engine's Python files, and then harmless changes. `edits` go by commit number."""
    package = next(engine_python.parents[1].glob("lib/python*/site-packages/vllm"))
    for source in package.rglob("*.py"):
        copy = repo.folder / source.relative_to(package.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    commits = [repo.commit("Import the engine's Python files")]
    for number in range(1, count):
        if number in edits:
            path, old, new = edits[number]
            edit(repo.folder / path, old, new)
            commits.append(repo.commit(f"Tidy {Path(path).name}"))
            continue
        source = (repo.folder / LLAMA).read_text()
        commits.append(repo.commit(f"Tidy Llama, part {number}", {LLAMA: f"{source}# {number}\n"}))
    return commits


def edit(path, old, new):
    source = path.read_text()
    assert old in source, f"{path} no longer holds {old!r}"
    path.write_text(source.replace(old, new, 1))
