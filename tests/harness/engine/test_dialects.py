"""What is particular to vLLM reaches no other engine."""

import pytest

from harness.checks import KINDS
from harness.engine.launch import ServerRequest, server_command, server_environment
from harness.engine.spec import EngineSpec
from harness.hunt.ladder import ladder
from harness.matrix.job import Job
from tests.support.engines import GSM8K_CONFIG

LM_EVAL = {"model_name": "m", "tasks": [{"name": "t", "metrics": [{"name": "a", "value": 1}]}]}
CHECKS = {
    "gsm8k": {"config": GSM8K_CONFIG | {"max_model_len": 64}},
    "lm_eval": {"config": LM_EVAL},
    "sleep_wake": {"model": "m"},
}


def job_of(kind, *program, own=(), **keys):
    check = KINDS[kind](kind=kind, lanes=["l4"], server_args=list(own), **CHECKS[kind])
    engine = EngineSpec(kind="command", command=[*program, "{port}", "{args}"], **keys)
    return Job("check", check, "l4", "nvidia", None, engine)


def arguments_of(job):
    return server_command(job.engine, None, job.server, 1)[len(job.engine.command) - 1 :]


@pytest.mark.parametrize("kind", CHECKS)
@pytest.mark.parametrize("own", [[], ["-c", "512"], ["--trust-remote-code"], ["--ctx", "512"]])
def test_another_engine_gets_only_the_users_own_arguments(kind, own):
    assert set(arguments_of(job_of(kind, "llama-server", own=own))) == set(own)


@pytest.mark.parametrize(
    ("program", "keys", "is_vllm"),
    [
        (["/opt/env/bin/vllm", "serve"], {}, True),
        (["docker", "run", "vllm/vllm-openai:latest"], {}, True),
        (["./start.sh"], {"dialect": "vllm"}, True),
        (["/home/vllm-team/llama-server"], {}, False),
        (["./like-vllm"], {"dialect": "openai"}, False),
    ],
)
def test_a_command_that_is_vllm_gets_its_options_variables_and_switches(
    program, keys, is_vllm, tmp_path
):
    job = job_of("gsm8k", *program, **keys)
    variables = server_environment(job.engine, "cpu", job.server, 1, {})

    assert ("--trust-remote-code" in arguments_of(job)) == is_vllm
    assert any(name.startswith("VLLM_") for name in variables) == is_vllm
    assert bool(ladder(job, "cpu", tmp_path)) == is_vllm


def test_an_option_for_vllm_gives_way_to_the_users_own():
    request = ServerRequest("m", ("--max_model_len=9", "--no-enable-prefix-caching"))
    added = request.with_vllm_options("--max-model-len", "5", "--enable-prefix-caching", "--a", "1")

    assert added.arguments == (*request.arguments, "--a", "1")
    assert added.users_arguments == request.arguments
