import pytest

from tests.support.attempts import attempt_of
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


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--fault", "no-logprobs"], "gave no log-probabilities"), (["--nll", "nan"], "nonsense")],
)
def test_a_server_without_sound_log_probabilities(nightowl, tmp_path, journal, options, cause):
    attempt, _ = attempt_of(nightowl, model_check("logprobs", tmp_path, *options, expected_nll=2))
    assert attempt.outcome == "failed"
    assert cause in attempt.message
