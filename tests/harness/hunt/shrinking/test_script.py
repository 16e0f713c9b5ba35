import ast
import subprocess
import sys
from collections import Counter

import pytest

from evals.traffic.rules import CLAIMS
from evals.traffic.rules.witness import Noise
from evals.traffic.trace_file import TracedFault
from harness.hunt.shrinking.script import script_for
from tests.support.toy_engine import serving
from tests.support.traces import request, trace, violation

NOISE = Noise(0.001, top=20)
CRASH = TracedFault(signature="", title="it broke", kind="unknown")
IDS = {"return_token_ids": True}


def run_script(folder, text, url):
    (folder / "reproduce.py").write_text(text)
    command = [sys.executable, "-IS", "reproduce.py", url]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_every_rule_makes_a_whole_script_of_the_standard_library(tmp_path):
    for rule in CLAIMS:
        text = script_for(trace([request(1)], violation(f"{rule}: so")), "vllm serve m", NOISE)
        (tmp_path / f"{rule}.py").write_text(text)
        imports = [
            line.split()[1] for line in text.splitlines() if line.startswith(("import", "from"))
        ]
        assert {name.partition(".")[0] for name in imports} <= sys.stdlib_module_names
        defined = Counter(
            getattr(node, "name", None) or ast.unparse(node).partition(" =")[0]
            for node in ast.parse(text).body
        )
        assert defined.most_common(1)[0][1] == 1, "two modules of the rules share a name"
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    done = subprocess.run(lint, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("planted", "fault", "sent"),
    [
        ("penalty-kills", CRASH, request(1, frequency_penalty=1)),
        (
            "decode-scale",
            violation("score: a decoded token scores otherwise alone and cold"),
            request(1, logprobs=1, return_tokens_as_token_ids=True, **IDS),
        ),
        (
            "leaks",
            violation("cache: the cache is not given back"),
            request(1, timing={"hang_up_chunks": 1}, max_tokens=200, stream=True),
        ),
    ],
)
def test_a_script_exits_1_with_the_fault_and_0_without(tmp_path, planted, fault, sent):
    text = script_for(trace([sent], fault), "vllm serve toy", NOISE)
    with serving() as engine:
        assert run_script(tmp_path, text, engine.url).returncode == 0
        engine.faults.add(planted)
        done = run_script(tmp_path, text, engine.url)
    assert (done.returncode, done.stderr) == (1, "")
    assert run_script(tmp_path, text, engine.url).returncode == 2  # since nothing answers there


def test_prompts_titles_and_arguments_stay_text(tmp_path):
    words = "'''\"\"\"\\\r\n\x0c{0}\u2028open('ran', 'w')\n# \0é"
    fault = TracedFault(signature="", title=words, kind="unknown")
    text = script_for(trace([request(1, prompt=words)], fault, model=words), words, NOISE)
    with serving() as engine:
        assert run_script(tmp_path, text, engine.url).returncode == 0
    assert engine.bodies[0]["prompt"] == words
    assert not (tmp_path / "ran").exists()
