"""Nightowl as a tool: installed into a clean environment, and used outside its checkout."""

import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.cli import REPOSITORY
from tests.support.engines import command_check, write_matrix


def install(folder, source):
    """The `nightowl` program of a new environment, from a wheel or from a git URL."""

    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], cwd=folder, check=True)

    wanted = f"git+file://{REPOSITORY}"
    if source == "wheel":
        uv("build", "--wheel", "--python", sys.executable, "--out-dir", "dist", REPOSITORY)
        wanted = next((folder / "dist").glob("*.whl"))
    uv("venv", "--python", sys.executable, "tool")
    uv("pip", "install", "--python", "tool", "-c", REPOSITORY / "requirements.lock", wanted)
    return folder / "tool" / "bin" / "nightowl"


def caller(program, folder, env):
    def call(*arguments):
        command = [program, *arguments]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    folder.mkdir(parents=True, exist_ok=True)
    return call


@pytest.mark.real
def test_from_a_git_url_in_a_folder_with_an_evals_of_its_own(real, tmp_path):
    tests = tmp_path / "vllm" / "tests"
    nightowl = caller(install(tmp_path, "git"), tests, real.env)
    (tests / "evals").mkdir()
    for name in ("__init__.py", "conftest.py", "evals/__init__.py"):
        (tests / name).write_text("raise SystemExit('this belongs to vLLM')")

    nightowl("init", "--matrix", "starter/matrix.yaml")
    write_matrix(tests, {"smoke": command_check("", repeat=2)})

    assert "Passed on cpu" in nightowl("run", "-j", "2")
    assert "index.html" in nightowl("report")
    assert "def pytest_configure" in nightowl("recorder")


@pytest.mark.full
def test_from_a_wheel_init_and_run_on_real_vllm(real, tmp_path):
    nightowl = caller(install(tmp_path, "wheel"), tmp_path / "project", real.env)
    nightowl("init")
    assert re.search(r"Passed on cpu at v0.32.0: of (\d) attempts, \1 passed\.", nightowl("run"))
