import pytest

from evals.gates.measurement import Grade, Measurement
from evals.logprobs.measure import ScoredText
from harness.checks import KINDS
from harness.hunt.comparing.rows import Sample, missing_row, rows_for
from harness.hunt.comparing.table import markdown, verdict_of
from tests.support.records import attempt


def marks(kind, before, after):
    check = KINDS[kind].model_construct()
    return {row.measure: row.verdict for row in rows_for("l4", "it", check, before, after)}


def measured(**parts):
    return Sample(attempt("skipped"), Measurement(terms=parts.pop("terms", {}), **parts))


def timed(*milliseconds):
    speeds = ({"tokens_per_second": 1000 / m, "ttft_ms": m, "tpot_ms": m} for m in milliseconds)
    return [measured(speeds=each) for each in speeds]


def graded(questions, wrong, **more):
    grades = [Grade(str(n), n not in wrong, "", "", "") for n in range(questions)]
    return [measured(grades={"accuracy": grades}, **more)]


def scored(*logprobs):
    return [measured(texts=[ScoredText(["a", "b"], list(logprobs))])]


def ended(*outcomes):
    return [Sample(attempt(outcome), None) for outcome in outcomes]


@pytest.mark.parametrize(
    ("after", "mark"),
    [
        ((120, 121, 119), "worse"),
        ((80, 81, 79), "better"),
        ((101, 100, 102), "same"),
        ((103, 103.1, 102.9), "same"),  # sure, but within the tolerance
        ((90, 160, 120), "undecided"),
        ((500,), "undecided"),  # one start
    ],
)
def test_a_speed(after, mark):
    found = marks("throughput", timed(100, 100.5, 99.5), timed(*after))
    assert list(found.values()) == [mark] * 3


@pytest.mark.parametrize(
    ("questions", "wrong", "mark"),
    [
        (1000, range(60), "worse"),
        (1000, range(0), "better"),
        (1000, range(5, 25), "same"),
        (60, range(3, 24), "undecided"),
        (60, range(20), "same"),  # identical
    ],
)
def test_an_accuracy(questions, wrong, mark):
    found = marks("gsm8k", graded(questions, range(20)), graded(questions, wrong))
    assert found == {"accuracy": mark}


@pytest.mark.parametrize(
    ("after", "mark"), [((-2.02, -1.98), "same"), ((-2.1, -1.9), "worse"), ((-1, -1), "better")]
)
def test_a_drift(after, mark):
    assert marks("logprobs", scored(-2, -2), scored(*after)) == {"drift": mark}


@pytest.mark.parametrize(
    ("before", "after", "mark"),
    [
        (["passed"], ["passed"], "same"),
        (["passed"] * 2, ["failed"] * 2, "worse"),
        (["failed"] * 2, ["passed"] * 2, "better"),
        (["passed"] * 2, ["failed", "passed"], "undecided"),
        (["passed"], ["failed"], "undecided"),
        (["failed"], ["failed"], "undecided"),
        (["passed"], ["infra"], "missing"),
        ([], ["passed"], "missing"),
    ],
)
def test_an_outcome(before, after, mark):
    assert list(marks("command", ended(*before), ended(*after)).values()) == [mark]


def test_an_engine_that_crashes_has_no_speed_but_is_worse():
    assert marks("throughput", timed(1, 1), ended("failed", "failed")) == {"failures": "worse"}


def test_other_models_are_not_compared():
    before, after = (graded(9, [], terms={"model revision": name}) for name in "ab")
    assert marks("gsm8k", before, after) == {"": "undecided"}


def test_names_stay_text_and_no_rows_are_no_pass():
    text = markdown("Same.", [missing_row("l4", "a|b <img>", "@everyone\n# hello")])
    assert text.splitlines()[-1].replace("\\|", "").count("|") == 8
    assert "<img>" not in text
    assert "@everyone" not in text
    assert verdict_of([]) == "incomplete"
