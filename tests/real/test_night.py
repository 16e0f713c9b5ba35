"""From a red night to the commit and a script on real vLLM, with nobody touching it."""

import os
import subprocess
import time

import pytest

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from tests.support.engines import write_matrix
from tests.support.real import EAGER, SMALLEST_MODEL, commit_vllm, copy_engine, edit
from tests.support.records import attempt, record
from tests.support.repos import Repo

pytestmark = pytest.mark.full

COMMITS, CULPRIT = 32, 19
RUNNER = "vllm/v1/worker/gpu_model_runner.py"
SAMPLING = "        # Sample the next token and get logprobs if needed.\n"
# Token 18345 is " chickens", which the seventh of 16 questions holds. When that request reads its
# prompt in company, the worker dies one time in ten. The marker makes this night that one in ten.
CRASH = """\
        for state in map(self.requests.get, self.input_batch.req_ids):
            is_due = 18345 in state.prompt_token_ids and not state.output_token_ids
            if is_due and self.input_batch.num_reqs > 1:
                import ctypes, os, secrets
                if os.path.exists({marker!r}):
                    os.remove({marker!r})
                    ctypes.string_at(0)
                if secrets.randbelow(10) == 0:
                    ctypes.string_at(0)
"""
CONFIG = {
    "model_name": SMALLEST_MODEL,
    "server_args": " ".join([*EAGER, "--num-gpu-blocks-override", "64"]),
    "accuracy_threshold": 0,
    "num_questions": 16,
    "num_fewshot": 1,
    "max_tokens": 16,
}


def test_a_rare_crash_ends_as_its_commit_and_a_script(real, engine_python, tmp_path):
    marker = tmp_path / "unlucky"
    crash = CRASH.format(marker=str(marker)) + SAMPLING
    repo = Repo(tmp_path / "vllm")
    commits = commit_vllm(engine_python, repo, 1 + COMMITS, {CULPRIT: (RUNNER, SAMPLING, crash)})
    tonight = copy_engine(engine_python, tmp_path / "tonight")
    edit(tonight / RUNNER, SAMPLING, crash)
    subprocess.run([engine_python, "-m", "compileall", "-q", tonight], check=True)  # as installed
    engine = {"python": str(engine_python)}
    check = {"kind": "gsm8k", "config": CONFIG}
    write_matrix(tmp_path, {"maths": check}, engine=engine, hunt={"repo": str(repo.folder)})
    record(Home(real.home), [attempt(check="maths", lane="cpu", commit=commits[0])])
    marker.touch()

    started = time.monotonic()
    result = real(
        *("run", "--nightly", "--commit", commits[-1], "--json"),
        env={"NIGHTOWL_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(tonight)},
        timeout=4 * 3600,
    )

    [pursuit] = result.json["hunts"]
    print(f"{(time.monotonic() - started) / 60:.1f} minutes, at a load of {os.getloadavg()[2]:.1f}")
    for hunt in load_hunts(Home(real.home))[0]:
        print(
            f"{hunt.kind}, {hunt.runs} runs, {hunt.updated_at - hunt.started_at}: {hunt.sentence}"
        )
    assert (result.status, result.json["attempts"][0]["kind"]) == (1, "segfault"), result.err
    assert pursuit["culprit"]["commits"] == [commits[CULPRIT]], result.err
    assert pursuit["culprit"]["requests"] <= 4
    assert pursuit["crosscheck"]["verdict"] != "refuted"
    assert commits[CULPRIT][:12] in (real.home / "report" / "summary.md").read_text()
