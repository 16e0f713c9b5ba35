"""Real pytest runs: the recorder, JUnit and the console must tell one story."""

import os
import subprocess
import sys

import pytest

from flaky_tracker.importers.recording import read_recording
from tests.support.cli import REPOSITORY
from tests.support.imports import Importing

SUITE = """
import os, pathlib, pytest

def first_time(name):
    seen = pathlib.Path(name).exists()
    pathlib.Path(name).touch()
    return not seen

@pytest.fixture
def broken_teardown():
    yield
    raise OSError("teardown broke")

@pytest.mark.flaky(reruns=1)
def test_flaky():
    assert not first_time("flaky")

class TestKernel:
    @pytest.mark.parametrize("shape", ["a b - c", "d/e.py"])
    def test_shape(self, shape):
        print(os.environ["HF_TOKEN"])
        if shape == "a b - c":
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

def test_twice_broken(broken_teardown):
    assert False

def test_torn_down(broken_teardown):
    pass

@pytest.mark.skip(reason="no GPU")
def test_skipped():
    pass

def test_killed():
    os.kill(os.getpid(), 9)
"""
EXPECTED = {
    ("t.test_a::test_flaky", "failed"): 1,
    ("t.test_a::test_flaky", "passed"): 1,
    ("t.test_a.TestKernel::test_shape[a b - c]", "failed"): 1,
    ("t.test_a.TestKernel::test_shape[d/e.py]", "passed"): 1,
    ("t.test_a::test_twice_broken", "failed"): 1,
    ("t.test_a::test_torn_down", "failed"): 1,
    ("t.test_a::test_skipped", "skipped"): 1,
}


def run_suite(folder, *options):
    pytest.importorskip("pytest_rerunfailures")
    (folder / "t").mkdir()
    (folder / "t" / "test_a.py").write_text(SUITE)
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(REPOSITORY / "harness" / "in_engine"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "HF_TOKEN": "hf_0123456789",
        "BUILDKITE_COMMIT": "abc1234",
    }
    command = [sys.executable, "-m", "pytest", "-v", "-p", "nightowl_recorder"]
    command += ["-p", "pytest_rerunfailures", "--junitxml", "junit.xml", *options]
    with (folder / "console.log").open("w") as log:
        subprocess.run(command, cwd=folder, env=env, stdout=log, timeout=120)
    return folder / "nightowl-recording.jsonl"


def test_three_formats_agree_under_xdist_with_a_crashed_worker(tmp_path):
    recording = run_suite(tmp_path, "-p", "xdist.plugin", "-n", "1", "--max-worker-restart", "0")
    assert "hf_0123456789" not in recording.read_text()
    signatures = set()
    for path in (recording, tmp_path / "junit.xml", tmp_path / "console.log"):
        importing = Importing(tmp_path / path.stem)
        assert importing.paths(path).errors == []
        assert importing.outcomes() == EXPECTED | {("t.test_a::test_killed", "failed"): 1}, path
        crashes = (a for a in importing.attempts() if a.check.endswith("[a b - c]"))
        signatures |= {(crash.kind, crash.diagnosis.signature) for crash in crashes}
    assert [kind for kind, _ in signatures] == ["illegal_memory_access"]


def test_a_killed_session_keeps_what_had_finished(importing, tmp_path):
    recording = run_suite(tmp_path)
    whole = recording.read_text()
    assert read_recording(recording).cases[-1].node_id == "t/test_a.py::test_killed"
    importing.paths(recording)
    assert importing.outcomes() == EXPECTED | {("t.test_a::test_killed", "missing"): 1}
    assert {attempt.commit for attempt in importing.attempts()} == {"abc1234"}

    again = importing.text(f'{whole}{{"id": "torn\n{whole}')
    assert (again.errors, again.attempts_added, again.duplicates) == ([], 0, 8)
    damaged = importing.text(whole.replace("\n", "\nnoise\n", 1))
    assert ":2: is not a line that the recorder wrote" in str(damaged.errors[0])
