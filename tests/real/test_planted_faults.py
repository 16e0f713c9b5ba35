"""Mixed traffic against faults that are planted in real vLLM, all on one engine start."""

import itertools

import pytest

from evals.traffic.session import TrafficSession
from tests.support.planted_vllm import PlantedServer

pytestmark = pytest.mark.real

SEED = 1


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with PlantedServer(tmp_path_factory.mktemp("planted")) as server:
        yield server


def first_round_of(real, server):
    budget = ("--seconds", 1, "--seed", SEED)
    result = real("traffic", "--url", server.url, *budget, "--json", timeout=900)
    (attempt,) = result.json["attempts"]
    assert (result.status, attempt["outcome"]) == (1, "failed")
    return attempt


def test_a_decode_fault_is_caught(real, server):
    server.switch("decode-attention-scale")
    assert "score" in {
        violation["rule"] for violation in first_round_of(real, server)["violations"]
    }


def test_a_sampler_fault_is_caught(server):
    server.switch("sampling-garbage")
    _, greedy, sampled = itertools.islice(TrafficSession(server.client(), SEED).rounds(), 3)
    # Greedy requests never meet this fault, so they show the engine as healthy again.
    assert "score" not in {violation.rule for violation in greedy.violations}
    assert any(
        violation.rule in ("pick", "sampling") and violation.request.body["temperature"] > 0
        for violation in sampled.violations
    )


def test_a_crash_is_caught(real, server):
    """It comes last, since the engine does not outlive it."""
    server.switch("segfault-on-penalties")
    assert "the engine died" in first_round_of(real, server)["message"]
    assert server.reached() == {"segfault-on-penalties"}
