"""The pytest plugin: `pytest ci/matrix.yaml -k awq -n 2` runs the matrix as test items.

pytest loads it into every suite, so it does nothing, and imports nothing, until a matrix is named.
"""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from nightowl_base import WORKER_INPUT
from nightowl_base.namesakes import own_packages, taken_names
from nightowl_base.textfile import MIB, sniff_encoding


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nightowl", "running a Nightowl matrix")
    group.addoption("--nightowl-lane", help="the lane to run as (default: this host's)")
    group.addoption("--nightowl-home", type=Path, help="the folder that keeps all results and logs")
    group.addoption("--nightowl-engine", help="a Python that has vLLM, or a `vllm` program")
    group.addoption("--nightowl-commit", help="the commit to record")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    is_worker = WORKER_INPUT in getattr(config, "workerinput", {})
    matrices = [path for path in map(Path, config.args) if _is_matrix(path)]
    if not is_worker and not matrices:
        return
    if not is_worker and len(matrices) < len(config.args) and (taken := taken_names()):
        raise pytest.UsageError(
            f"this project and Nightowl each have a package `{taken[0]}`, so their tests cannot "
            "share a process; name the matrix alone, or use `nightowl run`"
        )
    names = ExitStack()
    names.enter_context(own_packages())
    config.add_cleanup(names.close)
    from harness.run.conductor import conduct_matrix
    from harness.run.items import join_run

    if is_worker:
        join_run(config)
    else:
        conduct_matrix(config, matrices)


def _is_matrix(argument: Path) -> bool:
    path = Path(str(argument).partition("::")[0])
    if path.suffix.casefold() not in (".yaml", ".yml") or not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(2 * MIB)
    text = head.decode(sniff_encoding(head), "replace")
    return all(re.search(rf"\b{key}['\"]?\s*:", text) for key in ("lanes", "checks"))
