"""A broken machine gives a clear message, and costs nothing that was recorded."""

import shlex
import subprocess

import pytest

from flaky_tracker.home import Home
from harness.process.log_capture import MAX_LOG_BYTES
from tests.support.attempts import attempt_of
from tests.support.cli import PROGRAM
from tests.support.engines import write_matrix

SMOKE = {"kind": "command", "command": ["true"], "repeat": 3}


@pytest.fixture
def on_own_disk(nightowl):
    """Run a shell script in which the home is a small file system that nothing else sees."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    nightowl.home.mkdir()
    mount = f"mount -t tmpfs -o size=1m none {shlex.quote(str(nightowl.home))}"
    if subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("this host does not allow a private mount namespace")

    def run(script):
        command = [*private, f"{mount} && {script}", PROGRAM]
        done = subprocess.run(
            command, cwd=nightowl.folder, env=nightowl.env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def test_a_disk_that_fills_during_a_run(on_own_disk, tmp_path):
    flood = {"kind": "command", "command": ["head", "-c", "2000000", "/dev/zero"]}
    later = {"kind": "command", "command": ["echo", "hello"], "repeat": 8}  # more than a page
    write_matrix(tmp_path, {"smoke": SMOKE, "flood": flood, "later": later})

    done = on_own_disk('"$0" run')

    assert done.returncode == 3
    assert done.stdout.count("passed   smoke") == 3
    assert "infra    flood (disk_full" in done.stdout
    assert "No space left on device" in done.stdout
    assert "missing" not in done.stdout


@pytest.mark.slow
def test_a_read_only_home(on_own_disk, tmp_path):
    write_matrix(tmp_path, {"smoke": SMOKE})

    done = on_own_disk(
        '"$0" run && mount -o remount,ro "$NIGHTOWL_HOME" && "$0" status && "$0" run'
    )

    assert "passing" in done.stdout
    assert done.returncode == 2
    assert done.stderr.endswith(": Read-only file system\n")


@pytest.mark.slow
def test_a_check_that_prints_without_end(nightowl):
    attempt, bundle = attempt_of(
        nightowl, {"kind": "command", "command": ["yes"], "timeout_seconds": 3}
    )
    log = bundle.log_path(attempt, "output")
    size = log.stat().st_size
    log.unlink()
    assert (attempt.outcome, attempt.kind) == ("failed", "timeout")
    assert size < 1.05 * MAX_LOG_BYTES
    assert (size > MAX_LOG_BYTES) == any("printed more than 256 MiB" in n for n in attempt.notes)


@pytest.mark.slow
def test_sixteen_runs_at_once_lose_nothing(nightowl, tmp_path):
    write_matrix(tmp_path, {"smoke": SMOKE})

    runs = [nightowl.fork("run") for _ in range(16)]

    assert [run.wait(kill_after=120)[0] for run in runs] == [0] * 16
    assert len(Home(nightowl.home).bundles()) == 16
    assert nightowl("status", "--json").json["rows"][0]["attempts"] == 48
