"""Checks on the gated engine, their faults and their baselines."""

import json
import shlex
import sys
from pathlib import Path

from harness.baselines.accept import make_baseline
from harness.baselines.files import baseline_path, write_baseline
from harness.baselines.measurements import read_measurement
from tests.support.attempts import attempt_of
from tests.support.engines import GSM8K_CONFIG, SCRIPTED_ENGINE, scripted

GATED_ENGINE = Path(__file__).with_name("gated_engine.py")
WORKLOAD = {"num_prompts": 2, "concurrency": 2, "output_tokens": 4, "input_tokens": 8, "rounds": 3}


def gated(folder, *options):
    engine = scripted(folder, *options)
    command = [str(GATED_ENGINE) if w == str(SCRIPTED_ENGINE) else w for w in engine["command"]]
    return engine | {"command": command}


def maths(folder, **config):
    """Forty sums, with a threshold that only the loss of half of them would miss."""
    config = GSM8K_CONFIG | {"num_questions": 40, "accuracy_threshold": 0.58} | config
    return {"kind": "gsm8k", "config": config, "engine": gated(folder)}


def drift(folder, **keys):
    return {"kind": "logprobs", "model": "scripted", "engine": gated(folder), **keys}


def speed(folder, **keys):
    return {"kind": "throughput", "model": "scripted", "engine": gated(folder), **WORKLOAD, **keys}


def set_faults(folder, **faults):
    folder.mkdir(exist_ok=True)
    (folder / "faults.json").write_text(json.dumps(faults))


def run_with(nightowl, check, env=None, **faults):
    """One attempt and its bundle."""
    set_faults(nightowl.folder / "ci", **faults)
    return attempt_of(nightowl, check, env=env)


def pin(nightowl, *runs, allow_failed=False):
    candidates = [(attempt, read_measurement(attempt, bundle)) for attempt, bundle in runs]
    baseline = make_baseline(candidates, allow_failed=allow_failed)
    path = baseline_path(nightowl.folder / "ci" / "matrix.yaml", baseline.check, baseline.lane)
    write_baseline(path, baseline)
    return path


def lines_of(attempt, bundle, log):
    return [json.loads(line) for line in bundle.log_path(attempt, log).read_text().splitlines()]


def lm_eval_config(task="gsm8k", metric="exact_match,strict-match", value=0.5, **keys):
    tasks = [{"name": task, "metrics": [{"name": metric, "value": value}]}]
    return {"model_name": "scripted", "tasks": tasks, "limit": 40, "num_fewshot": 0, **keys}


def stand_in_lm_eval(folder):
    """The environment in which Nightowl takes the stand-in for the user's own lm-eval."""
    program, script = folder / "lm-eval-python", Path(__file__).with_name("stand_in_lm_eval.py")
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", str(script)])} "$@"\n')
    program.chmod(0o755)
    return {"NIGHTOWL_LM_EVAL": str(program)}
