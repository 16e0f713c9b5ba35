"""An infra kind is given only when the surroundings are the cause."""

import gzip

import pytest

from flaky_tracker.diagnosis import diagnose_text, logs, pace
from flaky_tracker.diagnosis.reading import BLOCK_BYTES
from flaky_tracker.records import INFRA_KINDS
from harness.attempt.failure import TimedOutError, judge
from harness.checks.context import Evidence, ProcessFailedError

PHRASES = {
    "port_in_use": "[Errno 98] Address already in use",
    "disk_full": "[Errno 28] No space left on device",
    "download": "We couldn't connect to 'https://huggingface.co'",
    "hardware": "Driver/library version mismatch",
}
TRACEBACK = 'Traceback (most recent call last):\n  File "run.py", line 3, in main\n    go()\n'
WHILE_HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
WORK = "".join(f"step {n} done\n" for n in range(40))
each_kind = pytest.mark.parametrize("kind", PHRASES)


def ending(tmp_path, output, error):
    log = tmp_path / "command.log"
    log.write_bytes(output if isinstance(output, bytes) else output.encode())
    return judge(error, Evidence(logs={"command": log}))


def exited(status):
    return ProcessFailedError(f"exited with status {status}", status)


@each_kind
@pytest.mark.parametrize(
    "log",
    [
        "exporter: {}\n",
        "ERROR: {}\nINFO:     Application shutdown complete.\n",
        TRACEBACK + "OSError: {}\nRuntimeError: Server exited unexpectedly.\n",
        "exporter: {0}, so it is off\n" + WORK + TRACEBACK + "OSError: {0}\n",
        TRACEBACK + "ValueError: a stale cache\n" + WORK + TRACEBACK + "OSError: {}\n",
        "E   OSError: {0}\n=== short test summary info ===\nFAILED t.py::test_a - OSError: {0}\n",
    ],
)
def test_the_surroundings_are_the_cause_when_the_program_stops_there(tmp_path, kind, log):
    ended = ending(tmp_path, log.format(PHRASES[kind]), exited(1))
    assert (ended.outcome, ended.diagnosis.kind) == ("infra", kind)


@each_kind
@pytest.mark.parametrize("noise", ["exporter: {}\n", "ERROR: {}\n", TRACEBACK + "OSError: {}\n"])
@pytest.mark.parametrize(
    "fault",
    [
        TRACEBACK + "AssertionError: wrong sum\n",
        "E   assert 1 == 2\n",
        "torch.OutOfMemoryError: CUDA out of memory\n",
        "FAILED t.py::test_sum - assert 1 == 2\n",
        WORK,
    ],
)
def test_a_later_fault_is_never_infra(tmp_path, kind, noise, fault):
    assert ending(tmp_path, noise.format(PHRASES[kind]) + fault, exited(1)).outcome == "failed"


@each_kind
@pytest.mark.parametrize(
    ("log", "error", "expected"),
    [
        ("exporter: {}\n", exited(-11), "segfault"),
        ("exporter: {}\nSegmentation fault (core dumped)\n", exited(1), "segfault"),
        ("exporter: {}\nAborted (core dumped)\n", exited(1), "unknown"),
        ("exporter: {}\n", exited(137), "unknown"),
        ("exporter: {}\n", TimedOutError("no end", 1), "timeout"),
        ("exporter: {}, so it is off\n", exited(1), "unknown"),
        ("exporter: {}\ngot 3, wanted 4\n", exited(1), "unknown"),
        ("exporter: {}\nerror: the sum is wrong\n", exited(1), "exception"),
    ],
)
def test_a_mention_explains_no_other_end(tmp_path, kind, log, error, expected):
    assert ending(tmp_path, log.format(PHRASES[kind]), error).diagnosis.kind == expected


@each_kind
@pytest.mark.parametrize(
    "log",
    [
        "E   AssertionError: assert 'fine' == '{0}'\nE     - {0}\nE     + fine\n",
        TRACEBACK + "AssertionError: 'fine' != '{0}'\n- fine\n+ {0}\n",
        TRACEBACK + "IndexError: no such row\nlog not saved: {0}\n",
        TRACEBACK + "IndexError: no such row\n" + TRACEBACK + "OSError: {0}\n",
        TRACEBACK + "AssertionError: wrong sum\n" + WHILE_HANDLING + TRACEBACK + "OSError: {0}\n",
    ],
)
def test_words_beside_an_exception_do_not_explain_it(kind, log):
    assert diagnose_text(log.format(PHRASES[kind])).kind not in INFRA_KINDS


def test_a_thread_that_lost_its_port_does_not_explain_a_hang(tmp_path):
    log = f"{TRACEBACK}OSError: {PHRASES['port_in_use']}\n"
    hang = TimedOutError("no end", 1)
    assert ending(tmp_path, log, hang).outcome == "infra"
    assert ending(tmp_path, f"Exception in thread exporter:\n{log}", hang).outcome == "failed"


@pytest.mark.parametrize("head", [gzip.compress(b"hello", mtime=0), b"PK\x03\x04", b"\x7fELF"])
def test_output_that_starts_like_an_archive_is_read_as_text(tmp_path, head):
    ended = ending(tmp_path, head + b"\nValueError: real\n", exited(1))
    assert (ended.outcome, ended.diagnosis.title) == ("failed", "ValueError: real")


@pytest.mark.parametrize("in_a_hurry", [False, True])
def test_a_flood_of_errors_is_skimmed_and_its_fault_still_found(monkeypatch, in_a_hurry):
    monkeypatch.setattr(pace, "_LINES_AT_FIRST", 10**9 if in_a_hurry else 100)
    reads, ask = [], pace.Pace.passes_over
    monkeypatch.setattr(pace.Pace, "passes_over", lambda *call: reads.append(0) or ask(*call))
    block = (b"ERROR: a request failed".ljust(1023) + b"\n") * (BLOCK_BYTES // 1024)
    blocks = [block] * 20 + [b"torch.OutOfMemoryError: CUDA out of memory\n"] + [block] * 20
    found = logs.diagnose_blocks(blocks, logs.rule_table([]), in_a_hurry=lambda: in_a_hurry)
    assert (found.kind, found.line) == ("out_of_memory", 20 * 256 + 1)
    assert len(reads) < 1500  # of 10,240 error lines


@each_kind
@pytest.mark.parametrize("sequel", [", trying another", "; falling back to the default"])
def test_an_exception_that_the_program_says_it_gets_round_is_no_cause(tmp_path, kind, sequel):
    log = f"OSError: {PHRASES[kind]}{sequel}\nstarted\n3 of 10 answers are off\n"
    assert ending(tmp_path, log, exited(1)).outcome == "failed"
