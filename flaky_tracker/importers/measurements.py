"""Read the JSON that lm-eval and `vllm bench` save. It holds numbers, and has no gate."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from flaky_tracker.importers.executions import ReportedExecution, digest
from flaky_tracker.importers.names import commit_name, shortened
from flaky_tracker.importers.source import Source
from nightowl_base.textfile import MIB
from nightowl_base.wording import printable

MAX_CHARACTERS = 256 * MIB  # `--save-detailed` keeps every token's time
_LM_EVAL = re.compile(
    r'\{\s*"results"\s*:\s*\{\s*"[^"]*"\s*:\s*\{[^{}]*"(?:alias|[^"]+,[^"]+)"\s*:'
)
# A key that only that mode of `vllm bench` writes, and the keys that measure.
_BENCHES = {
    "serve": ("num_prompts", r"\w+_(?:throughput|goodput)|(?:mean|median|p[\d.]+)_\w+_ms"),
    "throughput": ("elapsed_time", r"\w+_per_second"),
    "latency": ("avg_latency", r"avg_latency"),
}
# A sweep saves these side by side, so each value is a check of its own.
_WORKLOAD = ("label", "num_prompts", "num_requests", "request_rate", "max_concurrency")
_SPACE = re.compile(r"\s*")


def is_measurements(source: Source) -> bool:
    head = source.head.lstrip()
    is_bench = head.startswith("{") and any(
        f'"{key}":' in head and re.search(f'"(?:{measure})":', head)
        for key, measure in _BENCHES.values()
    )
    return bool(_LM_EVAL.match(head)) or (is_bench and '"outcome":' not in head)


def read_measurements(source: Source) -> Iterator[ReportedExecution]:
    for line, saved in _objects(source):
        try:
            yield from _lm_eval(saved) if "results" in saved else [_bench(saved, source)]
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError, OSError) as error:
            raise source.error(
                f"is not as lm-eval or `vllm bench` saves it: {error}", line
            ) from None


def _objects(source: Source) -> Iterator[tuple[int, Any]]:
    """`--append-result` puts several in one file. Python writes NaN, so its own reader is used."""
    chunks, size = [], 0
    for chunk in source.chunks():
        if (size := size + len(chunk)) > MAX_CHARACTERS:
            raise source.error(f"is larger than the limit of {MAX_CHARACTERS // MIB} MiB")
        chunks.append(chunk)
    text, start, line = "".join(chunks).rstrip(), 0, 1
    while start < len(text):
        begins = space.end() if (space := _SPACE.match(text, start)) else start
        try:
            saved, end = json.JSONDecoder().raw_decode(text, begins)
        except (ValueError, RecursionError) as error:
            cause = f"is cut short, or is not JSON ({getattr(error, 'msg', 'it nests too deep')})"
            raise source.error(cause, getattr(error, "lineno", line)) from None
        yield line + text.count("\n", start, begins), saved if isinstance(saved, dict) else {}
        start, line = end, line + text.count("\n", start, end)


def _lm_eval(saved: Mapping[str, Any]) -> Iterator[ReportedExecution]:
    model = saved.get("model_name") or saved.get("config", {}).get("model") or "unknown"
    started_at = datetime.fromtimestamp(saved["date"], UTC) if "date" in saved else None
    for task, scores in saved["results"].items():
        # A score is `metric,filter`. A group that aggregates nothing has none.
        if named := {k: v for k, v in scores.items() if "," in k and "_stderr" not in k}:
            terms = [saved.get(key, {}).get(task) for key in ("n-shot", "n-samples", "versions")]
            yield _execution(
                f"lm-eval/{model}/{task}", named, started_at, config_hash=digest(terms)
            )


def _bench(saved: Mapping[str, Any], source: Source) -> ReportedExecution:
    mode = next((mode for mode, (key, _) in _BENCHES.items() if key in saved), None)
    if mode is None:
        raise ValueError("it has none of their numbers")
    numbers = {key: value for key, value in saved.items() if re.fullmatch(_BENCHES[mode][1], key)}
    workload = ",".join(f"{key}={saved[key]}" for key in _WORKLOAD if saved.get(key))
    check = f"bench-{mode}/{saved.get('model_id', 'unknown')}" + (workload and f"[{workload}]")
    stamp = saved.get("date")  # in the host's time, whose zone is not saved
    started_at = datetime.strptime(f"{stamp}Z", "%Y%m%d-%H%M%S%z") if stamp else None
    execution = _execution(check, numbers, started_at)
    if commit := saved.get("commit"):  # from `--metadata commit=SHA`
        execution.commit = commit_name(str(commit))
    lost = saved.get("failed") or saved.get("num_prompts", 0) - saved.get("completed", 0)
    if lost > 0:
        execution.outcome, execution.fallback_title = "failed", "requests of the benchmark failed"
        execution.summary = f"{lost} of {saved['num_prompts']} requests failed"
        execution.details = {}  # the speed of the rest is no measurement of this workload
    if started_at is None:
        source.warn("has no date, so it counts as run now; import such files oldest first")
    return execution


def _execution(
    check: str, numbers: Mapping[str, Any], started_at: datetime | None, **details: str
) -> ReportedExecution:
    metrics = {
        printable(name): float(value)
        for name, value in numbers.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }
    return ReportedExecution(
        check=shortened(printable(check)),
        outcome="passed" if metrics else "skipped",
        started_at=started_at,
        summary="measured, with no gate" if metrics else "it holds no finite number",
        fingerprint=digest(metrics),
        details={"metrics": metrics, **details},
    )
