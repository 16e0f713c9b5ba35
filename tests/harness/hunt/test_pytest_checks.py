import subprocess
import sys

import pytest

from harness import in_engine
from harness.hunt.dropped_tests import dropped_tests
from tests.support.engines import write_matrix
from tests.support.records import attempt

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


@pytest.mark.parametrize(
    ("after", "is_hidden"), [("1 failed, 1 passed", True), ("2 passed", False)]
)
def test_a_failure_that_only_the_exit_status_lost_is_no_fix(tmp_path, after, is_hidden):
    for name, totals in (("before", "1 failed, 1 passed"), ("after", after)):
        (tmp_path / name).write_text(f"=== {totals} in 0.1s ===\n")
    runs = ([attempt(logs={"output": name})] for name in ("before", "after"))
    assert bool(dropped_tests(*runs, tmp_path)) == is_hidden


def test_a_failing_case_that_is_now_skipped_is_named(tmp_path):
    def run(name, source):
        (tmp_path / "test_a.py").write_text(source)
        options = ["-p", "nightowl_recorder", f"--nightowl-record={tmp_path / name}"]
        env = {"PYTHONPATH": str(in_engine.FOLDER), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run([sys.executable, "-B", "-m", "pytest", *options], cwd=tmp_path, env=env)
        return [attempt(logs={"cases": name})]

    before = run("before.jsonl", BROKEN)
    after = run("after.jsonl", BROKEN.replace("def test_sum", "@pytest.mark.skip\ndef test_sum"))
    assert "test_a.py::test_sum failed before" in dropped_tests(before, after, tmp_path)
