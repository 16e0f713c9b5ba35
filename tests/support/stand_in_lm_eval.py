"""Runs Nightowl's lm-eval driver on a stand-in for lm-eval, which takes a minute to install.

Like the real one, it scores a null completion as a wrong answer.
"""

import json
import os
import runpy
import sys
import types
import urllib.request
from pathlib import Path

datasets = types.SimpleNamespace(
    load_dataset=lambda path, name=None: sys.exit("it would download"),
    DatasetDict=dict,
    Dataset=types.SimpleNamespace(from_list=list),
)


class Task:
    def __init__(self, name):
        self.name = name

    def get_config(self, key):
        return {"output_type": "generate_until" if self.name == "gsm8k" else "loglikelihood"}[key]

    def doc_to_text(self, doc):
        return f"Question: {doc['question']}\nAnswer:"


class TaskManager:
    def __init__(self, **_):
        self.all_tasks = ["gsm8k", "wikitext"]

    def load(self, names):
        return {"tasks": {name: Task(name) for name in names}}


def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return json.load(response)["choices"][0]


def generate(task, url, limit):
    docs = datasets.load_dataset(path="openai/gsm8k", name="main")["test"]
    rows = []
    for number, doc in enumerate(docs[:limit]):
        prompt = task.doc_to_text(doc)
        if "chat" in url:
            text = post(url, {"messages": [{"content": prompt}]})["message"]["content"] or ""
        else:
            text = post(url, {"prompt": prompt})["text"] or ""
        read = text.rpartition("#### ")[2]
        row = {"doc_id": number, "doc": doc, "target": doc["answer"], "resps": [[text]]}
        row |= {"filtered_resps": [read], "filter": "strict-match", "metrics": ["exact_match"]}
        row |= {"doc_hash": doc["question"], "prompt_hash": prompt, "target_hash": ""}
        rows.append(row | {"exact_match": float(doc["answer"].endswith(f"#### {read}"))})
    score = sum(row["exact_match"] for row in rows) / len(rows)
    return {"exact_match,strict-match": score}, rows, len(docs)


def simple_evaluate(tasks, model_args, **options):
    (task,), url = tasks, model_args["base_url"]
    noted = {"model_args": model_args, "environment": dict(os.environ), **options}
    Path("lm-eval-call.json").write_text(json.dumps(noted, default=str))
    if cause := os.environ.get("STAND_IN_ERROR"):
        raise ValueError(cause)
    if task.name == "gsm8k":
        scores, rows, available = generate(task, url, options["limit"])
    else:
        values = post(url, {"prompt": "a b c", "echo": True})["logprobs"]["token_logprobs"]
        scores, rows, available = {"bits_per_byte,none": -values[1]}, [], 1
    directions = {"exact_match": "STAND_IN_COST" not in os.environ, "bits_per_byte": False}
    return {
        "results": {task.name: {"alias": task.name, **scores}},
        "samples": {task.name: rows},
        "higher_is_better": {task.name: directions},
        "n-samples": {task.name: {"original": available}},
    }


if __name__ == "__main__":
    sys.modules["datasets"] = datasets
    sys.modules["lm_eval"] = types.SimpleNamespace(simple_evaluate=simple_evaluate, __version__="0")
    sys.modules["lm_eval.tasks"] = types.SimpleNamespace(TaskManager=TaskManager)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
