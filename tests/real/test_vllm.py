"""The main job on real vLLM."""

import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from flaky_tracker.home import Home
from tests.support.cli import REPOSITORY, finish
from tests.support.engines import living, wait_until
from tests.support.real import HAS_4_BIT_KERNEL, LLAMA, MATRIX, ROTARY_FLIP, copy_engine, edit


def copy_of_the_project(folder):
    """What a clone would hold, with the changes that are not committed yet."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    return folder


@pytest.mark.real
def test_make_nightly_on_a_fresh_clone_with_an_empty_cache(real, tmp_path, capsys):
    clone, cache = copy_of_the_project(tmp_path / "clone"), tmp_path / "cache"
    env = real.env | {"NIGHTOWL_CACHE": str(cache), "HF_HOME": str(cache / "models")}
    env |= {"UV_CACHE_DIR": str(cache / "uv"), "PIP_NO_CACHE_DIR": "1"}
    del env["NIGHTOWL_HOME"]
    # A new seed may find a new bug of vLLM's, which is a night's job and not this test's.
    entry = "  traffic-smollm2: &traffic\n"
    edit(clone / "ci/matrix.yaml", entry, f"{entry}    seed: 839262229\n")

    started = time.monotonic()
    done = subprocess.run(["make", "nightly"], cwd=clone, env=env, capture_output=True, text=True)
    with capsys.disabled():
        print(f"\n{done.stdout}`make nightly` took {time.monotonic() - started:.0f} s")
    shutil.rmtree(cache)

    assert done.returncode == 0, done.stderr
    assert "Passed on cpu at v0.32.0" in done.stdout
    assert "not verified: memory freed" in done.stdout
    (bundle,) = Home(clone / ".nightowl").bundles()
    attempts = {attempt.config["kind"]: attempt for attempt in bundle.attempts()}
    assert attempts.keys() == {"command", "gsm8k", "logprobs", "load", "sleep_wake", "traffic"}
    assert {attempt.outcome for attempt in attempts.values()} == {"passed"}
    assert attempts["gsm8k"].metrics["output_tokens"] > 0
    assert attempts["logprobs"].metrics["context_tokens"] == 2047
    assert {step.status for step in attempts["logprobs"].steps} == {"verified"}
    assert len(attempts["gsm8k"].model.revision) == 40
    assert not attempts["logprobs"].engine.fresh
    loaded, *generating = attempts["load"].steps
    assert (loaded.status, "awq" in loaded.detail) == ("verified", True)
    assert {s.status for s in generating} == {"verified" if HAS_4_BIT_KERNEL else "not_verified"}
    assert (clone / ".nightowl" / "report" / "index.html").is_file()


@pytest.mark.real
def test_sigsegv_to_the_worker_in_the_middle_of_gsm8k(real, engine_python):
    process = real.start("run", "gsm8k-smollm2", "--matrix", MATRIX, "--json")

    def has_answered():
        assert process.poll() is None, process.communicate()
        logs = real.home.glob("bundles/*/logs/*/engine.log")
        return any('"POST /v1/completions HTTP/1.1" 200' in log.read_text() for log in logs)

    wait_until(has_answered, 900)
    tree = psutil.Process(process.pid).children(recursive=True)
    (worker,) = [member for member in tree if member.name().startswith("VLLM::Worker")]
    os.kill(worker.pid, signal.SIGSEGV)
    result = finish(process, timeout=30)

    (attempt,) = result.json["attempts"]
    assert (result.status, attempt["outcome"], attempt["kind"]) == (1, "failed", "segfault")
    assert "accuracy" not in attempt["metrics"]
    assert not living(member.pid for member in tree)


@pytest.mark.full
def test_a_flipped_rotary_style_fails_the_logprobs_check(real, engine_python, tmp_path):
    copy = copy_engine(engine_python, tmp_path / "engine")
    edit(copy / LLAMA, *ROTARY_FLIP)

    arguments = ["logprobs-smollm2", "--matrix", MATRIX, "--engine", engine_python, "--json"]
    result = real("run", *arguments, env={"PYTHONPATH": str(copy)}, timeout=900)

    (attempt,) = result.json["attempts"]
    assert (result.status, attempt["outcome"], attempt["kind"]) == (1, "failed", "accuracy")
    assert attempt["metrics"]["nll"] > attempt["config"]["expected_nll"] + 1
