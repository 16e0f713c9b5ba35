"""A failure that no named test carries is still a failure."""

import pytest

START = "=== test session starts ===\n"
PASSES = "a.py::test_a PASSED\n"
CRASH = "Fatal Python error: Segmentation fault\n"
OK = "test_a (m.T.test_a) ... ok\n"
SUITE = '<testsuite name="s"><testcase name="a" {}/></testsuite>'


@pytest.mark.parametrize(
    "text",
    [
        f"{START}{PASSES}b.py F\n=== 1 failed, 1 passed in 1.0s ===\n",
        f"{START}{PASSES}INTERNALERROR> KeyError: 'x'\n=== 1 passed in 1.0s ===\n",
        f"{START}{PASSES}{CRASH}",
        f"{START}collecting ...\n{CRASH}{START}{PASSES}=== 1 passed in 1.0s ===\n",
        f"{START}a.py::test_a RETRY\n{PASSES}=== 1 passed, 1 retried in 1.0s ===\n",
        f"{OK}Ran 2 tests in 0.1s\n\nFAILED (errors=1)\n",
        f"{OK}{CRASH}",
        f'<testsuites failures="1">{SUITE.format("")}</testsuites>',
    ],
)
def test_a_run_that_failed_is_not_all_passes(importing, text):
    assert importing.text(text).outcomes == {"passed": 1, "failed": 1}


def test_an_error_that_a_test_outlived_does_not_fail_a_cut_log(importing):
    text = f"{START}a.py::test_a starting\nKeyError: 'expected'\nPASSED\n"
    assert importing.text(text).outcomes == {"passed": 1}


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ('status="error"', "failed"),
        ('status="FAILURE"', "failed"),
        ('status="run" result="timeout"', "failed"),
        ('failures="1"', "failed"),
        ('status="run" result="interrupted"', "missing"),
        ('status="run" result="completed" errors="0"', "passed"),
    ],
)
def test_a_cases_attributes_give_its_outcome(importing, attributes, outcome):
    assert importing.text(SUITE.format(attributes)).outcomes == {outcome: 1}
