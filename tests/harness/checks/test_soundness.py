"""What `load`, `logprobs` and `sleep_wake` share."""

import shlex

import pytest

from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import model_check, scripted_command

KEYS = {"load": {}, "logprobs": {"expected_nll": 2}, "sleep_wake": {"cycles": 1}}
DECODE = "decode equals prefill"


def attempt_under(nightowl, kind, *options, **keys):
    check = model_check(kind, nightowl.folder, *options, **KEYS[kind], **keys)
    return attempt_of(nightowl, check)[0]


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--fault", "commas"], "generates no text"), (["--decode-error", 0.3], "decode disagrees")],
    ids=["commas", "decode"],
)
def test_an_engine_that_only_reads_well_fails(nightowl, journal, kind, options, cause):
    attempt = attempt_under(nightowl, kind, *options)
    assert (attempt.outcome, attempt.kind) == ("failed", "accuracy")
    assert cause in attempt.message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--nll", -40], "positive log-probabilities"),
        (["--decode-error", -3], "positive log-probabilities"),
        (["--fault", "few"], "too few tokens"),
        (["--fault", "cut-short"], "too few tokens"),
        (["--fault", "unlikely"], "did not pick the likeliest"),
    ],
    ids=["positive", "positive in decode", "short prompt", "short answer", "not greedy"],
)
def test_an_impossible_answer_fails(nightowl, journal, options, cause):
    attempt = attempt_under(nightowl, "load", *options)
    assert (attempt.outcome, attempt.kind) == ("failed", "accuracy")
    assert cause in attempt.message


@pytest.mark.parametrize(
    ("dtype", "keys", "status"),
    [
        ("float32", {}, "failed"),
        ("bfloat16", {}, "verified"),
        ("float32", {"decode_tolerance": 0.05}, "verified"),
    ],
)
def test_float32_is_held_to_a_tighter_tolerance(nightowl, journal, dtype, keys, status):
    said = "INFO Initializing a V1 LLM engine (v0.32.0) with config: quantization=None, seed=0"
    options = ["--say", said, "--dtype", dtype, "--decode-error", 0.03]
    assert steps_of(attempt_under(nightowl, "load", *options, **keys))[DECODE] == status


def test_a_server_without_token_ids_is_compared_by_its_text(nightowl, journal):
    attempt = attempt_under(nightowl, "load", "--fault", "no-ids", "--decode-error", 0.3)
    assert steps_of(attempt)[DECODE] == "failed"


@pytest.mark.parametrize(
    ("kind", "fault", "outcome", "unverified"),
    [
        ("load", "no-echo", "passed", {"numerically sane", DECODE}),
        ("sleep_wake", "no-logprobs", "passed", {"same", DECODE}),
        ("logprobs", "no-logprobs", "skipped", set()),
    ],
)
def test_what_a_server_lacks_is_no_failure(nightowl, journal, kind, fault, outcome, unverified):
    attempt = attempt_under(nightowl, kind, "--fault", fault)
    assert attempt.outcome == outcome
    assert {steps_of(attempt)[step] for step in unverified} <= {"not_verified"}


def test_vllm_must_not_lose_its_log_probabilities(nightowl, tmp_path, journal):
    program = tmp_path / "vllm"
    command = scripted_command(tmp_path, "--fault", "no-logprobs")
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    attempt = attempt_under(nightowl, "logprobs", engine={"program": str(program)})
    assert (attempt.outcome, "gave no log-probabilities" in attempt.message) == ("failed", True)
