import pytest

from harness.baselines.files import read_baseline
from tests.support.attempts import steps_of
from tests.support.gates import lines_of, pin, run_with, speed

pytestmark = pytest.mark.usefixtures("journal")


def test_it_times_a_fixed_workload_after_a_warm_up(nightowl, tmp_path, journal):
    attempt, bundle = run_with(nightowl, speed(tmp_path), first_token=0.03, step=0.02, cold=0.5)

    assert attempt.outcome == "skipped", "nothing was judged"
    metrics, rounds = attempt.metrics, lines_of(attempt, bundle, "rounds")
    # Lower bounds alone, since a busy host only adds time.
    assert metrics["ttft_ms_high"] >= metrics["ttft_ms"] >= max(30, metrics["ttft_ms_low"])
    assert metrics["ttft_ms"] + 3 * metrics["tpot_ms"] >= 85
    assert metrics["tokens_per_second"] <= 8 / 0.09
    bodies = [request["body"] for request in journal.requests()]
    assert (len(rounds), len(bodies)) == (3, 8), "the warm-up is sent, and not counted"
    assert len({body["prompt"] for body in bodies}) == 2
    assert len({body["cache_salt"] for body in bodies}) == 4, "the prefix cache would serve them"


def test_a_slower_engine_fails_against_its_baseline(nightowl, tmp_path):
    path = pin(nightowl, run_with(nightowl, speed(tmp_path)))
    usual = read_baseline(path).reference.speeds[0]
    slow = run_with(nightowl, speed(tmp_path), first_token=0.02, step=0.05)
    assert (slow[0].outcome, slow[0].metrics["baseline_tpot_ms"]) == (
        "failed",
        pytest.approx(usual["tpot_ms"]),
    )
    assert "time per token" in slow[0].message
    assert "assumed" in slow[0].notes[0]

    pin(
        nightowl, run_with(nightowl, speed(tmp_path), first_token=0.1, step=0.03), allow_failed=True
    )
    assert run_with(nightowl, speed(tmp_path))[0].outcome == "passed"

    path.write_text(path.read_text().replace(" cores", " other cores"))
    assert "not comparable: its hardware is" in run_with(nightowl, speed(tmp_path))[0].message


@pytest.mark.parametrize(
    ("limit", "outcome"),
    [({"min_tokens_per_second": 1}, "passed"), ({"max_ttft_ms": 5}, "failed")],
)
def test_the_users_limits_apply(nightowl, tmp_path, limit, outcome):
    assert run_with(nightowl, speed(tmp_path, **limit), first_token=0.01)[0].outcome == outcome


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"ending": "cut"}, "broke off its stream"),
        ({"ending": "abort"}, "dropped a request"),
        ({"ending": "complaint"}, "the engine core died"),
        ({"tokens": 1}, "fewer than two tokens"),
    ],
)
def test_a_broken_stream_is_no_speed(nightowl, tmp_path, faults, cause):
    check = speed(tmp_path, min_tokens_per_second=1)
    attempt, _ = run_with(nightowl, check, **faults)
    assert (attempt.outcome, "ttft_ms" in attempt.metrics) == ("failed", False)
    assert cause in attempt.message


def test_short_answers_are_not_the_fixed_workload(nightowl, tmp_path):
    attempt, _ = run_with(nightowl, speed(tmp_path, min_tokens_per_second=1), tokens=3)
    assert steps_of(attempt)["fixed workload"] == "not_verified"
