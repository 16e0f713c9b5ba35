"""The bugs of vLLM that `traffic` has found, each shown without Nightowl, in a request or three.

`python3 benchmarks/vllm_bugs.py URL [NAME...]` needs only the standard library. The server is
SmolLM2 with `--max-num-batched-tokens 256`. `split_seed` kills it, so that one has to be named.
"""

import json
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

END = 2  # SmolLM2's end token
GREEDY = {"prompt": "one two three", "max_tokens": 8, "temperature": 0}


def post(url, body):
    """The first choice of the answer, or of each chunk of a stream."""
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        text = response.read().decode()
    if not body.get("stream"):
        return json.loads(text)["choices"][0]
    lines = [line[6:] for line in text.splitlines() if line.startswith("data: {")]
    return [json.loads(line)["choices"][0] for line in lines]


def beside(url, body, neighbour):
    with ThreadPoolExecutor() as pool:
        pool.submit(post, url, neighbour | {"max_tokens": 40, "ignore_eos": True})
        time.sleep(0.1)
        return post(url, body)


def fails(url, body):
    try:
        post(url, body)
    except urllib.error.HTTPError as error:
        return error.code >= 500, f"HTTP {error.code}: {error.read().decode()[:100]}"
    return False, "it answered"


def nothing_allowed(url):
    body = GREEDY | {"allowed_token_ids": [END], "min_tokens": 5, "return_token_ids": True}
    tokens = post(url, body)["token_ids"]
    return set(tokens) != {END}, f"only {END} is allowed, and it gave {tokens}"


def wiped_alternatives(url):
    asking = GREEDY | {"logprobs": 3}
    neighbour = GREEDY | {"logprobs": 1, "logprob_token_ids": [500]}
    alone, together = (
        list(answer["logprobs"]["top_logprobs"][-1])
        for answer in (post(url, asking), beside(url, asking, neighbour))
    )
    return alone != together, f"{alone} alone, and {together} beside logprob_token_ids"


def repeated_prompt(url):
    text = post(url, GREEDY | {"prompt": [2756, 827, 1296, 15107]})["text"]  # ends in half an emoji
    return " two three" in text, f"the answer's text is {text!r}"


def split_seed(url):
    return fails(url, {"prompt": [500] * 300, "max_tokens": 2, "temperature": 1, "seed": 1})


def seed_beside_unseeded(url):
    seeded = GREEDY | {"temperature": 1, "seed": 5}
    alone, together = post(url, seeded), beside(url, seeded, GREEDY | {"temperature": 1})
    return alone["text"] != together["text"], f"{alone['text']!r}, and then {together['text']!r}"


def stream_offsets(url):
    body = GREEDY | {"prompt": "a b c d", "logprobs": 0, "stop": ["a long stop"]}
    whole = post(url, body)["logprobs"]["text_offset"]
    chunks = post(url, body | {"stream": True})
    streamed = [offset for chunk in chunks for offset in chunk["logprobs"]["text_offset"]]
    return whole != streamed, f"{whole} whole, and {streamed} streamed"


def inherited_mask(url):
    """When the first ends, the second moves into its row, and leaves its mask to the third."""
    masked = GREEDY | {"allowed_token_ids": [500]}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, url, GREEDY)
        time.sleep(0.1)
        pool.submit(post, url, masked | {"max_tokens": 40})
        alone = first.result()["text"]
        time.sleep(0.3)
        later = post(url, GREEDY)["text"]
    return alone != later, f"{alone!r}, and then {later!r}"


def grammar_with_min_tokens(url):
    return fails(url, GREEDY | {"structured_outputs": {"choice": ["no"]}, "min_tokens": 6})


def grammar_with_ignore_eos(url):
    return fails(url, GREEDY | {"structured_outputs": {"choice": ["no"]}, "ignore_eos": True})


BUGS = [nothing_allowed, wiped_alternatives, repeated_prompt, seed_beside_unseeded, stream_offsets]
BUGS += [inherited_mask, grammar_with_min_tokens, grammar_with_ignore_eos]
DEADLY = [split_seed]

if __name__ == "__main__":
    named = [bug for bug in BUGS + DEADLY if bug.__name__ in sys.argv[2:]]
    for bug in named or BUGS:
        shows, evidence = bug(sys.argv[1])
        print(f"{bug.__name__}: {'SHOWS' if shows else 'absent'}; {evidence}")
