import yaml

from tests.support.engines import GSM8K_CONFIG, gsm8k_check, serving
from tests.support.gates import lm_eval_config, maths, run_with, stand_in_lm_eval


def test_a_list_of_both_formats_and_then_a_baseline(nightowl, quick, tmp_path):
    (tmp_path / "sums.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG | {"tolerence": 0}))
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump(lm_eval_config(value=0, limit=5)))
    (tmp_path / "models.txt").write_text("# both\nsums.yaml\n\ntasks.yaml\n")

    with serving(tmp_path) as url:
        listed = nightowl(
            "eval", "models.txt", "--url", url, "--json", env=stand_in_lm_eval(tmp_path)
        )
        assert quick("baseline", "accept", listed.json["attempts"][0]["id"]).status == 0
        again = nightowl("eval", "sums.yaml", "--url", url)

    found = [(a["check"], a["metrics"]["questions"]) for a in listed.json["attempts"]]
    assert (listed.status, found) == (0, [("sums", 20), ("tasks", 5)])
    assert 'the unknown key "tolerence" has no effect; did you mean "tolerance"?' in listed.err
    assert "+0.0 points against the baseline's 1.000" in again.out


def test_more_questions_than_exist(quick, tmp_path):
    (tmp_path / "sums.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG | {"num_questions": 41}))
    result = quick("eval", "sums.yaml")
    assert result.status == 2
    assert "num_questions is 41, but gsm8k-local has only 40" in result.err


def test_a_prompt_that_does_not_fit_is_not_the_engines_fault(nightowl, tmp_path, journal):
    refusal = "This model's maximum context length is 64 tokens. However, you requested 256"
    attempt, _ = run_with(nightowl, maths(tmp_path), refusal=refusal)
    assert attempt.outcome == "infra"
    assert "longer than the model's context; raise --max-model-len" in attempt.message
    assert "64 tokens" in attempt.message


def test_few_shot_as_chat_turns(nightowl, tmp_path, journal):
    config = {"num_questions": 1, "num_fewshot": 1, "fewshot_as_multiturn": True}
    attempt, _ = run_with(nightowl, gsm8k_check(tmp_path, config=config))
    assert attempt.outcome == "passed"
    assert journal.requests()[0]["body"]["messages"] == [
        {"role": "user", "content": "Question: What is 1000 plus 7?\nAnswer:"},
        {"role": "assistant", "content": "Add them.\n#### 1007"},
        {"role": "user", "content": "Question: What is 1 plus 7?\nAnswer:"},
    ]


def test_a_null_chat_answer_is_not_a_wrong_one(nightowl, tmp_path, journal):
    config = {"use_chat_completions": True}
    check = gsm8k_check(tmp_path, "--fault", "null", "--fault-after", 19, config=config)
    attempt, _ = run_with(nightowl, check)
    assert (attempt.outcome, attempt.message) == ("failed", "the server gave a null completion")
