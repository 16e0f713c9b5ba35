"""Each rule passes a healthy engine, and names the fault that is planted for it."""

import pytest

from evals.client import Client
from evals.traffic.judge import judge
from evals.traffic.play import play, sender
from evals.traffic.rules import CLAIMS
from evals.traffic.rules.answers import CHAT, COMPLETIONS, Exchange, Output, Position, Reply
from evals.traffic.rules.noise import measure_noise
from evals.traffic.rules.scores import alternatives_are_the_likeliest, scores_the_same
from evals.traffic.rules.texts import text_is_its_tokens
from evals.traffic.rules.witness import Noise, Witness
from evals.traffic.trace import Request, Trace
from tests.support.toy_engine import END, serving

FLOAT32 = Noise(tolerance=0.001, top=20)
PLAIN = {"prompt": [400, 500, 600], "max_tokens": 8, "temperature": 0, "return_token_ids": True}
LOOP = {"allowed_token_ids": [400, 500]}
SLOW = {"lasts": 0.3}
CHATTING = {"messages": [{"role": "user", "content": "hi"}], "prompt": None}

# The fault, the requests that show it, and the title.
PLANTED = [
    (
        "chat-500",
        [CHATTING],
        f"answered: {CHAT} answered HTTP 500: EngineCore encountered an issue.",
    ),
    (
        "clash-500",
        [{"stream": True, "stop": ["x"], "min_tokens": 2, "logprobs": 1}],
        f"answered: {COMPLETIONS} answered HTTP 500: EngineCore encountered an issue. "
        "(with min_tokens, stop)",
    ),
    ("nan", [{"logprobs": 1, "stream": True}], "answered: a log-probability is NaN or positive"),
    ("nan", [{"logprobs": 1}], "answered: a log-probability is NaN or positive"),
    ("penalty-kills", [{"frequency_penalty": 1}], "answered: the engine died"),
    ("miscounts", [{}], "counts: the usage's completion_tokens is wrong"),
    ("decode-scale", [{"logprobs": 0}], "score: a decoded token scores otherwise alone and cold"),
    ("few-alternatives", [{"logprobs": 5}], "alternatives: too few alternatives are listed"),
    (
        "late-garbage",
        [{"prompt": "likely"}],
        "context: the end of a long prompt makes no sense to the model",
    ),
    (
        "no-bias",
        [{"logit_bias": "against"}],
        "pick: a greedy pick is not the best token under logit_bias",
    ),
    (
        "no-penalty",
        [{"presence_penalty": -2, "frequency_penalty": -2, "max_tokens": 30}],
        "pick: a greedy pick is not the best token under its penalties",
    ),
    (
        "crowded-bias",
        [SLOW, {"logit_bias": "against"}],
        "pick: a pick that the options rule out is made in company, and not alone",
    ),
    ("no-top-k", [{"temperature": 2, "top_k": 2}], "pick: a token is outside top_k"),
    (
        "early-stop",
        [{"logit_bias": {END: 100}, "min_tokens": 1}],
        "pick: a stop token comes before min_tokens",
    ),
    (
        "hot",
        [{"temperature": 0.5}],
        "sampling: sampled tokens are too unlikely for their temperature",
    ),
    ("drops-characters", [{"stream": True}], "text: a stream's text is not what its tokens spell"),
    ("no-stop", [{"stop": ["w"]}], "stop: the text holds a stop string"),
    (
        "no-stop",
        [{"stop": ["w"], "include_stop_str_in_output": True}],
        "stop: an answer goes on after a stop string",
    ),
    (
        "no-grammar",
        [{"structured_outputs": {"choice": ["1"]}}],
        "grammar: the text does not fit its grammar",
    ),
    (
        "stream-offsets",
        [{"stream": True, "logprobs": 0}],
        "stream: a stream's text offsets are not the whole answer's",
    ),
    ("no-seed", [{"temperature": 2, "seed": 1}], "seed: a seed does not repeat, even alone"),
    (
        "crowded-seed",
        [SLOW, {"temperature": 2, "seed": 1, "return_token_ids": False}],
        "seed: a seed gives another answer in company",
    ),
    (
        "crowded-seed",
        [SLOW, {"temperature": 2, "seed": 1}],
        "seed: a seed gives another answer in company",
    ),
    (
        "crowded-penalty",
        [SLOW, LOOP | {"repetition_penalty": 2, "prompt": [400]}],
        "neighbours: a greedy answer is another in company",
    ),
    ("leaks", [{"max_tokens": 200}], "cache: the cache is not given back"),
]  # fmt: skip


def judged(engine, changes, noise=FLOAT32, scorer=None):
    requests = []
    for number, change in enumerate(changes):
        body = {name: value for name, value in (PLAIN | change).items() if value is not None}
        if body.get("logit_bias") == "against":
            body["logit_bias"] = {engine.next_after(body["prompt"])[2][0]: -100}
        if body.get("prompt") == "likely":
            body["prompt"] = [400]
            while len(body["prompt"]) < 400:
                body["prompt"].append(engine.next_after(body["prompt"][-2:])[2][5])
        route = CHAT if "messages" in body else COMPLETIONS
        leaves = 0.02 if body["max_tokens"] > 100 else None
        timing = {"hang_up_seconds": leaves, "delay_seconds": 0.02 * number}
        requests.append(Request(id=number, route=route, body=body, **timing))
    client = Client(engine.url, "toy")
    played = play(Trace(requests=requests, end_token=END), client)
    return judge(played, client, noise, scorer=scorer and Client(scorer.url, "toy"))


@pytest.mark.parametrize(("fault", "changes", "title"), PLANTED, ids=[row[0] for row in PLANTED])
def test_a_rule_names_its_fault_and_passes_without_it(fault, changes, title):
    with serving() as engine:
        healthy = judged(engine, changes)
        engine.faults.add(fault)
        broken = judged(engine, changes)

    assert healthy.violations == []
    assert healthy.judged[title.partition(":")[0]]
    assert [violation.title for violation in broken.violations] == [title]


def test_every_rule_has_a_planted_fault():
    assert {title.partition(":")[0] for *_, title in PLANTED} == set(CLAIMS)


def test_a_violation_names_its_request_its_neighbours_and_both_answers():
    with serving("crowded-seed") as engine:
        [violation] = judged(engine, [SLOW, {"temperature": 2, "seed": 1}]).violations

    assert (violation.request.id, [each.id for each in violation.neighbours]) == (1, [0])
    assert violation.answer[0]["tokens"] != violation.other_answer[0]["tokens"]


@pytest.mark.parametrize(
    ("fault", "changes"),
    [("crowded-seed", [SLOW, {"temperature": 2, "seed": 1}]), ("decode-scale", [{"logprobs": 5}])],
)
def test_a_difference_within_the_tolerance_is_a_near_tie(fault, changes):
    with serving(fault) as engine:
        assert judged(engine, changes, Noise(tolerance=60, top=20)).violations == []


@pytest.mark.parametrize(
    ("faults", "low", "high"),
    [((), 0.001, 0.001), (("decode-scale",), 0.001, 0.002), (("16-bit",), 0.3, 1)],
    ids=["float32", "a decode fault does not loosen it", "16 bits"],
)
def test_the_tolerance_follows_the_precision(faults, low, high):
    with serving(*faults) as engine:
        noise = measure_noise(sender(Client(engine.url, "toy")), can_score=True)
    assert low <= noise.tolerance <= high


def test_text_that_is_held_back_for_half_a_character_is_no_violation():
    spelled = {(7,): "a", (7, 8): "a ok", (7, 8, 9): "a ok \ufffd"}

    def detokenize(route, body):
        return Reply(200, [{"prompt": spelled[tuple(body["tokens"])]}])

    def symptoms(text):
        exchange = Exchange(COMPLETIONS, {}, [Output(text, [8, 9], [7], "length")], None)
        return [each.symptom for each in text_is_its_tokens(exchange, Witness(detokenize, FLOAT32))]

    assert symptoms(" ok") == symptoms(" ok \ufffd") == []
    assert symptoms(" o") == ["the text is not what its tokens spell"]


def test_a_fault_in_prefill_and_decode_alike_needs_a_second_server():
    with serving("wrong-kernel") as compiled, serving() as eager:
        by_itself, by_eager = (
            judged(compiled, [{"logprobs": 1}], scorer=scorer) for scorer in (None, eager)
        )
    assert by_itself.violations == []
    assert [violation.rule for violation in by_eager.violations] == ["score"]


def test_a_request_without_options_or_ids_can_be_judged():
    bare = {"temperature": None, "return_token_ids": None, "prompt": "one two"}
    with serving() as engine:
        ruling = judged(engine, [bare])
    assert (ruling.violations, ruling.judged["counts"]) == ([], 1)


def test_a_picked_token_0_that_vllms_padding_hides_is_a_fault_of_the_alternatives():
    alone = Position(0, -9.2, {0: -9.2, 28: -1.7, 198: -2.7, 30: -2.8, 365: -2.9})
    witness = Witness(None, FLOAT32)
    witness.score_afresh = lambda tokens: [Position(7, None, {}), alone]
    output = Output("", [0], [7], "length", positions=[Position(0, -9999.0, {0: -9999.0})])
    exchange = Exchange(COMPLETIONS, {"logprobs": 2}, [output], None)

    def symptoms():
        rules = (scores_the_same, alternatives_are_the_likeliest)
        return [breach.symptom for rule in rules for breach in rule(exchange, witness)]

    assert symptoms()[0] == "the first token scores otherwise alone and cold"
    exchange.beside = [{"logprob_token_ids": [260]}]
    assert symptoms() == ["alternatives are wrong beside a request with logprob_token_ids"]
