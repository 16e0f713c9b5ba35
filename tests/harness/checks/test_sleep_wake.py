import pytest

from harness.checks.sleep_memory import kept_weights
from tests.support.attempts import attempt_of, steps_of
from tests.support.engines import model_check
from tests.support.files import serving_files

WAKES = {
    1: ["/wake_up"],
    2: ["/wake_up?tags=weights", "/collective_rpc", "/wake_up?tags=kv_cache"],
}


@pytest.mark.parametrize("level", [1, 2])
def test_each_cycle_sleeps_wakes_and_compares(nightowl, tmp_path, journal, level):
    attempt, _ = attempt_of(nightowl, model_check("sleep_wake", tmp_path, level=level, cycles=2))

    assert attempt.outcome == "passed"
    routes = [r["route"] for r in journal.requests() if not r["route"].startswith("/v1")]
    assert routes == [f"/sleep?level={level}", *WAKES[level], "/reset_prefix_cache"] * 2
    unverified = [name for name, status in steps_of(attempt).items() if status != "verified"]
    assert unverified == ["cycle 1: memory freed", "cycle 2: memory freed"]
    assert journal.starts()[0]["environment"]["VLLM_SERVER_DEV_MODE"] == "1"


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        ("stays-awake", "sleep"),
        ("stays-asleep", "wake"),
        ("corrupts", "same"),
        ("corrupts-decode", "decode equals prefill"),
    ],
)
def test_a_fault_fails_its_step(nightowl, tmp_path, journal, fault, step):
    attempt, _ = attempt_of(nightowl, model_check("sleep_wake", tmp_path, "--sleep-fault", fault))
    assert (attempt.outcome, steps_of(attempt)[f"cycle 1: {step}"]) == ("failed", "failed")


@pytest.mark.parametrize(("on_sleep", "status"), [("frees", "verified"), ("keeps", "failed")])
def test_freed_memory_is_proved_by_taking_it(nightowl, tmp_path, journal, on_sleep, status):
    options = ["--hold-mib", 150, "--on-sleep", on_sleep]
    check = model_check("sleep_wake", tmp_path, *options, cycles=1, host_memory_gib=0.4)

    attempt, _ = attempt_of(nightowl, check)

    assert steps_of(attempt)["cycle 1: memory freed"] == status
    assert attempt.kind == (None if on_sleep == "frees" else "out_of_memory")


def test_a_tenth_of_a_large_device_is_not_freed_memory(nightowl, tmp_path, journal):
    keys = {"cycles": 1, "host_memory_gib": 0.4, "max_asleep_gib": 0.001}
    attempt, _ = attempt_of(nightowl, model_check("sleep_wake", tmp_path, **keys))
    assert (attempt.kind, "stayed in use" in attempt.message) == ("out_of_memory", True)


@pytest.mark.parametrize(
    ("freed", "held", "is_kept"),
    [(168.02, 6.1, True), (172.3, 6.1, False), (168.02, 1.8, False), (9.0, 6.1, False)],
    ids=["the cache alone", "all", "too little is left for weights", "a cache never taken"],
)
def test_the_log_shows_weights_that_stayed(freed, held, is_kept):
    log = (
        "INFO [gpu_model_runner.py:5149] Model loading took 4.31 GiB memory and 9.1 seconds\n"
        "INFO [gpu_worker.py:560] Available KV cache memory: 168.04 GiB\n"
        f"INFO Sleep mode freed {freed} GiB memory, 6 GiB memory is still in use."
    )
    assert bool(kept_weights(log, held)) == is_kept


def test_an_engine_that_cannot_sleep_is_skipped(nightowl, tmp_path):
    (tmp_path / "health").touch()
    with serving_files(tmp_path) as (url, _):
        check = {"kind": "sleep_wake", "model": "m", "engine": {"kind": "url", "url": url}}
        attempt, _ = attempt_of(nightowl, check)
    assert (attempt.outcome, "cannot sleep" in attempt.message) == ("skipped", True)
