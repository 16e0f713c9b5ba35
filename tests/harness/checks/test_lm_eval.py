import json

import pytest

from harness.matrix import load_matrix
from harness.matrix.expand import job_for
from tests.support.attempts import steps_of
from tests.support.engines import write_matrix
from tests.support.gates import gated, lines_of, lm_eval_config, pin, run_with, stand_in_lm_eval

SCORE = "gsm8k/exact_match,strict-match"


@pytest.fixture
def evaluate(nightowl, tmp_path, journal):
    def evaluate(config, *options, env=None, **faults):
        check = {"kind": "lm_eval", "config": config, "engine": gated(tmp_path, *options)}
        return run_with(nightowl, check, stand_in_lm_eval(tmp_path) | (env or {}), **faults)

    return evaluate


@pytest.mark.parametrize(("wrong", "outcome"), [(3, "passed"), (4, "failed")])
def test_the_rule_is_the_value_less_a_relative_tolerance(evaluate, wrong, outcome):
    attempt, bundle = evaluate(lm_eval_config(value=1), wrong=list(range(1, wrong + 1)))
    assert (attempt.outcome, attempt.metrics["correct"]) == (outcome, 40 - wrong)
    assert attempt.metrics[SCORE] == attempt.metrics["accuracy"] == (40 - wrong) / 40
    assert len(lines_of(attempt, bundle, "samples")) == 40


@pytest.mark.parametrize(("nll", "outcome"), [(1.0, "passed"), (3.0, "failed")])
def test_where_lower_is_better_the_rule_is_mirrored(evaluate, tmp_path, nll, outcome):
    attempt, _ = evaluate(lm_eval_config("wikitext", "bits_per_byte,none", 2), "--nll", nll)
    call = json.loads((tmp_path / "ci" / "lm-eval-call.json").read_text())
    assert (attempt.outcome, call["model_args"]["tokenizer_backend"]) == (outcome, "huggingface")


@pytest.mark.parametrize(
    ("fault", "chat", "cause"),
    [
        ("null", False, "null completion"),
        ("null", True, "null completion"),
        ("abort", False, "dropped a request"),
        ("http-500", False, "HTTP 500: the scripted fault"),
    ],
)
def test_a_failed_request_is_never_a_wrong_answer(evaluate, journal, fault, chat, cause):
    config = lm_eval_config(limit=4, apply_chat_template=chat)
    attempt, _ = evaluate(config, "--fault", fault, "--fault-after", 3)
    assert (attempt.outcome, SCORE in attempt.metrics) == ("failed", False)
    assert cause in attempt.diagnosis.title + attempt.message
    assert journal.requests()[0]["route"] == f"/v1/{'chat/' * chat}completions"


def test_a_task_that_needs_log_probabilities_says_when_there_are_none(evaluate):
    attempt, _ = evaluate(
        lm_eval_config("wikitext", "bits_per_byte,none"), "--fault", "no-logprobs"
    )
    assert "gave no log-probabilities" in attempt.message


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (lm_eval_config("gsm9k"), 'lm-eval has no task "gsm9k"; did you mean "gsm8k"?'),
        (lm_eval_config(metric="exact_match", limit=1), 'mean "exact_match,strict-match"?'),
    ],
)
def test_a_wrong_name_is_not_the_engines_fault(evaluate, config, cause):
    attempt, _ = evaluate(config)
    assert attempt.outcome == "infra"
    assert cause in attempt.message


def test_lm_eval_sees_no_key_and_does_not_retry(evaluate, tmp_path):
    keys = {"OPENAI_API_KEY": "the-users-own-key", "VLLM_API_KEY": "the-servers-key"}
    attempt, _ = evaluate(lm_eval_config(limit=50), "--api-key", "the-servers-key", env=keys)
    call = (tmp_path / "ci" / "lm-eval-call.json").read_text()
    assert attempt.outcome == "passed"
    assert not [key for key in keys.values() if key in call]
    assert json.loads(call)["model_args"]["max_retries"] == 1
    assert "limit is 50, but gsm8k has only 40 questions." in attempt.notes


def test_the_paired_gate_sees_what_the_threshold_lets_through(evaluate, nightowl):
    pin(nightowl, evaluate(lm_eval_config()))
    attempt, bundle = evaluate(lm_eval_config(), wrong=list(range(1, 13)))
    assert (attempt.outcome, attempt.metrics[f"baseline_{SCORE}"]) == ("failed", 1)
    assert [flip["score"] for flip in lines_of(attempt, bundle, "flipped")] == [SCORE] * 12


def test_a_fall_in_a_score_where_lower_is_better_is_no_drop(evaluate, nightowl):
    """Such as the share of toxic answers, in which each is a 0 or a 1 too."""
    config = lm_eval_config(value=1)
    pin(nightowl, evaluate(config))
    attempt, _ = evaluate(config, env={"STAND_IN_COST": "1"}, wrong=list(range(1, 31)))
    assert (attempt.outcome, "accuracy" in attempt.metrics) == ("passed", False)
    assert steps_of(attempt) == {f"baseline of {SCORE}": "not_verified", SCORE: "verified"}


def test_a_token_in_lm_evals_error_reaches_no_file_of_the_bundle(evaluate):
    token = "a-token-for-the-hub"
    attempt, bundle = evaluate(lm_eval_config(), env={"HF_TOKEN": token, "STAND_IN_ERROR": token})
    assert "lm-eval failed: ValueError" in attempt.message
    files = [path for path in bundle.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if token in path.read_text()] == []


def test_where_the_tasks_lie_does_not_split_the_history(tmp_path):
    def hash_in(folder, **keys):
        (folder / "ci" / "tasks").mkdir(parents=True)
        config = lm_eval_config(include_path="tasks", **keys)
        (folder / "ci" / "own.yaml").write_text(json.dumps(config))
        check = {"kind": "lm_eval", "config": "own.yaml"}
        job = job_for(load_matrix(write_matrix(folder, {"it": check})), "it", "cpu")
        assert job.config()["config"]["include_path"] == str(folder / "ci" / "tasks")
        return job.config_hash(None)

    assert hash_in(tmp_path / "a") == hash_in(tmp_path / "b") != hash_in(tmp_path / "c", limit=9)
