"""Call lm-eval as vLLM's runner does, but against a server. Usage: python driver.py ORDER.json

It runs in lm-eval's own Python, and imports nothing of Nightowl.
"""

import contextlib
import difflib
import json
import sys
from pathlib import Path
from typing import Any

_KEPT = ("doc_id", "doc", "target", "resps", "filtered_resps", "filter")
_HASHES = ("doc_hash", "prompt_hash", "target_hash")


class WrongConfigError(Exception):
    pass


def serve_gsm8k_from(rows: dict[str, list[dict[str, str]]]) -> None:
    """Every task that is built on GSM8K gets these rows instead of a download."""
    import datasets

    load = datasets.load_dataset

    def load_dataset(path: str, name: str | None = None, **options: Any) -> Any:
        if path in ("openai/gsm8k", "gsm8k") and name == "main":
            splits = {split: datasets.Dataset.from_list(part) for split, part in rows.items()}
            return datasets.DatasetDict(splits)
        return load(path, name, **options)

    datasets.load_dataset = load_dataset


def model_for(order: dict[str, Any], tasks: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Only scoring a given text needs a tokenizer here. Otherwise the server's own is used."""
    arguments = {
        "model": order["model"],
        "base_url": f"{order['url']}/v1/completions",
        "num_concurrent": order["concurrency"],
        "timeout": order["timeout"],
        "max_length": order["max_length"],
        "max_retries": 1,  # which counts the first try
        "tokenizer_backend": "none",
    }
    if any(task.get_config("output_type") != "generate_until" for task in tasks.values()):
        return "local-completions", arguments | {
            "tokenizer_backend": "huggingface",
            "tokenizer": order["tokenizer"],
            "trust_remote_code": order["trust_remote_code"],
            "add_bos_token": not order["chat"],  # a chat template has its own
        }
    if order["chat"]:
        chat_url = f"{order['url']}/v1/chat/completions"
        return "local-chat-completions", arguments | {"base_url": chat_url}
    return "local-completions", arguments


def sample_of(name: str, subtask: str, task: Any, row: dict[str, Any]) -> dict[str, Any]:
    question = ""
    with contextlib.suppress(Exception):  # a task's own code may need the images, now hashed
        question = str(task.doc_to_text(row["doc"]))
    scores = {f"{metric},{row['filter']}": row[metric] for metric in row["metrics"]}
    kept = {key: row[key] for key in (*_KEPT, *_HASHES)}
    return {"task": name, "subtask": subtask, "question": question, "scores": scores, **kept}


def evaluate(order: dict[str, Any], manager: Any, name: str, samples: Any) -> dict[str, Any]:
    import lm_eval

    loaded = manager.load([name])
    tasks, groups = loaded["tasks"], loaded.get("groups", {})
    model, arguments = model_for(order, tasks)
    results = lm_eval.simple_evaluate(
        model=model,
        model_args=arguments,
        tasks=[groups[name]] if name in groups else list(tasks.values()),
        task_manager=manager,
        num_fewshot=order["num_fewshot"],
        limit=order["limit"],
        apply_chat_template=order["chat"],
        fewshot_as_multiturn=order["fewshot_as_multiturn"],
        gen_kwargs=order["gen_kwargs"],
        bootstrap_iters=0,
    )
    for subtask, rows in results["samples"].items():
        for row in rows:
            sample = sample_of(name, subtask, tasks[subtask], row)
            samples.write(json.dumps(finite(sample)) + "\n")
    directions = results["higher_is_better"].get(name) or {}
    scores = finite(results["results"].get(name, {}))
    return {
        "scores": {k: v for k, v in scores.items() if "," in k and isinstance(v, int | float)},
        "lower_is_better": [metric for metric, higher in directions.items() if higher is False],
        "available": max(counts["original"] for counts in results["n-samples"].values()),
    }


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def finite(value: Any) -> Any:
    """As plain JSON, which has no NaN."""
    return json.loads(json.dumps(value, default=plain), parse_constant=lambda _: None)


def run(order: dict[str, Any]) -> dict[str, Any]:
    import lm_eval
    from lm_eval.tasks import TaskManager

    if order["gsm8k"]:
        serve_gsm8k_from(order["gsm8k"])
    # Tasks that make their own data, such as RULER, look for the tokenizer here.
    metadata = {"pretrained": order["tokenizer"]}
    manager = TaskManager(include_path=order["include_path"], metadata=metadata)
    for name in order["tasks"]:
        if name not in manager.all_tasks:
            close = difflib.get_close_matches(name, manager.all_tasks, n=1)
            hint = f'; did you mean "{close[0]}"?' if close else ""
            raise WrongConfigError(f'lm-eval has no task "{name}"{hint}')
    with Path(order["samples"]).open("w", encoding="utf-8") as samples:
        tasks = {name: evaluate(order, manager, name, samples) for name in order["tasks"]}
    return {"version": lm_eval.__version__, "tasks": tasks}


def main() -> None:
    order = json.loads(Path(sys.argv[1]).read_bytes())
    report = Path(order["report"])
    try:
        report.write_text(json.dumps(run(order), indent=1))
    except Exception as error:
        is_ours = isinstance(error, WrongConfigError)
        cause = str(error) if is_ours else f"lm-eval failed: {type(error).__name__}: {error}"
        report.write_text(json.dumps({"error": " ".join(cause.split())[:500]}))
        raise


if __name__ == "__main__":
    main()
