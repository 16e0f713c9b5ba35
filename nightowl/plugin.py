"""The pytest plugin: `pytest ci/matrix.yaml -k awq -n 2` runs the matrix as test items.

pytest loads it into every suite, so it does nothing, and imports nothing, until a matrix is named.
"""

import re
from pathlib import Path

import pytest

from nightowl_base import WORKER_INPUT


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nightowl", "running a Nightowl matrix")
    group.addoption("--nightowl-lane", help="the lane to run as (default: this host's)")
    group.addoption("--nightowl-home", type=Path, help="where bundles and the index live")
    group.addoption("--nightowl-engine", help="a Python that has vLLM, or a `vllm` program")
    group.addoption("--nightowl-commit", help="the commit to record")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if WORKER_INPUT in getattr(config, "workerinput", {}):
        from harness.run.items import join_run

        join_run(config)
    elif matrices := [path for path in map(Path, config.args) if _is_matrix(path)]:
        from harness.run.conductor import conduct_matrix

        conduct_matrix(config, matrices)


def _is_matrix(argument: Path) -> bool:
    path = Path(str(argument).partition("::")[0])
    if path.suffix.casefold() not in (".yaml", ".yml") or not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(2 * 1024 * 1024).replace(b"\0", b"")  # which makes UTF-16 searchable
    return all(re.search(rb"\b%s['\"]?\s*:" % key, head) for key in (b"lanes", b"checks"))
