import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.diagnosis import diagnose_failure, diagnose_text, known_fault


def signature(text):
    return diagnose_failure(text, fallback_title="exited with status 1").signature


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("worker pid=12 left", "worker pid=99871 left"),
        ("cannot map /tmp/pytest-3/a.bin", "cannot map /home/ci/work/b.bin"),
        (r"cannot map C:\ci\a.bin", "cannot map /ci/a.bin"),
        ("object at 0x7f10aa is stale", "object at 0x55 is stale"),
        ("needs 512 MiB", "needs 1.25 GiB"),
        ("late by 3.2s at 2026-03-02T01:10:09Z", "late by 450ms at 2026-11-30 23:00:01"),
        ("request cmpl-9f3a77c1d2e04b55-0 lost", "request cmpl-00aa41bb9c1f4e21-3 lost"),
        ("rank0 on cuda:0 via 10.0.0.4:4410", "rank7 on cuda:7 via 192.168.1.20:80"),
        ("bad shape [4, 128]", "bad shape [1, 16, 64]"),
        ("stuck on host gpu-a12", "stuck on host ci-worker-7"),
    ],
)
def test_the_accidents_of_a_run_are_not_signed(one, other):
    assert signature(f"RuntimeError: {one}") == signature(f"RuntimeError: {other}")
    assert signature(one) == signature(other)


def test_different_faults_stay_apart():
    messages = [
        "assert 3 == 4",
        "connection reset",
        "tests/test_a.py::test_one FAILED [ 50%]",
        "tests/test_a.py::test_two FAILED [100%]",
        "HTTPError: 400 Client Error",
        "HTTPError: 404 Client Error",
        "RuntimeError: no kernel for sm_89",
        "RuntimeError: no kernel for sm_90",
        "RuntimeError: no kernel for gfx942",
        "RuntimeError: no kernel for gfx90a",
        "ValueError: no kernel for gfx90a",
        "exited with status 1",
        "exited with status 2",
        "ModuleNotFoundError: No module named 'a'",
        "ModuleNotFoundError: No module named 'b'",
        "RuntimeError: Worker failed with error 'bad rope', please check the stack trace",
        "RuntimeError: Worker failed with error 'bad mask', please check the stack trace",
        ">   assert len(outputs) == 2\nE   assert 1 == 2",
        ">   assert retries == 2\nE   assert 1 == 2",
        "expected a list\n\tat Suite.run(Suite.java:9)",
        "expected a map\n\tat Suite.run(Suite.java:9)",
    ]
    assert len({signature(message) for message in messages}) == len(messages)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("illegal memory access", "illegal_memory_access"),
        ("CUDA out of memory", "out_of_memory"),
        ("timed out after 60 s", "timeout"),
        ("segfault", "segfault"),
        ("connection reset", "unknown"),
        ("ConnectionError: localhost:8000: Connection refused", "unknown"),
    ],
)
def test_a_short_message_of_a_failure_gets_its_kind(message, kind):
    assert diagnose_failure(message, fallback_title="failed").kind == kind


@pytest.mark.parametrize("text", ["", " \n", "INFO 03-02 01:00:00 [a.py:1] step 4\n"])
def test_a_silent_failure_takes_the_fallback_title(text):
    found = diagnose_failure(text, fallback_title="exited with status 3")
    assert found == known_fault("unknown", "exited with status 3", symptom=True)


def test_a_known_fault_is_signed_by_its_kind_and_normalised_title():
    slow = known_fault("timeout", "no answer in 60 s")
    assert slow.signature == known_fault("timeout", "no answer in 900 s").signature
    assert slow.signature != known_fault("unknown", "no answer in 60 s").signature
    assert slow.signature != known_fault("timeout", "no start in 60 s").signature


def test_tokens_reach_neither_title_nor_excerpt():
    token = "hf_" + "aZ" * 17
    found = diagnose_text(f"GET https://ci:hunter22@example.com/\nValueError: bad token {token}")
    assert found.title == "ValueError: bad token ***"
    assert found.excerpt == "GET https://***@example.com/\nValueError: bad token ***"


FRAGMENTS = ["\n", "\r", "E   ", "ValueError: ", "Traceback (most recent call last):", "ERROR "]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=12).map("".join))
def test_any_failure_gets_a_title_and_a_line_within_its_text(text):
    found = diagnose_failure(text, fallback_title="failed")
    assert found.title
    assert found.line is None or 1 <= found.excerpt_start <= found.line <= text.count("\n") + 1
