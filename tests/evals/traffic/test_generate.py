import functools
from dataclasses import replace

from evals.traffic.generate import TrafficGenerator
from evals.traffic.material import Profile, all_pieces
from evals.traffic.options import options_for
from evals.traffic.pairs import pairs_of, possible_pairs
from tests.support.toy_engine import END, tokenize

TOKENS = {piece: tokenize(piece) for piece in all_pieces()}
VLLM = Profile(True, 2048, block_tokens=128, blocks=20, end_token=END, tokens=TOKENS)
OPENAI_KEYS = {
    *("prompt", "messages", "max_tokens", "temperature", "top_p", "seed", "n", "stop", "echo"),
    *("stream", "stream_options", "logprobs", "top_logprobs", "logit_bias", "response_format"),
    *("presence_penalty", "frequency_penalty"),
}


def generate(profile, seed):
    return list(TrafficGenerator(profile, seed).rounds())


@functools.cache
def for_vllm(seed):
    return generate(VLLM, seed)


def bodies(rounds):
    return [request.body for each in rounds for request in each.trace.requests]


def test_a_seed_decides_the_traffic():
    first, other = (next(TrafficGenerator(VLLM, seed).rounds()) for seed in (1, 2))
    assert first == for_vllm(1)[0]
    assert bodies([first]) != bodies([other])


def test_every_pair_of_options_meets_in_a_request_that_is_judged():
    met = set()
    for each in for_vllm(1):
        for request in each.trace.requests:
            if request.hang_up_chunks is None and request.hang_up_seconds is None:
                met |= pairs_of(each.options[request.id])
    assert met == possible_pairs(options_for(VLLM))


def test_prompts_reach_from_one_token_over_the_boundaries_to_the_end():
    sent = [body for body in bodies(for_vllm(1)) if isinstance(body.get("prompt"), list)]
    assert {1, 127, 128, 129, 255} <= {len(body["prompt"]) for body in sent}
    assert max(len(body["prompt"]) + body["max_tokens"] for body in sent) == 2048


def test_no_seeded_prefill_can_be_split_outside_the_risky_rounds():
    def tokens(body):
        prompt = body.get("prompt") or body["messages"][0]["content"] + "." * 36
        prompts = [prompt] if isinstance(prompt, str) or isinstance(prompt[0], int) else prompt
        return body.get("n", 1) * sum(
            len(tokenize(p) if isinstance(p, str) else p) for p in prompts
        )

    seeded = [each.trace for each in for_vllm(1) if any("seed" in b for b in bodies([each]))]
    assert seeded
    for trace in seeded:
        for now in (request.start for request in trace.requests):
            assert sum(tokens(r.body) for r in trace.requests if r.start <= now < r.end) < 256


def test_another_engine_gets_only_the_options_of_openai_that_it_takes():
    sent = bodies(generate(replace(Profile(), left_out={"logprobs": "refused"}), 1))
    assert set().union(*sent) == OPENAI_KEYS - {"logprobs", "top_logprobs"}


def test_a_full_cache_is_filled_with_prompts_that_share_nothing():
    sent = bodies(TrafficGenerator(replace(VLLM, blocks=400), 1).filling_rounds())
    assert 0.85 < sum(len(body["prompt"]) for body in sent) / (400 * 128) <= 0.9
    assert len({tuple(body["prompt"][:128]) for body in sent}) == len(sent)
