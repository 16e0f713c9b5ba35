import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.importers.console_session import ConsoleSession
from flaky_tracker.importers.source import Output

START = "===== test session starts =====\n"
LOG = f"""{START}collected 4 items

t/test_a.py::test_serves INFO starting the engine
ERROR 01-31 10:00:00 [core.py:1] an optional import failed
PASSED
t/test_a.py::TestB::test_c[x - y] Loading: 100%|##|
RuntimeError: CUDA error: an illegal memory access was encountered
FAILEDINFO shutting down
t/test_a.py::test_d SKIPPED (no GPU)   [ 75%]
t/test_b.py::test_e FAILED             [100%]

===== FAILURES =====
_____ TestB.test_c[x - y] _____
E   EngineDeadError
_____ test_e _____
E   AssertionError: the inner run printed this:
----- Captured stdout call -----
{START}inner.py::test_inner PASSED
===== 1 passed in 0.01s =====
===== short test summary info =====
FAILED t/test_a.py::TestB::test_c[x - y] - EngineDeadError
FAILED t/test_b.py::test_e - AssertionError: the inner...
===== 2 failed, 1 passed, 1 skipped in 61.20s (0:01:01) =====
"""


@pytest.mark.parametrize(
    ("prefix", "dated"),
    [
        ("", False),
        ("  | \x1b[32m", False),
        ("\x1b_bk;t=1769897700000\x07", True),
        ("[2026-01-31T22:15:00Z] ", True),
        ("unit\tRun tests\t2026-01-31T22:15:00.0000000Z ", True),
    ],
)
def test_a_log_reads_the_same_through_each_prefix(importing, prefix, dated):
    text = "".join(prefix + line for line in f"$ pytest -v -s\n{LOG}".splitlines(keepends=True))
    assert importing.text(text).warnings == []
    attempts = {attempt.check: attempt for attempt in importing.attempts()}
    assert {check: (a.outcome, a.kind) for check, a in attempts.items()} == {
        "t.test_a::test_serves": ("passed", None),
        "t.test_a.TestB::test_c[x - y]": ("failed", "illegal_memory_access"),
        "t.test_a::test_d": ("skipped", None),
        "t.test_b::test_e": ("failed", "exception"),
    }
    skipped = attempts["t.test_a::test_d"]
    assert skipped.message == "no GPU"
    assert (skipped.started_at.timestamp() == 1769897700) is dated
    assert importing.text(text, "copy").duplicates == 4


def test_each_session_is_a_run(importing):
    assert importing.text(LOG + LOG.replace("61.20s", "62.00s")).attempts_added == 8
    assert importing.text(LOG).attempts_added == 0


@pytest.mark.parametrize(
    ("end", "outcome"), [("Fatal Python error: Segmentation fault", "failed"), ("", "missing")]
)
def test_a_test_that_never_ended_is_no_pass(importing, end, outcome):
    tally = importing.text(f"{START}a.py::test_a PASSED\na.py::test_b {end}\n")
    assert importing.outcomes() == {("a::test_a", "passed"): 1, ("a::test_b", outcome): 1}
    assert "ends before" in tally.warnings[0]


def test_a_log_without_the_passes_names_says_so(importing):
    totals = "=== 1 failed, 3 passed in 1.0s ===\n"
    assert "-v" in importing.error(f"{START}a.py ...F\n{totals}")
    summary = "=== short test summary info ===\nFAILED a.py::test_a - assert 0\n"
    tally = importing.text(f"{START}a.py ...F\n{summary}{totals}")
    assert tally.outcomes == {"failed": 1}
    assert "counts 3 passed, and the log names 0" in tally.warnings[0]


@pytest.mark.parametrize(("totals", "outcome"), [("1 passed", "passed"), ("1 skipped", "missing")])
def test_a_result_lost_in_output_is_settled_by_the_totals(importing, totals, outcome):
    output = "RuntimeError: CUDA out of memory, as this test expects\n3 requests failed in 2.0s"
    importing.text(f"{START}a.py::test_a {output}\n=== {totals} in 3.0s ===\n")
    assert importing.outcomes() == {("a::test_a", outcome): 1}


@given(st.lists(st.sampled_from([x for x in LOG.splitlines() if " in " not in x]), max_size=25))
def test_no_order_of_lines_makes_a_pass_without_its_word(lines):
    session = ConsoleSession()
    for line in lines:
        session.read(line, None)
    passes = sum(execution.outcome == "passed" for execution in session.executions())
    assert passes <= sum("PASSED" in line for line in lines)


def test_long_output_keeps_its_start_and_its_end():
    output = Output(limit=100)
    for number in range(1000):
        output.add(f"line {number}\n")
    text = output.text()
    assert text.startswith("line 0\n")
    assert text.endswith("line 999\n")
    assert "left out" in text
    assert len(text) < 200
