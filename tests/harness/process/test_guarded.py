import errno
import fcntl
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.process import log_capture
from harness.process.guarded import CannotStartError, GuardedProcess
from harness.process.log_capture import LogCapture
from tests.support.engines import living


def start(folder, script, **options):
    command = ["sh", "-c", script]
    return GuardedProcess(
        command, environment=os.environ, cwd=folder, log_path=folder / "log", **options
    )


def test_a_daemon_that_left_its_session_is_ended_too(tmp_path):
    with start(tmp_path, "setsid env -i sleep 300 & echo $!; exit 3") as process:
        assert process.wait(30) == 3
    assert not living([int((tmp_path / "log").read_text())])


def test_a_lock_stays_held_until_the_tree_is_gone(tmp_path):
    with (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = start(tmp_path, "sleep 300", locks=[lock.fileno()])
    with (tmp_path / "lock").open("w") as other:
        with process, pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_program_that_is_not_there(tmp_path):
    with pytest.raises(CannotStartError, match=r'cannot start "nowhere".*No such file'):
        GuardedProcess(["nowhere"], environment={}, cwd=tmp_path, log_path=tmp_path / "log")


def capture(path, pieces, secrets=(), **options):
    log = LogCapture(path, list(secrets), **options)
    for piece in pieces:
        os.write(log.sink, piece)
    os.close(log.sink)
    log.finish()
    return log


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([b"ab", b"a", b"c", b"abac", b"\n"]), max_size=12))
def test_a_secret_is_masked_however_it_is_split(tmp_path, monkeypatch, pieces):
    monkeypatch.setattr(log_capture, "_PIECE_BYTES", 3)
    (tmp_path / "log").unlink(missing_ok=True)
    capture(tmp_path / "log", pieces, ["abac"])
    assert (tmp_path / "log").read_bytes() == b"".join(pieces).replace(b"abac", b"***")


def test_past_the_limit_the_beginning_and_the_end_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(log_capture, "KEPT_TAIL_BYTES", 5)
    log = capture(tmp_path / "log", [b"start", b"x" * 1000, b"fault"], limit=5)
    assert log.overflowed
    assert log.path.read_text() == "start\n[nightowl: 1,000 bytes of output left out here]\nfault"


def test_a_full_disk_is_remembered():
    assert capture(Path("/dev/full"), [b"text"]).error.errno == errno.ENOSPC
