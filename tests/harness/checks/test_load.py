import pytest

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
    assert list(steps_of(attempt).values()) == ["verified"] * 3
    assert attempt.metrics["headroom_gib"] == 0.55


@pytest.mark.parametrize(
    ("options", "step", "kind"),
    [
        (starts_with("None"), "quantized path", "weight_loading"),
        ([], "quantized path", "weight_loading"),
        ([*starts_with("awq"), "--fault", "babble"], "generate", "accuracy"),
        ([*starts_with("awq"), "--nll", 11], "numerically sane", "accuracy"),
    ],
    ids=["not quantized", "no evidence", "one token for ever", "random weights"],
)
def test_an_unsound_checkpoint(nightowl, tmp_path, journal, options, step, kind):
    attempt, _ = attempt_of(nightowl, model_check("load", tmp_path, *options, quantization="awq"))
    assert (attempt.outcome, attempt.kind, steps_of(attempt)[step]) == ("failed", kind, "failed")
