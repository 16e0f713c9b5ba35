import json

import pytest
import yaml

from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import GSM8K_CONFIG, gsm8k_check, serving, write_matrix, write_sums
from tests.support.gpus import L4, FakeGpus

IMA = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"
NO_DATA = {"NIGHTOWL_GSM8K_DIR": ""}


def test_the_request_is_vllms(nightowl, tmp_path, journal):
    config = {"num_questions": 1, "gen_prefix": " So:"}
    attempt_of(nightowl, gsm8k_check(tmp_path, config=config))
    assert [request["body"] for request in journal.requests()] == [
        {
            "model": "scripted",
            "prompt": "Question: What is 1000 plus 7?\nAnswer: So: Add them.\n#### 1007\n\n"
            "Question: What is 1001 plus 7?\nAnswer: So: Add them.\n#### 1008\n\n"
            "Question: What is 1 plus 7?\nAnswer: So:",
            "max_tokens": 256,
            "temperature": 0.0,
            "seed": 42,
            "stop": ["Question", "Assistant:", "<|separator|>"],
        }
    ]


def test_chat_sends_the_same_prompt_as_one_message(nightowl, tmp_path, journal):
    config = {"num_questions": 1, "num_fewshot": 0, "use_chat_completions": True}
    attempt, _ = attempt_of(nightowl, gsm8k_check(tmp_path, config=config))
    (request,) = journal.requests()
    assert (attempt.outcome, request["route"]) == ("passed", "/v1/chat/completions")
    prompt = "Question: What is 1 plus 7?\nAnswer:"
    assert request["body"]["messages"] == [{"role": "user", "content": prompt}]
    assert "stop" not in request["body"]


@pytest.mark.parametrize(("right", "outcome"), [(17, "passed"), (16, "failed")])
def test_the_gate_is_threshold_less_tolerance(nightowl, tmp_path, journal, right, outcome):
    check = gsm8k_check(tmp_path, "--fault", "wrong", "--fault-after", right)

    attempt, bundle = attempt_of(nightowl, check)

    assert (attempt.outcome, attempt.kind) == (outcome, None if right == 17 else "accuracy")
    metrics = attempt.metrics
    assert (metrics["correct"], metrics["questions"], metrics["accuracy"]) == (
        right,
        20,
        right / 20,
    )
    assert metrics["accuracy_low"] < right / 20 < metrics["accuracy_high"]
    records = list(map(json.loads, bundle.log_path(attempt, "questions").read_text().splitlines()))
    assert sorted(record["index"] for record in records) == list(range(20))
    assert sum(record["correct"] for record in records) == right


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        (["--fault", "http-500"], "unknown", "HTTP 500: the scripted fault"),
        (["--fault", "nonsense"], "unknown", "answered nonsense"),
        (["--fault", "null"], "unknown", "answered nonsense"),
        (["--fault", "abort"], "unknown", "dropped a request"),
        (["--fault", "unhealthy"], "unknown", "/health answered HTTP 503"),
        (["--fault", "exit"], "unknown", "exited with status 0"),
        (["--fault", "exit", "--last-words", IMA], "illegal_memory_access", "illegal memory"),
        (["--fault", "kill-worker", "--worker", "VLLM::Worker"], "segfault", "SIGSEGV"),
        (["--fault", "kill-worker", "--worker", "untitled"], "segfault", "SIGSEGV"),
    ],
)
def test_one_lost_answer_fails_the_attempt(nightowl, tmp_path, journal, options, kind, cause):
    """Scored as a wrong answer, it would leave 19 of 20, which passes."""
    check = gsm8k_check(tmp_path, *options, "--fault-after", 19, timeout_seconds=60)

    attempt, _ = attempt_of(nightowl, check)

    assert (attempt.outcome, attempt.kind) == ("failed", kind)
    assert cause in attempt.message
    assert "accuracy" not in attempt.metrics
    assert len(journal.requests()) == 20, "a request was retried"


def test_a_request_that_times_out(nightowl, tmp_path, journal):
    check = gsm8k_check(tmp_path, "--fault", "hang", config={"request_timeout_seconds": 0.2})
    attempt, _ = attempt_of(nightowl, check)
    assert (attempt.outcome, attempt.kind) == ("failed", "timeout")


@pytest.mark.parametrize(
    ("log", "ending"),
    [
        ("huggingface_hub.errors.RepositoryNotFoundError: 404 Client Error", ("infra", "download")),
        ("OSError: [Errno 28] No space left on device", ("infra", "disk_full")),
        ("torch.OutOfMemoryError: CUDA out of memory.", ("failed", "out_of_memory")),
        ("goodbye", ("failed", "unknown")),
    ],
)
def test_an_engine_that_does_not_start(nightowl, tmp_path, journal, log, ending):
    attempt, bundle = attempt_of(nightowl, gsm8k_check(tmp_path, "--start", "exit", "--say", log))
    assert (attempt.outcome, attempt.kind) == ending
    assert bundle.log_path(attempt, "engine").read_text() == log + "\n"


def test_an_engine_that_never_becomes_healthy(nightowl, tmp_path, journal):
    check = gsm8k_check(tmp_path, "--start", "hang", config={"startup_max_wait_seconds": 0.3})
    attempt, _ = attempt_of(nightowl, check)
    assert (attempt.kind, attempt.message) == (
        "timeout",
        "the engine did not become healthy within 0.3 s",
    )


def test_a_gate_that_cannot_fail_says_so(nightowl, tmp_path, journal):
    check = gsm8k_check(tmp_path, "--fault", "wrong", config={"accuracy_threshold": 0.07})
    attempt, _ = attempt_of(nightowl, check)
    assert (attempt.outcome, steps_of(attempt)) == ("passed", {"accuracy": "not_verified"})
    assert any("cannot fail" in note for note in attempt.notes)


@pytest.mark.parametrize(("accepted", "outcome"), [(150, "passed"), (50, "failed")])
def test_speculative_decoding_must_pay(nightowl, tmp_path, journal, accepted, outcome):
    metrics = (
        'vllm:spec_decode_num_drafts_total{engine="0",model_name="a b"} 100.0\n'
        f'vllm:spec_decode_num_accepted_tokens_total{{engine="0"}} {accepted}.0\n'
    )
    check = gsm8k_check(tmp_path, "--metrics", metrics, config={"min_acceptance_length": 2})
    attempt, _ = attempt_of(nightowl, check)
    assert (attempt.outcome, attempt.metrics["acceptance_length"]) == (outcome, 1 + accepted / 100)


def test_without_gsm8k_the_cpu_lane_falls_back_loudly(nightowl, tmp_path, journal):
    with_data, _ = attempt_of(nightowl, gsm8k_check(tmp_path))
    without, _ = attempt_of(nightowl, gsm8k_check(tmp_path), env=NO_DATA)

    assert without.dataset.name == "nightowl-word-problems-v1"
    assert without.notes[0].startswith("NOT GSM8K")
    assert without.metrics["questions"] == 20
    assert without.config_hash != with_data.config_hash


def test_without_gsm8k_a_gpu_lane_does_not_fall_back(nightowl, tmp_path, journal):
    gpus = FakeGpus(tmp_path / "gpus", [L4]).environment
    check = gsm8k_check(tmp_path, lanes=["l4"])
    lanes = {"l4": {"vendor": "nvidia"}}
    attempt, _ = attempt_of(nightowl, check, lanes=lanes, lane="l4", env=gpus | NO_DATA)
    assert (attempt.outcome, attempt.kind, journal.starts()) == ("infra", "download", [])


def test_a_bad_dataset_exits_2_before_any_engine_starts(nightowl, tmp_path, journal):
    write_matrix(tmp_path, {"maths": gsm8k_check(tmp_path)})
    with (tmp_path / "gsm8k" / "test.jsonl").open("a") as rows:
        rows.write('{"question": "cut sho')

    result = nightowl("run")

    assert (result.status, journal.starts()) == (2, [])
    assert "test.jsonl:41: is not one JSON object a line" in result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "correct"),
    [
        ("6b_finetuning", 296),
        ("6b_verification", 515),
        ("175b_finetuning", 467),
        ("175b_verification", 742),
    ],
)
def test_replayed_solutions_get_vllms_scores(nightowl, tmp_path, reference_data, model, correct):
    folder = reference_data / "gsm8k"
    rows = map(json.loads, (folder / "example_model_solutions.jsonl").read_text().splitlines())
    answers = tmp_path / "answers.json"
    answers.write_text(json.dumps({row["question"]: row[model]["solution"] for row in rows}))
    config = GSM8K_CONFIG | {"num_questions": 1319, "accuracy_threshold": 0.45}
    (tmp_path / "replay.yaml").write_text(yaml.safe_dump(config))

    with serving(tmp_path, "--answers", answers) as url:
        env = {"NIGHTOWL_GSM8K_DIR": str(folder)}
        result = nightowl("eval", "replay.yaml", "--url", url, "--json", env=env)

    (attempt,) = result.json["attempts"]
    assert (attempt["metrics"]["correct"], attempt["dataset"]["name"]) == (correct, "gsm8k")
    assert result.status == (0 if correct / 1319 >= 0.37 else 1)


def test_eval_with_no_server_there_is_infra(nightowl, tmp_path):
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG))
    with serving(tmp_path) as url:
        pass
    result = nightowl("eval", "small.yaml", "--url", url)
    assert result.status == 3
    assert f"no server answers at {url}" in result.out


def test_a_server_with_a_small_backlog_is_not_overrun(nightowl, tmp_path, journal):
    write_sums(tmp_path / "gsm8k", rows=300)
    check = gsm8k_check(tmp_path, "--backlog", 1, config={"num_questions": 300})
    assert attempt_of(nightowl, check)[0].metrics["correct"] == 300


def test_a_wrong_key_is_no_finding_about_the_engine(nightowl, tmp_path):
    with serving(tmp_path, "--api-key", "right-key") as url:
        check = gsm8k_check(tmp_path) | {"engine": {"kind": "url", "url": url}}
        wrong, right = (
            attempt_of(nightowl, check, env={"NIGHTOWL_API_KEY": key})[0]
            for key in ("wrong-key", "right-key")
        )
    assert (wrong.outcome, right.outcome) == ("infra", "passed")
    assert "NIGHTOWL_API_KEY" in wrong.message


def test_a_check_that_only_eval_has_run_can_be_reproduced_by_its_name(nightowl, tmp_path):
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG))
    with serving(tmp_path, "--fault", "wrong") as url:
        nightowl("eval", "small.yaml", "--url", url)
        result = nightowl("repro", "-n", 2, "small", "--json")
    assert (result.status, result.json["kinds"]) == (1, {"accuracy": 2})


def test_a_threshold_of_zero_judges_only_completion(nightowl, tmp_path, journal):
    check = gsm8k_check(tmp_path, "--fault", "wrong", config={"accuracy_threshold": 0})
    attempt, _ = attempt_of(nightowl, check)
    assert (attempt.outcome, steps_of(attempt)) == ("passed", {"accuracy": "not_verified"})
    assert attempt.message.startswith("every request was answered, which is all that is judged")


@pytest.mark.parametrize(
    ("options", "expects_hits", "steps"),
    [
        (["--metrics", 'vllm:prefix_cache_hits_total{engine="0"} 64.0'], False, ["verified"] * 3),
        (["--metrics", "vllm:prefix_cache_hits_total 64.0"], True, ["verified"] * 2 + ["failed"]),
        ([], True, ["verified", "verified", "not_verified"]),
        (["--rpc-result", '["slot 3 is stale"]'], True, ["failed"]),
    ],
    ids=["no hits, as expected", "only earlier hits", "no counter", "a worker's check fails"],
)
def test_a_configs_assertions_are_made(nightowl, tmp_path, journal, options, expects_hits, steps):
    config = {"expect_prefix_cache_hits": expects_hits, "startup_rpc_checks": ["check_slots"]}
    attempt, _ = attempt_of(nightowl, gsm8k_check(tmp_path, *options, config=config))
    assert list(steps_of(attempt).values()) == steps


def test_an_unknown_key_is_a_step_that_is_not_verified(nightowl, tmp_path, journal):
    (tmp_path / "new.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG | {"expect_speed": 3}))
    attempt, _ = attempt_of(nightowl, gsm8k_check(tmp_path) | {"config": "../new.yaml"})
    assert steps_of(attempt) == {"expect_speed": "not_verified", "accuracy": "verified"}
