"""The bugs of vLLM that `traffic` has found, each shown without Nightowl, in a request or three.

`python3 benchmarks/vllm_bugs.py URL [NAME...]` needs only the standard library. The server is
SmolLM2 with `--max-num-batched-tokens 256`. The last bug kills it, so that one has to be named.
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
    try:
        post(url, {"prompt": [500] * 300, "max_tokens": 2, "temperature": 1, "seed": 1})
    except urllib.error.HTTPError as error:
        return True, f"HTTP {error.code}: {error.read().decode()[:100]}"
    return False, "it answered"


BUGS = [nothing_allowed, wiped_alternatives, repeated_prompt]
DEADLY = [split_seed]

if __name__ == "__main__":
    named = [bug for bug in BUGS + DEADLY if bug.__name__ in sys.argv[2:]]
    for bug in named or BUGS:
        shows, evidence = bug(sys.argv[1])
        print(f"{bug.__name__}: {'SHOWS' if shows else 'absent'}; {evidence}")
