from datetime import date

import pytest
from msgspec.structs import replace

from flaky_tracker.diagnosis import diagnose_text, known_fault
from flaky_tracker.home import Home
from flaky_tracker.quarantine import Entry, Quarantine, excuse, load_quarantine
from flaky_tracker.quarantine.entries import save_quarantine
from flaky_tracker.quarantine.proposals import FaultHistory
from flaky_tracker.records import BrokenRule
from tests.support.histories import FIVE_OF_48, IMA, OOM, history, stored
from tests.support.records import attempt, record

LOW = known_fault("accuracy", "accuracy is low")
SEGFAULT = diagnose_text("Segmentation fault")
TOO_LOW = "AssertionError: GSM8K accuracy too low: {} < 0.450\n"
CRASH = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
RAISED = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n{}\n'
KNOWN = RAISED.format("ValueError: the cache is cold")
SECOND = RAISED.format("TypeError: the shape is wrong")
RECAP = "=== short test summary info ===\nFAILED a.py::test_a - KeyError: 'lm_head'\n"
SESSION = (
    "=== test session starts ===\n___ test_a ___\nE   KeyError: 'lm_head'\n"
    f"{RECAP}=== 1 failed in 1s ===\n"
)
NOT_CLOSE = RAISED.format(
    "AssertionError: Tensor-likes are not close!\n\nMismatched elements: {} / 1000 ({}%)\n"
    "Greatest absolute difference: 0.011 at index (1,) (up to 0.01 allowed)"
)
MATCHES = RAISED.format("AssertionError: only {} of 100 answers match")


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def entry(fault, **keys):
    keys = {"check": "maths", "lane": "l4", "reason": "known", "rate": 1} | keys
    return Entry(signature=fault.signature, expires=date(2026, 2, 1), **keys)


def standing(home, failure, *entries):
    found = excuse(Quarantine(home.folder, entries), failure, stored(home), "main")
    return found and found.standing


def scored(accuracy, hour):
    return attempt("failed", hour, diagnosis=LOW, metrics={"accuracy": accuracy, "questions": 500})


def logged(home, text, hour=0, **fields):
    diagnosis = replace(diagnose_text(text), log="output")
    failure = attempt("failed", hour, diagnosis=diagnosis, logs={"output": "log"}, **fields)
    (record(home, [failure]).folder / "log").write_text(text)
    return failure


@pytest.mark.parametrize(
    ("accuracy", "expected"), [(0.65, "covered"), (0.55, "covered"), (0.4, "larger"), (0, "larger")]
)
def test_an_entry_covers_a_failure_of_its_own_size(home, tmp_path, accuracy, expected):
    sized = FaultHistory(stored(home, [scored(0.58, 0)]), "main").sized(entry(LOW))
    file = tmp_path / "quarantine.yaml"
    for entries in ([sized], [sized, entry(IMA)], [entry(IMA)], [entry(IMA), sized]):
        save_quarantine(load_quarantine(file), entries)
        assert list(load_quarantine(file).entries) == entries
    assert sized.at_least == {"accuracy": 0.522}
    assert standing(home, scored(accuracy, 90), sized) == expected
    record(home, [scored(accuracy, hour) for hour in range(70, 90)])
    assert standing(home, scored(accuracy, 90), entry(LOW)) == expected  # without any bounds


def test_the_size_of_a_commands_failure_is_read_from_its_line(home):
    known = entry(logged(home, TOO_LOW.format(0.449)).diagnosis)
    assert standing(home, logged(home, TOO_LOW.format(0.44), 90), known) == "covered"
    assert standing(home, logged(home, TOO_LOW.format(0), 91), known) == "larger"


def test_a_symptom_that_has_spread_to_more_tests_is_larger(home):
    test = "___ test_{} ___\n>   assert out == ref\nE   AssertionError: assert 'a' == 'b'\n".format
    named = entry(logged(home, test("a")).diagnosis)
    assert standing(home, logged(home, test("a"), 90), named) == "covered"
    assert standing(home, logged(home, test("a") + test("b"), 91), named) == "larger"


@pytest.mark.parametrize(
    ("line", "known", "worse"), [(MATCHES, [95], [0]), (NOT_CLOSE, [1, 0.1], [1000, 100.0])]
)
def test_a_count_of_wrong_values_is_a_size(home, line, known, worse):
    named = entry(logged(home, line.format(*known)).diagnosis)
    assert standing(home, logged(home, line.format(*known), 90), named) == "covered"
    assert standing(home, logged(home, line.format(*worse), 91), named) == "larger"


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        (KNOWN, 1, "covered"),
        (KNOWN + KNOWN, 1, "covered"),
        (KNOWN + SECOND, 1, "other_fault"),
        (f"___ test_a ___\nE   {CRASH}___ test_b ___\nE   KeyError: 1\n", 1, "other_fault"),
        (KNOWN, -11, "other_fault"),
        (f"{KNOWN}\nDuring handling of the above exception, another:\n\n{SECOND}", 1, "covered"),
        (KNOWN + RAISED.format("RuntimeError: Engine core initialization failed."), 1, "covered"),
        (CRASH + SECOND, -11, "covered"),
        (TOO_LOW.format(0.1) + CRASH, 1, "other_fault"),
        (SESSION, 1, "covered"),
        (RECAP, 1, "covered"),
        (RECAP + "FAILED a.py::test_b - TypeError: the shape is wrong\n", 1, "other_fault"),
        (SECOND + SESSION, 1, "other_fault"),
        (SESSION + SECOND, 1, "other_fault"),
        (SESSION + SESSION.replace("lm_head", "embed"), 1, "other_fault"),
    ],
)
def test_a_known_fault_hides_no_second_one(home, text, status, expected):
    failure = logged(home, text, metrics={"exit_status": status})
    assert standing(home, failure, entry(failure.diagnosis)) == expected


@pytest.mark.parametrize(("is_expected", "result"), [(True, "covered"), (False, "other_fault")])
def test_a_known_violation_hides_no_second_one(home, is_expected, result):
    violations = [
        BrokenRule(rule="pick", signature=LOW.signature, expected=False, title="known"),
        BrokenRule(rule="text", signature="beef", expected=is_expected, title="second"),
    ]
    failure = attempt("failed", diagnosis=LOW, violations=violations)
    assert standing(home, failure, entry(LOW)) == result


def test_two_known_faults_in_one_attempt_are_covered(home):
    entries = [entry(diagnose_text(text)) for text in (KNOWN, SECOND)]
    assert standing(home, logged(home, KNOWN + SECOND), *entries) == "covered"


@pytest.mark.parametrize(
    ("marks", "pull_request", "expected"),
    [
        ("X", None, "covered"),
        ("X", "7", "unproven"),
        ("XX", "7", "unproven"),
        (".X", "7", "covered"),
    ],
)
def test_a_pull_request_with_a_known_symptom_must_pass_once(home, marks, pull_request, expected):
    own = history(marks, 60, fault=SEGFAULT, pull_request=pull_request, commit="head")
    record(home, history(FIVE_OF_48, fault=SEGFAULT) + own)
    assert standing(home, own[-1], entry(SEGFAULT, rate=0.1)) == expected


@pytest.mark.parametrize(("commit", "expected"), [("v0.32.0", "unproven"), ("abc1234", "covered")])
def test_a_pass_in_another_run_counts_only_at_the_same_hash(home, commit, expected):
    asked = {"fault": SEGFAULT, "pull_request": "7", "commit": commit}
    own = history(".", 60, run_id="earlier", **asked) + history("X", 70, run_id="now", **asked)
    record(home, own)
    assert standing(home, own[-1], entry(SEGFAULT, rate=0.1)) == expected


@pytest.mark.parametrize(
    ("named", "status", "expected"),
    [("ab", 1, "covered"), ("a", 1, "other_fault"), ("ab", -11, None), ("", 1, None)],
)
def test_a_pytest_check_is_excused_by_its_cases(home, named, status, expected):
    metrics, faults = {"cases_failed": 2, "exit_status": status}, {"a": IMA, "b": OOM}
    whole = attempt("failed", id="w", diagnosis=IMA, metrics=metrics, config={"kind": "pytest"})
    cases = [
        replace(whole, id=f"w-{name}", check=f"maths::{name}", metrics={}, diagnosis=fault)
        for name, fault in faults.items()
    ]
    record(home, [*cases, whole])
    entries = [entry(faults[name], check=f"maths::{name}") for name in named]
    assert standing(home, whole, *entries) == expected


def test_add_writes_beside_the_matrix_that_the_variable_names(nightowl, quick):
    record(Home(nightowl.home), history("X"))
    nightowl.env["NIGHTOWL_MATRIX"] = "conf/m.yaml"
    assert quick("quarantine", "add", "maths", "--reason", "known").status == 0
    assert (nightowl.folder / "conf" / "quarantine.yaml").exists()
