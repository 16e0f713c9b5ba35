import pytest

from harness.hardware import host
from harness.hardware.processor import Processor
from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import model_check


def starts_with(method):
    config = f"model='m', dtype=torch.float16, quantization={method}, enforce_eager=True"
    return ["--say", f"INFO Initializing a V1 LLM engine (v0.32.0) with config: {config}"]


def test_a_sound_checkpoint(nightowl, tmp_path, journal):
    kernel = ["--say", "INFO Using MarlinLinearKernel for AutoAWQMarlinLinearMethod"]
    headroom = ["--say", "INFO Available KV cache memory: 0.55 GiB"]
    options = [*starts_with("awq_marlin"), *kernel, *headroom]

    attempt, _ = attempt_of(nightowl, model_check("load", tmp_path, *options, quantization="awq"))

    assert attempt.outcome == "passed"
    assert "loaded as awq_marlin (MarlinLinearKernel)" in attempt.message
    assert list(steps_of(attempt).values()) == ["verified"] * 4
    assert attempt.metrics["headroom_gib"] == 0.55


@pytest.mark.parametrize(
    ("options", "step", "kind"),
    [
        (starts_with("None"), "quantized path", "weight_loading"),
        ([*starts_with("awq"), "--fault", "babble"], "generate", "accuracy"),
        ([*starts_with("awq"), "--nll", 11], "numerically sane", "accuracy"),
    ],
    ids=["not quantized", "one token for ever", "random weights"],
)
def test_an_unsound_checkpoint(nightowl, tmp_path, journal, options, step, kind):
    attempt, _ = attempt_of(nightowl, model_check("load", tmp_path, *options, quantization="awq"))
    assert (attempt.outcome, attempt.kind, steps_of(attempt)[step]) == ("failed", kind, "failed")


@pytest.mark.parametrize(
    ("chat", "keys", "outcome"),
    [
        (["--chat-nll", 0.4], {}, "passed"),
        (["--chat-nll", 6], {}, "failed"),
        (["--chat-nll", 0.4], {"max_nll": 3}, "failed"),
    ],
    ids=["a sound chat model", "it cannot even copy", "known to read plain text"],
)
def test_a_model_that_reads_only_its_chat_template(nightowl, tmp_path, chat, keys, outcome):
    attempt, _ = attempt_of(nightowl, model_check("load", tmp_path, "--nll", 9.7, *chat, **keys))
    assert attempt.outcome == outcome
    assert ("in a chat" in attempt.message) == (not keys)


@pytest.mark.parametrize(("has", "status"), [([], "not_verified"), (["avx512f"], "verified")])
def test_a_host_that_cannot_generate_still_loads(
    nightowl, tmp_path, journal, monkeypatch, has, status
):
    monkeypatch.setattr(host, "read_processor", lambda: Processor("EPYC", ["avx2", *has]))
    check = model_check("load", tmp_path, *starts_with("awq"), quantization="awq")

    attempt, _ = attempt_of(nightowl, check | {"generating_needs": ["avx512f"]})

    assert attempt.outcome == "passed"
    assert list(steps_of(attempt).values()) == ["verified", status, status, status]
    assert bool(journal.requests()) == bool(has)


def test_a_log_line_that_has_gone_is_no_failure(nightowl, tmp_path, journal):
    other_layer = ["--say", "INFO Using MARLIN backend for Quark MXFP8 (W8A8) MoE."]
    keys = {"quantization": "awq", "server_args": "--attention-backend TRITON_ATTN"}

    attempt, _ = attempt_of(nightowl, model_check("load", tmp_path, *other_layer, **keys))

    unverified = [step for step, status in steps_of(attempt).items() if status == "not_verified"]
    assert (attempt.outcome, unverified) == ("passed", ["quantized path", "attention back end"])
