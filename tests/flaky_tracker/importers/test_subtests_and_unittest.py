"""What the real runners print is imported with no failure lost."""

import os
import subprocess
import sys

import pytest

TESTS = '''
import unittest

class Sums(unittest.TestCase):
    def test_fine(self):
        """It has a docstring."""
        print("some noise", end="", flush=True)
    def test_parts(self):
        for n in range(3):
            with self.subTest("part", n=n):
                self.assertLess(n, 1, "CUDA out of memory")
    def test_broken(self):
        print("ok", flush=True)
        raise ValueError("bad rope")
    @unittest.skip("no GPU")
    def test_skipped(self): pass
'''
EXPECTED = {
    "test_sums.Sums::test_fine": ("passed", None),
    "test_sums.Sums::test_parts": ("failed", "out_of_memory"),
    "test_sums.Sums::test_broken": ("failed", "exception"),
    "test_sums.Sums::test_skipped": ("skipped", None),
}
START = "=== test session starts ===\n"


def printed(importing, *arguments):
    (importing.folder / "test_sums.py").write_text(TESTS)
    return subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=importing.folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ).stdout


def results(importing):
    return {attempt.check: (attempt.outcome, attempt.kind) for attempt in importing.attempts()}


@pytest.mark.parametrize("call", ["unittest -v", "pytest -v", "pytest -v -rN"])
def test_both_runners_give_the_same_attempts(importing, call):
    log = printed(importing, *call.split())
    tally = importing.text(log)
    assert (results(importing), tally.attempts_added, tally.warnings) == (EXPECTED, 4, [])
    assert importing.text(log, "copy").duplicates == 4


def test_unittest_without_v_names_its_failures_and_warns(importing):
    [warning] = importing.text(printed(importing, "unittest")).warnings
    assert "counts 4 tests, and the log names 2" in warning
    assert [outcome for outcome, _ in results(importing).values()] == ["failed", "failed"]


@pytest.mark.parametrize(
    ("end", "outcome"), [("Segmentation fault (core dumped)", "failed"), ("", "missing")]
)
def test_a_unittest_that_never_ended_is_no_pass(importing, end, outcome):
    tally = importing.text(f"test_a (m.T) ... ok\ntest_b (m.T) ... {end}\n")
    assert importing.outcomes() == {("m.T::test_a", "passed"): 1, ("m.T::test_b", outcome): 1}
    assert "ends before" in tally.warnings[0]


@pytest.mark.parametrize(
    "progress",
    [
        "[gw0] [ 50%] SUBFAILED(n='1') a.py::test_a\n[gw0] [ 50%] PASSED a.py::test_a",
        "a.py::test_a [part] (n=1) SUBFAIL [100%]\na.py::test_a PASSED [100%]",
        "a.py::test_a starting\nSUBFAILED[part] (n=1)\nPASSED",
    ],
)
def test_a_failed_subtest_fails_its_test(importing, progress):
    tally = importing.text(f"{START}{progress}\n=== 1 failed, 1 passed in 1.0s ===\n")
    assert (importing.outcomes(), tally.warnings) == ({("a::test_a", "failed"): 1}, [])


def test_pytorch_puts_a_duration_in_each_result(importing):
    tally = importing.text(
        f"{START}a.py::test_a ('RERUN', {{'yellow': True}}) [0.2011s] [ 33%]\n"
        "a.py::test_a PASSED [0.1000s] [ 33%]\n"
        "a.py::test_b SKIPPED [0.0002s] (no GPU) [ 66%]\n"
        "[gw1] [100%] FAILED [1.5000s] a.py::test_c\n"
        "=== short test summary info ===\nFAILED [1.5000s] a.py::test_c - KeyError: 'k'\n"
        "=== 1 failed, 1 passed, 1 skipped, 1 rerun in 2.0s ===\n"
    )
    assert (tally.outcomes, tally.warnings) == ({"failed": 2, "passed": 1, "skipped": 1}, [])


@pytest.mark.parametrize(
    ("totals", "warning"),
    [
        ("1 failed, 1 passed", "counts 1 passed, and the log names 2"),
        ("2 passed, 1 error", "counts 1 errors, and the log names 0"),
    ],
)
def test_a_log_that_disagrees_with_its_own_summary_says_so(importing, totals, warning):
    log = f"{START}a.py::test_a PASSED\na.py::test_b PASSED\n=== {totals} in 1.0s ===\n"
    assert warning in importing.text(log).warnings[0]
