import pytest

from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import model_check


@pytest.mark.parametrize(("nll", "outcome"), [(2.02, "passed"), (2.04, "failed"), (1.9, "failed")])
def test_the_mean_must_be_near_the_expectation(nightowl, tmp_path, journal, nll, outcome):
    attempt, _ = attempt_of(
        nightowl, model_check("logprobs", tmp_path, "--nll", nll, expected_nll=2)
    )
    assert attempt.outcome == outcome
    assert attempt.metrics["nll"] == pytest.approx(nll, abs=0.002)


def test_with_nothing_to_judge_by_it_is_not_green(nightowl, tmp_path, journal):
    attempt, _ = attempt_of(nightowl, model_check("logprobs", tmp_path))
    assert attempt.outcome == "skipped"
    assert f"expected_nll: {attempt.metrics['nll']:.4f}" in attempt.message


def test_log_probabilities_that_are_no_numbers(nightowl, tmp_path, journal):
    check = model_check("logprobs", tmp_path, "--nll", "nan", expected_nll=2)
    attempt, _ = attempt_of(nightowl, check)
    assert attempt.outcome == "failed"
    assert "nonsense" in attempt.message


@pytest.mark.parametrize(
    ("context", "keys", "status", "scored"),
    [
        (1500, {}, "verified", 1499),
        (2048, {}, "failed", 2047),
        (2048, {"context_tokens": 900}, "verified", 900),
    ],
)
def test_a_text_fills_the_context(nightowl, tmp_path, journal, context, keys, status, scored):
    options = ["--context", context, "--sound-up-to", 1500]
    attempt, _ = attempt_of(
        nightowl, model_check("logprobs", tmp_path, *options, expected_nll=2, **keys)
    )
    assert (steps_of(attempt)["full context"], attempt.metrics["context_tokens"]) == (
        status,
        scored,
    )
    assert (attempt.outcome == "failed") == (status == "failed")
