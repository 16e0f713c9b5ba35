"""The gates on real vLLM: fifteen engine starts, fourteen of them of the smallest model."""

import json
import subprocess

import pytest
import yaml

from evals.gates.drift import DEFAULT_FLOOR
from evals.traffic.trace_file import read_trace
from harness.engine.lm_eval_install import lm_eval_python
from tests.support.engines import write_matrix, write_sums
from tests.support.gates import gated, lm_eval_config, set_faults
from tests.support.real import LLAMA, MATRIX, RealServer, copy_engine, edit, real_nightowl
from tests.support.repos import Repo

pytestmark = pytest.mark.full

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What an lm-eval config asks for, so that the drift check can share its server.
ARGUMENTS = ["--max-model-len", "512", "--enforce-eager", "--allow-deprecated-quantization"]
DRIFT = {"kind": "logprobs", "model": MODEL, "server_args": ARGUMENTS}
SCALED = ("self.scaling = self.head_dim**-0.5", "self.scaling = 1.05 * self.head_dim**-0.5")
STEP = "        if get_pp_group().is_first_rank:\n            if inputs_embeds is not None:"
DELAYED = (STEP, f"        __import__('time').sleep(0.5)\n{STEP}")
SCORES = {"gsm8k": "exact_match,flexible-extract", "larger": "acc,none"}
LIMIT = 16
MINUTES = 60


def write_tasks(folder):
    """`larger` is scored by log-likelihood. `sums` is how lm-eval alone reads local GSM8K files."""
    folder.mkdir()
    pairs = [(n * 37 % 89, n * 53 % 97 + 1) for n in range(1, 41)]
    rows = [{"a": a, "b": b, "choices": [str(a), str(b)], "gold": int(b > a)} for a, b in pairs]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    larger = {
        "task": "larger",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "rows.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "The larger of {{a}} and {{b}} is",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    (folder / "larger.yaml").write_text(yaml.safe_dump(larger))
    python = lm_eval_python(print)
    sums = write_sums(folder.parent / "gsm8k")
    files = {split: str(sums / f"{split}.jsonl") for split in ("train", "test")}
    local = {
        "include": str(next(python.parents[1].glob("lib/*/*/lm_eval/tasks/gsm8k/gsm8k.yaml"))),
        "task": "sums",
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": files},
    }
    (folder / "sums.yaml").write_text(yaml.safe_dump(local))
    return python


def attempts_of(nightowl, *arguments, **options):
    result = nightowl(*arguments, "--json", timeout=30 * MINUTES, **options)
    assert "attempts" in result.json, result.err
    print(result.err)
    return {attempt["check"]: attempt for attempt in result.json["attempts"]}, result.json


@pytest.fixture(scope="module")
def healthy(tmp_path_factory, engine_python):
    """Two healthy starts: one for the baseline and for lm-eval alone, and one under Nightowl."""
    folder = tmp_path_factory.mktemp("gates")
    nightowl = real_nightowl(folder)
    nightowl.env["NIGHTOWL_GSM8K_DIR"] = str(folder / "gsm8k")
    python = write_tasks(folder / "tasks")
    with RealServer(folder, ARGUMENTS) as server:
        url = server.url
        write_matrix(folder, {"drift": DRIFT | {"engine": {"kind": "url", "url": url}}})
        first = attempts_of(nightowl, "run")[0]["drift"]
        model = f"model={MODEL},base_url={url}/v1/completions,tokenizer_backend=huggingface"
        command = [python, "-m", "lm_eval", "--model", "local-completions", "--model_args", model]
        command += ["--tasks", "sums,larger", "--include_path", folder / "tasks", "--limit", LIMIT]
        command += ["--num_fewshot", 2, "--gen_kwargs", "max_gen_toks=12", "--log_samples"]
        command += ["--output_path", folder / "direct"]
        subprocess.run(list(map(str, command)), env=nightowl.env, cwd=folder, check=True)
    assert nightowl("baseline", "accept", first["id"]).status == 0
    config = {
        "model_name": MODEL,
        "tasks": [{"name": n, "metrics": [{"name": m, "value": 0}]} for n, m in SCORES.items()],
        "limit": LIMIT,
        "num_fewshot": 2,
        "max_model_len": 512,
        "gen_kwargs": "max_gen_toks=12",
        "include_path": "tasks",
        "max_concurrency": 1,  # as in the direct call: what shares a batch changes the rounding
    }
    (folder / "lm.yaml").write_text(yaml.safe_dump(config))
    write_matrix(folder, {"lm": {"kind": "lm_eval", "config": "../lm.yaml"}, "drift": DRIFT})
    return nightowl, *attempts_of(nightowl, "run")


def test_lm_eval_gives_the_same_scores_as_when_called_directly(healthy):
    nightowl, attempts, result = healthy
    direct = nightowl.folder / "direct"
    theirs = json.loads(next(direct.glob("*/results_*.json")).read_text())["results"]
    samples = (nightowl.folder / result["bundle"] / attempts["lm"]["logs"]["samples"]).read_text()

    assert attempts["lm"]["outcome"] == "passed"
    for task, direct_name in (("gsm8k", "sums"), ("larger", "larger")):
        score = attempts["lm"]["metrics"][f"{task}/{SCORES[task]}"]
        print(task, score, theirs[direct_name][SCORES[task]])
        assert score == theirs[direct_name][SCORES[task]]
        rows = next(direct.glob(f"*/samples_{direct_name}_*")).read_text().splitlines()
        ours = [row for row in map(json.loads, samples.splitlines()) if row["task"] == task]
        # A score of nothing would be equal too, so the prompts and the answers are compared.
        for mine, row in zip(ours, map(json.loads, rows), strict=True):
            assert mine["prompt_hash"] == row["prompt_hash"]
            assert task == "larger" or mine["resps"] == row["resps"]
    assert 0 < theirs["larger"]["acc,none"] < 1


def test_lm_eval_itself_on_a_group_as_chat_and_with_null_answers(real, tmp_path, journal):
    """On the scripted engine, since a sound vLLM gives no null."""
    real.env["NIGHTOWL_GSM8K_DIR"] = str(write_sums(tmp_path / "gsm8k"))
    real.env["NIGHTOWL_LOCK_DIR"] = str(tmp_path / "locks")  # it need not wait for the CPU
    mean = {"metric": "exact_match", "filter_list": "strict-match"}
    group = {"group": "gsm8k_group", "task": ["gsm8k"], "aggregate_metric_list": [mean]}
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "group.yaml").write_text(yaml.safe_dump(group))
    chat = {"apply_chat_template": True, "fewshot_as_multiturn": True, "num_fewshot": 1}
    config = lm_eval_config("gsm8k_group", include_path=str(tmp_path / "tasks"), **chat)
    faults = {"sound": (), "null": ("--fault", "null", "--fault-after", 39)}
    checks = {
        name: {"kind": "lm_eval", "config": config, "engine": gated(tmp_path, *options)}
        for name, options in faults.items()
    }
    write_matrix(tmp_path, checks)
    set_faults(tmp_path / "ci", wrong=[1, 2])

    attempts, result = attempts_of(real, "run")

    assert (attempts["sound"]["outcome"], attempts["sound"]["metrics"]["correct"]) == ("passed", 38)
    assert attempts["null"]["message"] == "the server gave a null completion"
    assert len(journal.requests()[0]["body"]["messages"]) == 3
    trace = read_trace(real.folder / result["bundle"] / attempts["null"]["logs"]["trace"])
    assert [len(each.body["messages"]) for each in trace.requests] == [3] * 40


def test_a_healthy_rerun_passes_the_drift_gate(healthy):
    attempt = healthy[1]["drift"]
    assert (attempt["outcome"], attempt["metrics"]["drift_limit"]) == ("passed", DEFAULT_FLOOR)


def test_float32_passes_the_drift_gate(healthy):
    nightowl = healthy[0]
    arguments = [*ARGUMENTS, "--dtype", "float32"]
    write_matrix(nightowl.folder, {"drift": DRIFT | {"server_args": arguments}})
    attempt = attempts_of(nightowl, "run")[0]["drift"]
    assert attempt["outcome"] == "passed"
    assert attempt["metrics"]["drift"] > 0.001, "the precision did not change"


def test_attention_scaled_by_5_percent_fails_the_drift_gate(healthy, engine_python, tmp_path):
    nightowl = healthy[0]
    edit(copy_engine(engine_python, tmp_path) / LLAMA, *SCALED)
    write_matrix(nightowl.folder, {"drift": DRIFT})
    attempt = attempts_of(nightowl, "run", env={"PYTHONPATH": str(tmp_path)})[0]["drift"]
    assert (attempt["outcome"], attempt["kind"]) == ("failed", "accuracy")
    assert "drifted" in attempt["message"]
    assert "diverged" in attempt["logs"]
    # The mean likelihood, which is all that a check has without a baseline, barely moves.
    assert attempt["metrics"]["nll"] == pytest.approx(attempt["metrics"]["baseline_nll"], abs=0.03)


@pytest.fixture(scope="module")
def commits(tmp_path_factory, engine_python):
    repo = Repo(copy_engine(engine_python, tmp_path_factory.mktemp("vllm")))
    sound = repo.commit("The release", {".gitignore": "*\n!*/\n!*.py\n"})
    edit(repo.folder / LLAMA, *DELAYED)
    return repo.folder, sound, repo.commit("Wait in every step")


@pytest.mark.parametrize("is_delayed", [True, False], ids=["a delay per step", "itself"])
def test_compare_marks_only_a_real_delay_as_worse(real, commits, is_delayed):
    repo, sound, delayed = commits
    workload = {"input_tokens": 16, "output_tokens": 6, "num_prompts": 2, "concurrency": 2}
    write_matrix(real.folder, {"speed": DRIFT | {"kind": "throughput", "rounds": 4, **workload}})
    ends = ("--before", sound, "--after", delayed if is_delayed else sound)
    # On a busy host, two starts a side leave even a sevenfold slowdown undecided.
    rounds = ("--rounds", 3 if is_delayed else 2)

    result = real("compare", "--repo", repo, *ends, *rounds, "--json", timeout=30 * MINUTES)

    print(result.json.get("markdown"), result.err)
    marks = {row["measure"]: row["verdict"] for row in result.json["rows"]}
    assert set(marks) == {"output rate", "time to first token", "time per token"}
    if is_delayed:
        assert (result.status, marks["time per token"]) == (1, "worse")
    else:
        assert "worse" not in marks.values()


def test_smollm2_scores_near_its_published_48_percent(real, reference_data):
    env = {"NIGHTOWL_GSM8K_DIR": str(reference_data / "gsm8k")}
    attempts, _ = attempts_of(real, "run", "gsm8k-smollm2-1.7b", "--matrix", MATRIX, env=env)
    attempt = attempts["gsm8k-smollm2-1.7b"]
    assert attempt["outcome"] == "passed"
    assert attempt["metrics"]["accuracy_low"] < 0.482 < attempt["metrics"]["accuracy_high"]
