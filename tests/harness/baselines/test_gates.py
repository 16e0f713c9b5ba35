"""The paired and the drift gate, from an accepted attempt to the verdict on the next."""

import pytest

from tests.support.attempts import steps_of
from tests.support.gates import drift, lines_of, maths, pin, run_with

pytestmark = pytest.mark.usefixtures("journal")


def test_a_clear_drop_stops_early_and_shows_both_answers(nightowl, tmp_path):
    healthy = run_with(nightowl, maths(tmp_path), wrong=[40])
    pin(nightowl, healthy)

    attempt, bundle = run_with(nightowl, maths(tmp_path), wrong=list(range(1, 19)))
    other, _ = run_with(nightowl, maths(tmp_path, max_concurrency=1), wrong=list(range(1, 19)))
    worse, _ = run_with(nightowl, maths(tmp_path), wrong=list(range(1, 41)))

    assert (attempt.outcome, attempt.kind) == ("failed", "accuracy")
    assert f"stopped after {attempt.metrics['questions']} of 40 questions" in attempt.message
    assert (
        attempt.metrics["change_low"] < attempt.metrics["change"] < attempt.metrics["change_high"]
    )
    assert other.message == attempt.message, "the order of completion decided something"
    assert worse.metrics["questions"] < attempt.metrics["questions"] < 40
    assert worse.diagnosis.signature == attempt.diagnosis.signature
    assert attempt.config_hash == healthy[0].config_hash, "a baseline must not split the history"
    flips = lines_of(attempt, bundle, "flipped")
    assert sum(flip["flip"] == "lost" for flip in flips) == attempt.metrics["lost"]
    number = int(flips[0]["key"]) + 1
    assert flips[0]["question"] == f"What is {number} plus 7?"
    assert flips[0]["answer"].endswith("#### 0")
    assert flips[0]["baseline_answer"].endswith(f"#### {number + 7}")


def test_noise_passes_and_says_what_could_have_been_seen(nightowl, tmp_path):
    pin(nightowl, run_with(nightowl, maths(tmp_path), wrong=[1, 2]))
    attempt, _ = run_with(nightowl, maths(tmp_path), wrong=[2, 3, 4])
    assert (attempt.outcome, steps_of(attempt)) == (
        "passed",
        {"baseline": "verified", "accuracy": "verified"},
    )
    wanted = {"baseline_accuracy": 0.95, "change": -0.025, "lost": 2, "gained": 1}
    assert {name: attempt.metrics[name] for name in wanted} == pytest.approx(wanted)
    assert not [note for note in attempt.notes if "baseline" in note]
    assert f"a drop of {100 * attempt.metrics['detectable_drop']:.1f} points" in attempt.message


def test_a_drop_that_is_likely_but_not_clear_passes_with_a_caveat(nightowl, tmp_path):
    pin(nightowl, run_with(nightowl, maths(tmp_path)))
    attempt, _ = run_with(nightowl, maths(tmp_path), wrong=list(range(1, 8)))
    assert (attempt.outcome, attempt.metrics["change_high"] < 0) == ("passed", True)
    assert "lies below the baseline" in attempt.notes[-1]


def test_the_users_threshold_still_applies(nightowl, tmp_path):
    pin(nightowl, run_with(nightowl, maths(tmp_path), wrong=list(range(1, 21))))
    attempt, _ = run_with(nightowl, maths(tmp_path), wrong=list(range(1, 22)))
    assert steps_of(attempt) == {"baseline": "verified", "accuracy": "failed"}


def test_several_attempts_outvote_a_lucky_one(nightowl, tmp_path):
    hard = list(range(1, 13))
    lucky, usual = (run_with(nightowl, maths(tmp_path), wrong=wrong) for wrong in ([], hard))
    pin(nightowl, lucky)
    assert run_with(nightowl, maths(tmp_path), wrong=hard)[0].outcome == "failed"
    pin(nightowl, lucky, usual, usual)
    assert run_with(nightowl, maths(tmp_path), wrong=hard)[0].outcome == "passed"


def test_a_baseline_with_too_few_right_answers_verifies_nothing(nightowl, tmp_path):
    check = maths(tmp_path, accuracy_threshold=0.1)
    pin(nightowl, run_with(nightowl, check, wrong=list(range(4, 41))))
    attempt, _ = run_with(nightowl, check, wrong=list(range(4, 41)))
    assert steps_of(attempt)["baseline"] == "not_verified"
    assert "would have shown" not in attempt.message


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"num_fewshot": 3}, "its num_fewshot is 2, not 3"),
        ({"model_name": "other"}, "its model is scripted, not other"),
        ({"num_questions": 40}, "it has only 20 of these 40 questions"),
    ],
)
def test_a_baseline_that_is_not_comparable_leaves_no_pass(nightowl, tmp_path, config, reason):
    pin(nightowl, run_with(nightowl, maths(tmp_path, num_questions=20)))
    check = maths(tmp_path, **{"num_questions": 20} | config)

    refused = run_with(nightowl, check)

    assert refused[0].outcome == "infra"
    assert f"the baseline is not comparable: {reason}" in refused[0].message
    pin(nightowl, refused)
    assert run_with(nightowl, check)[0].outcome == "passed"


def test_drift_shows_where_the_tokens_diverge(nightowl, tmp_path):
    unjudged = run_with(nightowl, drift(tmp_path))
    assert f"baseline accept {unjudged[0].id}" in unjudged[0].message
    pin(nightowl, unjudged)

    rounding, _ = run_with(nightowl, drift(tmp_path, server_args="--dtype float32"), jitter=0.03)
    attempt, bundle = run_with(nightowl, drift(tmp_path), jitter=0.05, shift={" kettle": -1})
    retokenised, _ = run_with(nightowl, drift(tmp_path), other_tokens=True)

    assert (rounding.outcome, attempt.outcome, retokenised.outcome) == ("passed", *["failed"] * 2)
    assert attempt.metrics["nll"] == pytest.approx(attempt.metrics["baseline_nll"], abs=0.01)
    assert "most at ' kettle' after" in attempt.message
    first = lines_of(attempt, bundle, "diverged")[0]
    assert (first["text"], first["token"], first["context"][-5:]) == (6, " kettle", " blue")
    assert "split into other tokens" in retokenised.message
    assert retokenised.diagnosis.signature == attempt.diagnosis.signature


def test_the_limit_on_drift_rises_with_the_noise_between_reruns(nightowl, tmp_path):
    pin(nightowl, *[run_with(nightowl, drift(tmp_path), jitter=j) for j in (-0.02, 0.02)])
    within, beyond = (run_with(nightowl, drift(tmp_path), jitter=j)[0] for j in (0.07, 0.09))
    assert within.metrics["drift_limit"] == pytest.approx(0.08, abs=0.001)
    assert (within.outcome, beyond.outcome) == ("passed", "failed")


def test_a_server_that_refuses_log_probabilities_is_named(nightowl, tmp_path):
    refusal = "Requested sample logprobs of 1, which is greater than max allowed: 0"
    attempt, _ = run_with(nightowl, drift(tmp_path, expected_nll=2), refusal=refusal)
    assert "the server gave no log-probabilities" in attempt.message
    assert "max allowed: 0" in attempt.message
