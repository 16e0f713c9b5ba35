"""The stages of a shrink, against faults that are plain functions of a trial."""

import random
from itertools import permutations

import pytest
from msgspec.structs import replace

from evals.traffic.trace_file import MOST_ROUNDS, TracedFault, encode_trace, read_trace
from harness.checks.replay import ReplayCheck
from harness.hunt.ladder import users_switch
from harness.hunt.shrinking.cost import RestartCost
from harness.hunt.shrinking.cuts import brief
from harness.hunt.shrinking.procedure import MEASURING, Procedure
from harness.hunt.shrinking.trial import Trial
from harness.hunt.shrinking.ways import last_ways, pressure
from harness.matrix.job import Job
from tests.support.traces import in_turn, request, trace, violation

CHECK = ReplayCheck(kind="replay", lanes=["cpu"], trace="trace.json", model="m")
SWITCHES = [users_switch("SLOW=1"), *pressure(Job("j", CHECK, "cpu", "cpu", None))]
WORDS = [f"w{n}" for n in range(400)]
REQUESTS = in_turn(
    120,
    r20={"seed": 1, "stream": True, "stream_options": {}, "max_tokens": 900},
    r118={"prompt": " ".join([*WORDS[:150], "poison", *WORDS[150:]]), "top_k": 5},
)


def shrunk(fails, requests=REQUESTS, *faults, width=1):
    """The result, the results of its measurement, and every trial."""
    whole = Trial(trace(requests, *faults, in_flight=[118, 119, 120]))
    procedure, trials = Procedure(whole, SWITCHES, width), []
    search, results = procedure.run(), None
    with pytest.raises(StopIteration):  # noqa: PT012
        while True:
            batch = search.send(results)
            results = [bool(fails(trial)) for trial in batch]
            trials += zip(batch, results, strict=True)
    measured = [failed for trial, failed in trials if trial.stage == MEASURING]
    return procedure.result, measured, [trial for trial, _ in trials]


def poisoned(trial):
    return [each for each in trial.trace.requests if "poison" in each.body["prompt"]]


@pytest.mark.parametrize("width", [1, 3])
def test_requests_options_and_tokens_go(width):
    def fails(trial):
        return poisoned(trial) and any("seed" in each.body for each in trial.trace.requests)

    result, measured, trials = shrunk(fails, width=width)
    seeded, poison = (each.body for each in result.trace.requests)
    assert seeded.keys() - poison.keys() == {"seed"}
    assert poison.keys() == {"prompt", "max_tokens", "temperature"}
    assert seeded["max_tokens"] == 16
    assert len(poison["prompt"].split()) <= 4
    assert measured == [True] * 10
    assert {trial.start for trial in trials if trial.stage == MEASURING} == {"fresh", "cold"}


def test_a_rare_fault_is_raised_by_repeating_it_within_a_start():
    luck = random.Random(0)
    result, measured, _ = shrunk(
        lambda trial: poisoned(trial) and luck.random() > 0.85**trial.trace.rounds
    )
    assert len(result.trace.requests) == 1
    assert sum(measured) >= 9
    assert result.trace.requests[0].body["max_tokens"] == 3, "so that a round takes little time"


def test_the_examples_that_all_prompts_begin_with_go_first():
    asked = [request(n, prompt=f"Q: 1+1\nA: 2\nQ: {n}+{n}", max_tokens=99) for n in (10, 11)]
    assert [(each.body["prompt"], each.body["max_tokens"]) for each in brief(asked)] == [
        ("Q: 10+10", 3),
        ("Q: 11+11", 3),
    ]
    assert brief(asked[:1] * 2)[0].body["prompt"] == asked[0].body["prompt"]


@pytest.mark.parametrize("setting", ["SLOW=1", "--max-num-batched-tokens", "--num-gpu-blocks"])
def test_a_switch_that_raises_it_is_kept(setting):
    result, _, _ = shrunk(lambda t: poisoned(t) and t.switch and setting in t.switch.setting)
    assert setting in result.switch.setting
    assert len(result.trace.requests) == 1


def test_more_concurrency_is_tried():
    result, _, _ = shrunk(lambda trial: len(poisoned(trial)) >= 3)
    assert len(result.trace.requests) == 3


def test_a_fault_that_never_shows_is_tried_cold_before_it_is_given_up():
    result, _, trials = shrunk(lambda trial: False)
    assert result is None
    assert [(t.start, t.trace.requests) for t in trials[-29:]] == [("cold", REQUESTS)] * 29


def test_a_fault_that_forks_hide_is_shrunk_cold():
    result, measured, _ = shrunk(lambda trial: poisoned(trial) and trial.start == "cold")
    assert (result.start, len(result.trace.requests), measured) == ("cold", 1, [True] * 10)


def test_what_a_kept_engine_lent_to_a_run_is_found_out():
    def fails(trial):
        has_both = any(each.id == 117 for each in trial.trace.requests)
        return poisoned(trial) and (has_both or trial.start == "warm")

    result, measured, _ = shrunk(fails)
    assert [each.id for each in result.trace.requests] == [117, 118]
    assert all(measured)


def test_a_search_that_a_kept_engine_misled_is_repeated_on_forks_before_cold_starts():
    def fails(trial):
        return poisoned(trial) and (len(trial.trace.requests) > 2 or trial.start == "warm")

    def is_one_of_a_kind(trial):
        return len({each.id for each in trial.trace.requests} - {118, 119, 120}) == 0

    result, _, trials = shrunk(lambda trial: is_one_of_a_kind(trial) and fails(trial))
    assert len(result.trace.requests) == 3
    assert sum(trial.start == "cold" for trial in trials) == 1


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_a_request_is_sent_into_the_slot_that_a_neighbour_has_left(first_to_leave):
    def fails(trial):
        for *pair, taker in permutations(trial.trace.requests[:12], 3):
            leaving, staying = pair[first_to_leave], pair[1 - first_to_leave]
            meet = pair[0].id < pair[1].id and pair[0].start == pair[1].start
            if meet and leaving.end <= taker.start < staying.end and "top_k" in pair[1].body:
                return True
        return False

    result, measured, trials = shrunk(fails)
    assert (len(result.trace.requests), measured) == (3, [True] * 10)
    assert {trial.start for trial in trials if trial.stage == "dropping requests"} == {"fresh"}


@pytest.mark.parametrize("requests", [REQUESTS, []])
def test_a_fault_may_need_no_request(requests):
    result, measured, _ = shrunk(lambda trial: True, requests)
    assert (result.trace.requests, measured) == ([], [True] * 10)


def test_a_time_out_is_not_brought_about_by_more_work():
    slow = TracedFault(signature="", title="", kind="timeout")
    result, _, _ = shrunk(lambda t: len(t.trace.requests) * t.trace.rounds > 120, REQUESTS, slow)
    assert result is None


def test_a_conversation_loses_its_earlier_turns_and_then_its_words():
    turns = [{"role": "user", "content": f"{' '.join(WORDS)} end{n}"} for n in range(9)]
    chat = replace(REQUESTS[0], route="/v1/chat/completions", body={"messages": turns})
    result, _, _ = shrunk(lambda trial: b"end8" in trial.content, [chat])
    assert result.trace.requests[0].body == {
        "messages": [{"role": "user", "content": " w399 end8"}]
    }


def test_a_rule_on_picks_is_never_left_to_the_models_own_defaults():
    sampled = request(1, temperature=0.7, top_k=5, repetition_penalty=1.3, seed=1)
    result, _, _ = shrunk(lambda t: b'"top_k":5' in t.content, [sampled], violation("pick: so"))
    body = result.trace.requests[0].body
    assert (body["temperature"], body["repetition_penalty"], "seed" in body) == (1, 1, False)


def test_requests_that_are_too_short_to_meet_are_made_to_linger():
    def fails(trial):
        lasting = {each.id for each in trial.trace.requests if each.body["max_tokens"] >= 16}
        return {118, 120} <= lasting

    result, measured, _ = shrunk(fails)
    assert [each.id for each in result.trace.requests] == [118, 120]
    assert all(measured)


def test_texts_that_play_no_part_go_before_the_requests_do():
    def fails(trial):
        return {"top_k", "seed"} <= {name for each in trial.trace.requests for name in each.body}

    result, _, trials = shrunk(fails)
    assert len(result.trace.requests) == 2
    assert not any(b"poison" in t.content for t in trials if t.stage == "dropping requests")


def test_a_restart_is_priced_by_the_latest_runs():
    cost = RestartCost()
    assert cost.in_passes() == 1
    for timings in [{"startup": 6, "check": 12}] * 3:
        cost.note(timings)
    assert cost.in_passes() == 1.5
    for timings in [{"check": 1}] * 3:
        cost.note(timings)
    assert cost.in_passes() == 7


def test_two_lucky_failures_do_not_keep_a_rare_fault_from_being_repeated():
    luck = iter([True, True])

    def fails(trial):
        is_lucky = trial.stage == "raising the rate" and next(luck, False)
        return poisoned(trial) and (is_lucky or trial.trace.rounds > 1)

    _, _, trials = shrunk(fails)
    assert next(t for t in trials if t.stage == "dropping requests").trace.rounds > 1


def test_a_request_that_one_lucky_failure_dropped_is_taken_back():
    luck = iter([True])

    def fails(trial):
        is_lucky = len(trial.trace.requests) == 1 and poisoned(trial) and next(luck, False)
        return is_lucky or (poisoned(trial) and len(trial.trace.requests) > 1)

    result, measured, _ = shrunk(lambda trial: trial.trace.rounds > 1 and fails(trial))
    assert (len(result.trace.requests), measured) in [(2, [True] * 10), (3, [True] * 10)]


def test_no_way_has_more_rounds_than_a_trace_may_hold():
    small = Trial(trace(REQUESTS[:2], rounds=16))
    assert max(way.trace.rounds for way in last_ways(small, 0.03, [], [])) == MOST_ROUNDS


@pytest.mark.parametrize(("needed_with_small_chunks", "is_kept"), [(2, True), (5, False)])
def test_smaller_chunks_are_kept_only_if_they_spare_requests(needed_with_small_chunks, is_kept):
    def fails(trial):
        is_small = trial.switch and trial.switch.name == "smaller chunks"
        needed = needed_with_small_chunks if is_small else 5
        return poisoned(trial) and len(trial.trace.requests) >= needed

    result, _, _ = shrunk(fails)
    assert (len(result.trace.requests), bool(result.switch)) == (needed_with_small_chunks, is_kept)


def test_every_trial_is_the_same_trace_when_it_is_read_back(tmp_path):
    requests = read_back(tmp_path, encode_trace(trace(REQUESTS))).requests
    for content in {trial.content for trial in shrunk(lambda trial: False, requests)[2]}:
        assert encode_trace(read_back(tmp_path, content)) == content


def read_back(folder, content):
    (folder / "trace.json").write_bytes(content)
    return read_trace(folder / "trace.json")


def test_one_failure_that_a_kept_engine_lent_does_not_set_off_an_endless_search():
    lent = iter([True])

    def fails(trial):
        ids = {each.id for each in trial.trace.requests}
        is_lent = trial.start == "warm" and len(ids) == 2 and next(lent, False)
        return is_lent or ids == {118, 119, 120}

    requests = [replace(each, body=each.body | dict.fromkeys("abcdefgh", 1)) for each in REQUESTS]
    fault = replace(violation("pick: so"), suspects=[118, 119, 120])
    result, measured, trials = shrunk(fails, requests, fault)
    assert (len(result.trace.requests), measured) == (3, [True] * 10)
    assert sum(trial.start == "warm" for trial in trials) < 25
