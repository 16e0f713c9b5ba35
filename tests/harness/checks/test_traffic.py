import json
import sys

import pytest

import nightowl as api
from evals.traffic import composer
from evals.traffic.generate import TrafficGenerator
from evals.traffic.rules.witness import Witness
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.home import Home
from harness.checks.traffic import TrafficCheck
from harness.engine.launch import option_value
from harness.engine.spec import EngineSpec
from harness.hunt.core.target import TargetOptions
from harness.hunt.replay import replay_target
from tests.support import toy_engine
from tests.support.attempts import attempt_of, steps_of
from tests.support.toy_engine import serving

NONE_ALLOWED = known_fault("accuracy", "pick: a token is picked when the options allow none")
MISCOUNT = known_fault("accuracy", "counts: the usage's completion_tokens is wrong")
SPLIT_SEED = known_fault(
    "unknown", "answered: the engine died of a lone seeded request with a long prompt"
)


@pytest.fixture
def one_round(monkeypatch):
    """A short first round stands for the rest, where a test is about what is made of it."""
    monkeypatch.setattr(TrafficGenerator, "rounds", lambda self: iter([self._few()]))
    asked = {"logprobs", "presence_penalty", "frequency_penalty", "seed", "greedy", "sampled"}
    monkeypatch.setattr(composer, "options_for", lambda p: sorted(asked - p.left_out.keys()))
    monkeypatch.setattr(Witness, "tokens_of", lambda self, text: toy_engine.tokenize(text))


def traffic(quick, engine, *options):
    result = quick("traffic", "--url", engine.url, "--seed", 3, "--json", *options)
    return result.status, result.json["attempts"][0]


def unverified(attempt):
    return {s["name"]: s["detail"] for s in attempt["steps"] if s["status"] == "not_verified"}


def toy_check(*faults, **keys):
    engine = {
        "kind": "command",
        "command": [sys.executable, toy_engine.__file__, "{port}", *faults],
    }
    return {"kind": "traffic", "model": "toy", "seed": 3, "engine": engine} | keys


def expecting(*diagnoses):
    return [{"signature": each.signature, "reason": "known"} for each in diagnoses]


@pytest.mark.slow
def test_a_whole_run_finds_only_the_fault_that_the_engine_has(quick):
    with serving() as engine:  # like vLLM, it picks token 0 when nothing is allowed
        status, attempt = traffic(quick, engine, "--expect", NONE_ALLOWED.signature)

    assert (status, attempt["outcome"], attempt["seed"]) == (0, "passed", 3)
    assert [(v["rule"], v["signature"], v["expected"]) for v in attempt["violations"]] == [
        ("pick", NONE_ALLOWED.signature, True)
    ]
    assert attempt["metrics"]["requests"] > 100
    assert "moved by more than 0.001 would have shown" in attempt["message"]
    assert set(unverified(attempt)) == {"preemption", "prefix cache", "seeds under pressure"}


def test_an_expected_fault_excuses_nothing_else_and_its_requests_are_kept(quick, one_round):
    with serving("miscounts") as engine:
        status, attempt = traffic(quick, engine, "--expect", NONE_ALLOWED.signature)
        shown = quick("traffic", "--url", engine.url).out

    assert (status, attempt["diagnosis"]["signature"]) == (1, MISCOUNT.signature)
    assert f"violation {MISCOUNT.signature}: {MISCOUNT.title}" in shown
    kept = json.loads(next(quick.home.rglob("violations.jsonl")).read_text().splitlines()[0])
    assert kept["signature"] == MISCOUNT.signature
    assert kept["request"]["body"]["max_tokens"]
    assert kept["answer"]


def test_an_expected_fault_that_has_gone_is_pointed_out(one_round, tmp_path):
    with serving() as engine:
        asked = {"url": engine.url, "seed": 3, "expect": [MISCOUNT.signature], "home": tmp_path}
        result, cut_short = api.traffic(**asked), api.traffic(**asked, seconds=0.001)
    assert "did not show" not in str(cut_short["attempts"][0]["notes"])
    assert result["verdict"] == "passed"
    assert f"{MISCOUNT.signature} did not show" in result["attempts"][0]["notes"][0]


def test_a_plainer_server_gets_the_rules_that_it_can_meet(quick, one_round):
    with serving("other-engine", "no-logprobs", "refuses-presence_penalty") as engine:
        status, attempt = traffic(quick, engine)

    assert status == 0
    assert "HTTP 400" in unverified(attempt)["the option presence_penalty"]
    assert "the server gives no log-probabilities" in unverified(attempt).values()
    assert sum("presence_penalty" in body for body in engine.bodies) == 1
    assert not any("return_token_ids" in body for body in engine.bodies)


def test_with_no_rule_judged_it_is_no_pass(quick):
    with serving("refuses-prompt") as engine:
        status, attempt = traffic(quick, engine)
    assert (status, attempt["outcome"]) == (3, "infra")
    assert "no rule was judged" in attempt["message"]


@pytest.mark.parametrize(
    ("faults", "expected", "outcome"),
    [
        (["split-seed-kills"], [SPLIT_SEED], "passed"),
        (["split-seed-kills"], [], "failed"),
        (
            ["penalty-kills"],
            [SPLIT_SEED, known_fault("unknown", "answered: the engine died")],
            "failed",
        ),
    ],
    ids=["expected", "not expected", "another death"],
)
def test_the_death_of_an_engine(nightowl, one_round, faults, expected, outcome):
    attempt, _ = attempt_of(nightowl, toy_check(*faults, expected=expecting(*expected)))

    assert attempt.outcome == outcome, attempt.message
    assert [v.expected for v in attempt.violations] == [outcome == "passed"]
    if outcome == "passed":
        assert steps_of(attempt)["seeds under pressure"] == "not_verified"
    else:
        assert "the toy broke" in attempt.diagnosis.title


def test_each_night_has_a_new_seed_that_repro_replays(nightowl, one_round):
    with serving("miscounts") as engine:
        check = toy_check(engine={"kind": "url", "url": engine.url}, seed=None)
        first, second = (attempt_of(nightowl, check)[0] for _ in range(2))
    options = TargetOptions(matrix=nightowl.folder / "ci" / "matrix.yaml", lane="cpu")
    job = replay_target(first, Home(nightowl.home), options).job

    assert first.seed != second.seed
    assert first.config_hash == second.config_hash == job.config_hash(None)
    assert job.check.inputs("cpu").seed == first.seed


def test_only_vllm_is_put_under_pressure_and_a_users_option_wins():
    keys = {"kind": "traffic", "lanes": ["cpu"], "model": "m", "server_args": "--max-model-len=512"}
    request = TrafficCheck.model_validate(keys).server("nvidia")

    assert request.arguments.count("--max-model-len") == 0
    assert option_value(request.arguments, "--num-gpu-blocks-override") == "40"
    other = EngineSpec(kind="command", command=["llama-server", "{args}", "{port}"])
    assert request.for_engine(other).arguments == ("--max-model-len=512",)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a model to serve"),
        (["m", "--seconds", "0"], "--seconds: input should be greater than 0"),
        (["m", "--expect", "penalties"], "--expect: a signature is 12 hexadecimal digits"),
        (["--url", "127.0.0.1:1", "--server-args", "-tp 2"], "--server-args is for a server that"),
    ],
)
def test_a_wrong_call(quick, arguments, cause):
    result = quick("traffic", *arguments, "--lane", "cpu")
    assert result.status == 2
    assert cause in result.err
