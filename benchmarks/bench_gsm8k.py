"""All of GSM8K against a server that answers at once: `nightowl eval` beside lm-eval itself.

Both are timed from outside, start-up included, with the same concurrency and five shots.
"""

import asyncio
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from evals.gsm8k.sources import load_gsm8k
from harness.engine.lm_eval_install import lm_eval_python

CONCURRENCY = 100
RUNS = 3
_ANSWER = b'{"choices": [{"index": 0, "text": " It is 18.\\n#### 18", "finish_reason": "stop"}]}'
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"


class InstantServer:
    def __init__(self) -> None:
        self.completions = 0
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._talk, "127.0.0.1", backlog=999))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                length = head.partition(b"content-length:")[2].partition(b"\r")[0]
                await reader.readexactly(int(length or 0))
                self.completions += head.startswith(b"post")
                writer.write(_RESPONSE % (len(_ANSWER), _ANSWER))


def commands(folder: Path, url: str) -> tuple[dict[str, list[object]], int]:
    dataset, python = load_gsm8k(), lm_eval_python(lambda doing: None)
    files = {split: str(folder / f"{split}.jsonl") for split in ("train", "test")}
    for split, path in files.items():
        rows = (json.dumps(asdict(problem)) + "\n" for problem in getattr(dataset, split))
        Path(path).write_text("".join(rows))
    config = {"model_name": "instant", "accuracy_threshold": 0, "num_questions": len(dataset.test)}
    config |= {"num_fewshot": 5, "max_concurrency": CONCURRENCY}
    (folder / "config.yaml").write_text(json.dumps(config))
    stock = next(python.parents[1].glob("lib/*/*/lm_eval/tasks/gsm8k/gsm8k.yaml"))
    task = {"include": str(stock), "task": "gsm8k_local", "dataset_path": "json"}
    task |= {"dataset_name": None, "dataset_kwargs": {"data_files": files}}
    (folder / "tasks").mkdir()
    (folder / "tasks" / "local.yaml").write_text(json.dumps(task))
    model = f"model=instant,base_url={url}/v1/completions,tokenizer_backend=none"
    theirs = [python, "-m", "lm_eval", "--model", "local-completions", "--tasks", "gsm8k_local"]
    theirs += ["--model_args", f"{model},num_concurrent={CONCURRENCY}", "--include_path", "tasks"]
    theirs += ["--log_samples", "--output_path", "results"]  # as Nightowl keeps every answer too
    ours = [Path(sys.executable).with_name("nightowl"), "eval", "config.yaml", "--url", url]
    return {"nightowl eval": [*ours, "--lane", "cpu"], "lm-eval": theirs}, len(dataset.test)


def timed(command: list[object], folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    own = {"NIGHTOWL_GSM8K_DIR": folder, "NIGHTOWL_HOME": folder / "home", "HF_HOME": folder / "hf"}
    environment = {**os.environ, **own}
    for name in ("NIGHTOWL_DATABASE_URL", "NIGHTOWL_MATRIX", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(after[:2]) - sum(before[:2])


def main() -> None:
    server = InstantServer()
    with tempfile.TemporaryDirectory() as name:
        programs, questions = commands(Path(name), server.url)
        times: dict[str, list[tuple[float, float]]] = {program: [] for program in programs}
        for _ in range(1 + RUNS):
            for program, command in programs.items():
                server.completions = 0
                times[program].append(timed(command, Path(name)))
                assert server.completions == questions, f"{program} did not ask each question once"
    print_header(
        f"{questions:,} questions, {CONCURRENCY} at a time; the median of {RUNS} runs in turn, "
        "after one that fills the caches",
        *("program", "seconds", "CPU seconds"),
    )
    medians = [
        [statistics.median(column) for column in zip(*runs[1:], strict=True)]
        for runs in times.values()
    ]
    for program, (seconds, cpu) in zip(programs, medians, strict=True):
        print_row(program, f"{seconds:.2f}", f"{cpu:.2f}")
    print_row("ratio", *(f"{theirs / ours:.1f}" for ours, theirs in zip(*medians, strict=True)))


if __name__ == "__main__":
    main()
