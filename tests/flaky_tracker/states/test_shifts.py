import numpy as np
import pytest

from flaky_tracker.home import Home
from flaky_tracker.metrics import is_higher_better
from tests.support.histories import history, surveyed
from tests.support.records import record

NOISE = np.random.default_rng(0).normal(size=400).tolist()


def nights(count, metrics, **fields):
    return history("." * count, hours=24, metrics=metrics, **fields)


def slowed(night):
    return {"tokens_per_second": 85 + NOISE[night] - 12 * (night >= 40), "questions": 64}


def test_a_slowdown_under_a_passing_gate_is_told_everywhere(quick):
    record(Home(quick.home), nights(43, slowed))

    status = quick("status", "--json").json
    (shift,) = status["shifts"]
    assert (status["rows"][0]["state"], shift["is_worse"]) == ("passing", True)
    assert (shift["last_before"], shift["first_after"], shift["nights"]) == ("c39", "c40", 3)
    assert "between c39 and c40" in quick("status").out
    (shift,) = surveyed(Home(quick.home)).shifts
    assert shift.command.endswith("--metric tokens_per_second --good c39 --bad c40 maths")
    (change,) = quick("report", "--json").json["changes"]
    assert "tokens_per_second fell from 8" in change["detail"]
    pages = [quick.home / "report" / "index.html", *quick.home.glob("report/checks/*.html")]
    assert all("between c39 and c40" in page.read_text() for page in pages)


@pytest.mark.parametrize(
    "metrics",
    [
        lambda n: {"nll": 1.7016 + 1e-5 * (n >= 60)},
        lambda n: {"accuracy": (2 + (n >= 60)) / 64, "questions": 64},
        lambda n: {"accuracy": 0.5 - 0.3 * (n >= 60), "stopped_early": int(n >= 60)},
        lambda n: {"tokens_per_second": 80.5, "baseline_tokens_per_second": 80.0 + 9 * (n >= 60)},
        lambda n: {"tokens_per_second": 85.0 - 12 * (n >= 20)},
    ],
    ids=["rounding", "one question", "other questions", "a new baseline", "long ago"],
)
def test_what_is_no_news(tmp_path, metrics):
    assert surveyed(Home(tmp_path), nights(70, metrics)).shifts == []


def test_one_slow_nights_repeats_are_one_value(tmp_path):
    def speed(n):
        return {"tokens_per_second": 85 + NOISE[n] - 12 * (n >= 390)}

    repeats = history("." * 400, hours=2.4, commit=lambda n: f"c{n // 10}", metrics=speed)
    assert surveyed(Home(tmp_path), repeats).shifts == []


def test_a_names_words_say_which_way_is_better():
    names = ["tokens_per_second", "p99_ttft_ms", "gsm8k/exact_match,strict", "nll", "items"]
    assert [*map(is_higher_better, names)] == [True, False, True, False, None]
