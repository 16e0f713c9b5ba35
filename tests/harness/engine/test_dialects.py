"""What is particular to vLLM reaches vLLM, and no other engine."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.checks import KINDS
from harness.engine.build import Build
from harness.engine.launch import ServerRequest, server_command, server_environment
from harness.engine.memory_cap import MemoryCap
from harness.engine.spec import EngineSpec
from harness.hunt.ladder import ladder, under_sanitizer
from harness.matrix.job import Job
from tests.support.attempts import attempt_of
from tests.support.engines import GSM8K_CONFIG
from tests.support.fleet import write_program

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


def test_lm_evals_server_samples_as_vllms_own_runner_does():
    vllm, other = job_of("lm_eval", "vllm"), job_of("lm_eval", "llama-server")
    assert " --generation-config vllm" in " ".join(arguments_of(vllm))
    assert int(vllm.server.environment["VLLM_MAX_STOP_STRINGS"]) > 5
    assert not other.server.environment


def test_no_rung_turns_off_chunked_prefill_but_leaves_the_prefix_cache(tmp_path):
    rungs = {rung.name: rung for rung in ladder(job_of("gsm8k", "vllm"), "cpu", tmp_path)}
    assert "--no-enable-prefix-caching" in rungs["no-chunked-prefill"].server_args


def test_the_sanitizer_waits_for_the_engines_imports(tmp_path, monkeypatch):
    write_program(tmp_path / "compute-sanitizer", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    command = under_sanitizer(job_of("gsm8k", "vllm"), None).engine.command
    assert "--launch-timeout 0 vllm" in " ".join(command)


@pytest.mark.parametrize(
    ("takes_all", "own", "gib"),
    [
        (False, (), 20.24),
        (True, (), 22),
        (True, ("--num_gpu_blocks_override=9",), 20.24),
        (True, ("--gpu-memory-utilization", "0.5"), 11),
    ],
)
def test_a_cap_gives_the_share_that_the_build_would_take(takes_all, own, gib):
    build = Build((), None, "user", None, "unknown", takes_all_memory=takes_all)
    lease = SimpleNamespace(total_memory_bytes=[80 << 30])
    request = MemoryCap(22, None).scale(ServerRequest("m", own), "nvidia", lease, build)
    assert float(request.arguments[-1]) * 80 == pytest.approx(gib, abs=0.01)


def test_the_engines_programs_are_on_its_path(nightowl, tmp_path):
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm/__init__.py").touch()
    write_program(tmp_path / "bin/python", f'PYTHONPATH={tmp_path} exec {sys.executable} -S "$@"')
    write_program(tmp_path / "bin/its-ninja", "")
    engine = {"python": str(Path(tmp_path, "bin/python"))}

    attempt, _ = attempt_of(
        nightowl, {"kind": "command", "command": ["its-ninja"], "engine": engine}
    )

    assert (attempt.outcome, "PATH" in attempt.environment) == ("passed", False)
