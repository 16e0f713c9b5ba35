"""Traces, `replay` and `shrink`, through the program."""

import json
import sys
from pathlib import Path

import pytest

from evals.traffic.trace_file import TracedFault, read_trace
from tests.support import crowded_engine
from tests.support.engines import GSM8K_CONFIG, gsm8k_check, scripted, write_matrix
from tests.support.toy_engine import serving
from tests.support.traces import in_turn, request, violation, write_trace

CROWDED = [sys.executable, "-IS", crowded_engine.__file__, "--port", "{port}"]
MISCOUNTS = violation("counts: the usage's completion_tokens is wrong", 5, 4, 6)
EARLY = violation("counts: an answer is shorter than min_tokens", 5, 4, 6)
STOPS = {"min_tokens": 3, "logit_bias": {"2": 100}, "return_token_ids": True, "top_k": 4}
# Without this option the prompt does not fit, and the search must go on all the same.
STOPS |= {"prompt": [400] * 600, "truncate_prompt_tokens": 9, "truncation_side": "left"}


def test_a_crash_under_gsm8k_is_traced_shrunk_and_kept_as_a_check(hunt, tmp_path, recorded):
    engine = {"kind": "command", "command": CROWDED}
    maths = {"kind": "gsm8k", "config": GSM8K_CONFIG}
    write_matrix(tmp_path, {"maths": maths}, engine=engine)
    assert hunt("repro", "maths", "-n", 1).status == 1
    failure = recorded()[0]
    kept = read_trace(next(tmp_path.glob(f"home/bundles/*/{failure['logs']['trace']}")))
    left = " ".join(each.body["prompt"] for each in kept.requests if each.id in kept.in_flight)
    assert all(poison in left for poison in crowded_engine.POISONS)

    found = hunt("shrink", failure["id"][:8], "--max-runs", 1, "--json")
    assert (found.status, found.json["signature"]) == (4, failure["diagnosis"]["signature"])
    assert found.json["after"]["attempts"] == 0
    assert "--max-runs 2" in found.json["resume"]
    (crashed,) = (each for each in recorded() if each["purpose"] == "shrink")
    assert crashed["metrics"]["requests"] > 0

    regression = {"kind": "replay", "trace": found.json["trace"]}
    write_matrix(tmp_path, {"regression": regression}, engine=engine)
    assert (
        hunt("repro", "regression", "-n", 1, "--json").json["signature"] == found.json["signature"]
    )
    (tmp_path / "ci" / "mended").touch()
    assert hunt("repro", found.json["trace"], "-n", 1).status == 0


def test_a_trace_holds_no_secret(hunt, tmp_path, recorded):
    key = "What is 1000"  # so that it is in a prompt too
    check = gsm8k_check(tmp_path, "--fault", "http-500", server_args=["--api-key", key])
    check["engine"]["command"] += ["{args}"]
    write_matrix(tmp_path, {"maths": check | {"env": {"HF_TOKEN": "hunter2hunter2"}}})
    hunt("repro", "maths", "-n", 1)
    text = next(tmp_path.glob("home/bundles/*/logs/*/trace.json")).read_text()
    assert "Question: *** plus 7" in text
    assert key not in text
    assert "hunter2" not in text


@pytest.mark.slow
def test_a_broken_rule_is_shrunk_across_a_resume(hunt, tmp_path, recorded):
    path = write_trace(tmp_path, in_turn(8, r5=STOPS), EARLY)
    with serving("early-stop") as engine:
        call = ("shrink", path, "--url", engine.url, "--json")
        cut_short = hunt(*call, "--max-runs", 8).json
        found = hunt(*call)
        answer = found.json
        assert (cut_short["verdict"], cut_short["hunt"]) == ("inconclusive", answer["hunt"])
        assert (found.status, answer["verdict"], answer["title"]) == (0, "shrunk", EARLY.title)
        assert answer["before"] == {"requests": 8, "attempts": 3, "failures": 3}
        assert answer["after"] == {"requests": 1, "attempts": 10, "failures": 10, "rounds": 8}
        assert answer["runs"] == len(recorded()) < 45
        body = read_trace(Path(answer["trace"])).requests[0].body
        assert "top_k" not in body
        assert (body["min_tokens"], len(body["prompt"])) == (3, 2)

        replay = ("replay", answer["trace"], "--url", engine.url, "--json")
        assert hunt(*replay, "-n", 2).json["failures"] == 2
        engine.faults.clear()
        engine.bodies.clear()
        assert hunt(*replay).status == 0
    salts = [sent["cache_salt"] for sent in engine.bodies if "min_tokens" in sent]
    assert len(set(salts)) == len(salts) == 8


def test_another_fault_is_not_taken_for_the_recorded_one(hunt, tmp_path):
    path = write_trace(tmp_path, [request(5, min_tokens=3, logit_bias={"2": 100})], MISCOUNTS)
    with serving("early-stop") as engine:
        found = hunt("shrink", path, "--url", engine.url, "--max-runs", 2, "--json").json
    assert (found["before"]["failures"], found["signature"]) == (0, MISCOUNTS.signature)
    assert any(f"--signature {EARLY.signature}" in note for note in found["notes"])


def test_a_fault_that_never_shows_is_reported_as_that(hunt, tmp_path):
    path = write_trace(tmp_path, [request(1)], TracedFault(signature="", title="", kind="timeout"))
    with serving() as engine:
        found = hunt("shrink", path, "--url", engine.url, "--json")
    assert (found.status, found.json["verdict"]) == (4, "not_reproduced")
    assert (found.json["before"]["attempts"], found.json["script"]) == (32, None)


@pytest.mark.parametrize(
    ("sent", "status", "said"),
    [
        (request(1, top_k=1), 0, "refused 1 request as invalid"),  # which may be the fix
        (request(1, prompt=[400] * 600), 3, "longer than the model's context"),
        (request(1), 3, "cannot be judged by the rule score"),
    ],
)
def test_a_replay_that_judges_nothing_is_no_pass(hunt, tmp_path, sent, status, said):
    path = write_trace(tmp_path, [sent], violation("score: so"))
    with serving("refuses-top_k") as engine:
        played = hunt("replay", path, "--url", engine.url)
    assert played.status == status
    assert said in played.out


def test_server_arguments_are_shown_and_only_plain_ones_are_taken(hunt, tmp_path, journal):
    engine = scripted(tmp_path, "{args}")
    write_matrix(tmp_path, {"other": {"kind": "command", "command": ["true"]}}, engine=engine)
    stored = ["--dtype", "half", "--trust-remote-code", "--worker_cls=a.B"]
    crash = TracedFault(signature="", title="it broke", kind="unknown")
    path = write_trace(tmp_path, [request(1)], crash, server_args=stored, variables=["SLOW"])
    for command in ("replay", "shrink", "repro", "isolate"):
        refused = hunt(command, path)
        assert refused.status == 2
        assert "trace.json: its server arguments include --worker_cls=a.B" in refused.err
    assert not journal.starts()

    played = hunt("replay", path, "--server-args", "--worker-cls mine.C")
    assert played.status == 0
    assert "toy --dtype half --worker-cls mine.C\n" in played.err
    assert "SLOW set" in played.err
    (start,) = journal.starts()
    assert start["arguments"][-4:] == ["--dtype", "half", "--worker-cls", "mine.C"]
    assert "SLOW" not in start["environment"]


@pytest.mark.parametrize(
    ("fields", "more", "cause"),
    [
        ({"model": "--config=x"}, [], "neither a name nor a folder"),
        ({"model": "s3://127.0.0.1/m"}, [], "neither a name nor a folder"),
        (
            {"faults": [{"signature": "", "title": "low", "kind": "", "is_gate": True}]},
            [],
            "a gate",
        ),
        ({}, ["--signature", "abcdef"], f"only {EARLY.signature}"),
        ({}, ["--url", "http://127.0.0.1:{port}", "-j", 2], "--jobs needs a server"),
    ],
)
def test_what_cannot_be_shrunk_is_refused_before_anything_runs(hunt, tmp_path, fields, more, cause):
    path = write_trace(tmp_path, in_turn(2), EARLY)
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    with serving() as engine:
        port = engine.url.rpartition(":")[2]
        refused = hunt("shrink", path, *(str(word).format(port=port) for word in more))
    assert refused.status == 2
    assert cause in refused.err
    assert not list(tmp_path.glob("home/bundles/*"))
