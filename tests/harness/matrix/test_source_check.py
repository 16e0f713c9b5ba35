"""`doctor --source`, on a tree in vLLM's layout. tests/real/ has the real ones."""

import pytest

from harness.engine.vllm_dialect import METRICS, ROUTES, VLLM
from tests.support.engines import GSM8K_CONFIG, write_matrix

OPTIONS = ["--gpu-memory-utilization", "--enforce-eager", "--async-scheduling", "--dtype"]
OPTIONS += ["--enable-prefix-caching", "--enable-chunked-prefill", "--disable-custom-all-reduce"]
OPTIONS += ["--attention-backend", "--trust-remote-code", "--compilation-config"]
NAMES = [*VLLM.variables("cpu", "", 1), "VLLM_USE_X", *METRICS]
TREE = {
    "pyproject.toml": '[project]\nrequires-python = ">=3.11,<4"',
    "vllm/envs.py": 'os.getenv("VLLM_PROCESS_NAME_PREFIX", "VLLM")\n'
    + "".join(f'"{name}"\n' for name in NAMES),
    "vllm/engine/arg_utils.py": "".join(f'group.add_argument("{name}")\n' for name in OPTIONS),
    "vllm/entrypoints/common/cli_args.py": "class FrontendArgs:\n    host: str\n    port: int",
    "vllm/entrypoints/routes.py": "".join(f'@router.post(\n"{route}")\n' for route in ROUTES),
    "vllm/platforms/rocm.py": 'logger.info(\n"Using %s backend " "(selected via a flag)", name)',
    "vllm/worker.py": 'logger.info_once("Available KV cache memory: %s GiB", left)',
    "tests/test_rope.py": 'MODELS = ["GLM-4.1V"]\ndef test_rope(): ...',
    "tests/evals/gsm8k/test_gsm8k_correctness.py": 'eval_config.get("seed", 42)',
}
ARGUMENTS = "--attention_backend=TRITON_ATTN --dtyp half --compilation-config.mode 3 -O3"
CHECKS = {
    "load": {"kind": "load", "model": "m", "server_args": ARGUMENTS, "env": {"VLLM_USE_X": "1"}},
    "rope": {"kind": "pytest", "tests": "tests/test_rope.py::test_rope -k GLM-4.1V"},
    "maths": {"kind": "gsm8k", "config": GSM8K_CONFIG},
    "other": {
        "kind": "load",
        "model": "m",
        "server_args": "--ctx-size 9",
        "engine": {"kind": "command", "command": ["llama-server", "{port}", "{args}"]},
    },
}


@pytest.fixture
def doctor(quick, tmp_path):
    lanes = {"amd": {"vendor": "amd"}, "cpu": {"vendor": "cpu", "ci": {"wheel": True}}}
    write_matrix(tmp_path, {name: c | {"lanes": ["amd"]} for name, c in CHECKS.items()}, lanes)

    def run(old="", new="", *options):
        for name, text in TREE.items():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / name).write_text(text.replace(old, new))
        return quick("doctor", "--source", "source", *options)

    return run


def test_a_source_that_fits(doctor):
    assert "no mismatches between this source, Nightowl and 3 checks" in doctor().out


@pytest.mark.parametrize(
    ("old", "new", "kind", "checks"),
    [
        ("--attention-backend", "--attention-back-end", "option", ["load"]),
        ("--async-scheduling", "--overlap", "option", []),
        ("VLLM_USE_X", "VLLM_USE_Y", "variable", ["load"]),
        ("/wake_up", "/wake", "route", []),
        ("vllm:num_preemptions", "vllm:evictions", "metric", []),
        ("logger.info(", "logger.debug(", "log line", ["load"]),
        ("Available KV", "Free KV", "log line", ["load", "maths"]),
        ("def test_rope", "def test_rotary", "test", ["rope"]),
        ("GLM-4.1V", "Qwen", "test", ["rope"]),
        ('"seed"', '"expect_speed"', "config key", ["maths"]),
        (">=3.11,<4", ">=3.99", "wheel", []),
    ],
)
def test_each_change_upstream_is_one_mismatch(doctor, old, new, kind, checks):
    result = doctor(old, new, "--json")
    (found,) = result.json["source"]["mismatches"]
    assert (result.status, found["kind"], found["checks"]) == (0, kind, checks)


def test_a_folder_that_is_not_vllms(quick):
    result = quick("doctor", "--source", ".")
    assert (result.status, "has no vllm/envs.py" in result.err) == (2, True)
