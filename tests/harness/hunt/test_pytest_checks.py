import sys

import pytest

from tests.support.engines import write_matrix

OTHERS = 'import os, pytest\n@pytest.mark.parametrize("i", range(3))\ndef test_ok(i): pass\n'
BROKEN = OTHERS + "def test_sum(): assert 2 + 2 == 5\n"


@pytest.fixture
def suite(hunt, repo):
    """Hunts on a `pytest` check, in a repository that stands for vLLM's."""
    version = '__version__ = "0.1.0"'
    repo.commit("engine", {"vllm/__init__.py": "", "vllm/_version.py": version})
    check = {"kind": "pytest", "tests": ["test_a.py"], "engine": {"python": sys.executable}}
    write_matrix(repo.folder, {"it": check})
    folder = str(repo.folder)
    env = {"PYTHONPATH": folder, "NIGHTOWL_ENGINE_CHECKOUT": folder}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return lambda *arguments: hunt(*arguments, "it", "--json", cwd=repo.folder, env=env)


def test_a_run_counts_once_whatever_its_cases(suite, repo, recorded):
    repo.commit("broken", {"test_a.py": BROKEN})
    found = suite("repro", "-n", 1).json
    assert (found["runs"], found["attempts"], found["failures"]) == (1, 1, 1)
    assert len(recorded()) == 5
