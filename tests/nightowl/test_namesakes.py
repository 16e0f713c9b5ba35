"""Nightowl in a project that has a `harness` and an `evals` of its own."""

import subprocess
import sys

import pytest

from tests.support.engines import write_matrix

OWN_TEST = """
import evals.client, harness.job
def test_own():
    assert harness.job.OWNER == evals.client.OWNER == "project"
"""
CALLS_THE_API = """
import harness.job, nightowl
assert nightowl.repro("smoke", attempts=1)["attempts"] == 1
assert nightowl.states()["rows"][0]["check"] == "smoke"
import evals.client, harness.job as again
assert again is harness.job and again.OWNER == evals.client.OWNER == "project"
"""


@pytest.fixture
def python(nightowl):
    """`harness` is a regular package, and `evals` a folder without `__init__.py`."""
    for name in ("harness/__init__.py", "harness/job.py", "evals/client.py"):
        (nightowl.folder / name).parent.mkdir(exist_ok=True)
        (nightowl.folder / name).write_text("OWNER = 'project'")
    (nightowl.folder / "test_own.py").write_text(OWN_TEST)
    write_matrix(nightowl.folder, {"smoke": {"kind": "command", "command": ["true"], "repeat": 2}})

    def call(*arguments, status=0):
        env = nightowl.env | {"PYTHONPATH": "."}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=nightowl.folder,
            env=env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return call


def test_the_projects_own_tests_import_its_own_packages(python):
    assert "1 passed" in python("-m", "pytest", "test_own.py")


@pytest.mark.slow
def test_the_program_and_its_workers_import_nightowls(python):
    assert "2 passed" in python("-m", "nightowl", "run", "-j", "2")


@pytest.mark.slow
def test_pytest_runs_a_matrix_there_but_not_beside_the_projects_tests(python):
    assert "Passed on cpu" in python("-m", "pytest", "ci/matrix.yaml")
    both = python("-m", "pytest", "ci/matrix.yaml", "test_own.py", status=4)
    assert "name the matrix alone" in both


def test_the_api_gives_the_names_back(python):
    python("-c", CALLS_THE_API)
