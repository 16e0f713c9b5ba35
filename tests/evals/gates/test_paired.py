import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.simulated_answers import Scenario, trials
from evals.gates.paired import PairedTest, seeded_order
from evals.gsm8k.scoring import extract_answer


def judged(pairs):
    test = PairedTest()
    for correct, share in pairs:
        test.add(correct, share)
    return test


def alarms(found):
    return sum(trial.test.is_drop() for trial in found) / len(found)


def test_a_healthy_engine_seldom_fails_and_the_interval_covers_no_change():
    found = trials(Scenario(), 1500)
    intervals = [trial.test.interval() for trial in found]
    assert alarms(found) <= 0.01
    assert 0.94 <= statistics.fmean(low <= 0 <= high for low, high in intervals) <= 0.97


def test_it_catches_the_drop_of_5_points_that_the_fixed_gate_misses():
    found = trials(Scenario(drop=0.05), 200)
    assert alarms(found) >= 0.9
    assert not any(trial.fixed_gate_fails for trial in found)


def test_a_drop_of_30_points_stops_the_run_within_45_questions():
    found = trials(Scenario(drop=0.3, questions=200), 300)
    assert statistics.median(trial.questions_asked for trial in found) <= 45


@pytest.mark.parametrize("questions", [200, 1319])
def test_the_drop_that_it_says_it_could_see_is_seen(questions):
    healthy = trials(Scenario(questions=questions), 30)
    claimed = statistics.median(trial.test.detectable_drop() for trial in healthy)
    assert 0.8 <= alarms(trials(Scenario(drop=claimed, questions=questions), 200)) <= 0.99


def test_attempts_that_disagree_make_no_loss_of_a_lucky_answer():
    """Each of these was right in one attempt of five."""
    assert not judged([(False, 0.2)] * 20).is_drop()
    assert judged([(False, 1.0)] * 20).is_drop()


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1 / 3, 0.5, 1])), min_size=1))
def test_the_figures_are_consistent(pairs):
    test = judged(pairs)
    low, high = test.interval()
    assert -1 <= low < high <= 1
    assert test.reference_accuracy == pytest.approx(statistics.fmean(s for _, s in pairs), abs=1e-9)
    assert not judged((True, share) for _, share in pairs).is_drop()
    if test.could_fail():
        assert judged((False, share) for _, share in pairs).is_drop()


def test_the_order_depends_on_the_seed_alone():
    order = seeded_order(range(50), 42)
    assert sorted(order) == list(range(50)) != order
    assert order == seeded_order(reversed(range(50)), 42) != seeded_order(range(50), 43)


def test_real_models_are_told_apart(reference_data):
    path = reference_data / "gsm8k" / "example_model_solutions.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]

    def between(baseline, model):
        def is_right(row, name):
            return extract_answer(row[name]["solution"]) == extract_answer(row["ground_truth"])

        order = seeded_order(range(len(rows)), 42)
        return judged((is_right(rows[i], model), is_right(rows[i], baseline)) for i in order)

    assert between("175b_verification", "6b_finetuning").clear_after < 100
    assert not between("6b_finetuning", "175b_verification").is_drop()
    assert between("6b_finetuning", "175b_verification").is_rise()
