import signal

import pytest

from tests.support.attempts import attempt_of
from tests.support.engines import gsm8k_check, write_matrix

IMA = "ERROR [core.py:700] RuntimeError: CUDA error: an illegal memory access was encountered"
LOGS_WHILE_SERVING = ["--fault", "carries-on", "--last-words"]


def small_check(folder, *options):
    return gsm8k_check(folder, *options, config={"num_questions": 2})


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ([*LOGS_WHILE_SERVING, IMA], "illegal_memory_access", "though it answered every request"),
        (["--stop-words", IMA], "illegal_memory_access", "crashed as it shut down"),
        (["--on-stop", int(signal.SIGSEGV)], "segfault", "as it shut down"),
        (["--on-stop", int(signal.SIGABRT)], "unknown", "killed by SIGABRT as it shut down"),
    ],
    ids=["logged", "logged at shutdown", "segfault at shutdown", "abort at shutdown"],
)
def test_right_answers_do_not_excuse_a_fault(nightowl, tmp_path, journal, options, kind, cause):
    attempt, _ = attempt_of(nightowl, small_check(tmp_path, *options))
    assert (attempt.outcome, attempt.kind, attempt.metrics["correct"]) == ("failed", kind, 2)
    assert cause in attempt.message


@pytest.mark.parametrize(
    "options",
    [
        ["--on-stop", int(signal.SIGKILL)],
        ["--stop-words", "RuntimeError: CUDA error: driver shutting down"],
        ["--say", "WARNING [importing.py:9] Failed to import flash_attn: ImportError: no module"],
    ],
    ids=["killed", "errors of the teardown", "alarming words"],
)
def test_a_healthy_engines_noise_is_no_fault(nightowl, tmp_path, journal, options):
    attempt, _ = attempt_of(nightowl, small_check(tmp_path, *options))
    assert attempt.outcome == "passed"
    assert not any("log has an error" in note for note in attempt.notes)


def test_an_error_that_the_engine_got_over_is_a_note(nightowl, tmp_path, journal):
    error = "ERROR [cache.py:9] OSError: [Errno 28] No space left on device"
    attempt, _ = attempt_of(nightowl, small_check(tmp_path, *LOGS_WHILE_SERVING, error))
    assert attempt.outcome == "passed"
    assert "log has an error" in attempt.notes[-1]


@pytest.mark.parametrize(
    ("options", "outcomes", "starts"),
    [
        (["--on-stop", int(signal.SIGSEGV)], ["passed", "failed"], 1),
        ([*LOGS_WHILE_SERVING, IMA], ["failed", "failed"], 2),
    ],
    ids=["the last answers for the shutdown", "a faulty one is not passed on"],
)
def test_a_shared_engine(nightowl, tmp_path, journal, options, outcomes, starts):
    write_matrix(tmp_path, dict.fromkeys("ab", small_check(tmp_path, *options)))
    attempts = nightowl("run", "--json").json["attempts"]
    assert ([a["outcome"] for a in attempts], len(journal.starts())) == (outcomes, starts)
