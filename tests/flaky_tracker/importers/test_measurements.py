import json

import pytest

# As lm-eval 0.4.13 and vLLM 0.32's `bench serve`, `throughput` and `latency` save them.
LM_EVAL = {
    "results": {
        "gsm8k": {
            "alias": "gsm8k",
            "exact_match,strict-match": 0.25,
            "exact_match_stderr,strict-match": "N/A",
        },
        "group": {" ": " ", "alias": "group"},
    },
    "n-shot": {"gsm8k": 5},
    "config": {"model": "vllm"},
    "date": 1767225600.5,
    "model_name": "org/small",
}
SERVE = {
    "date": "20260102-030405",
    "label": None,
    "model_id": "org/small",
    "num_prompts": 8,
    "commit": "3f2a9c1",
    "request_rate": "inf",
    "max_concurrency": 4,
    "duration": 3.5,
    "completed": 8,
    "failed": 0,
    "request_goodput": None,
    "output_throughput": 81.5,
    "median_ttft_ms": 20.5,
    "std_ttft_ms": 1.5,
    "p99_itl_ms": float("nan"),
}
THROUGHPUT = {"model_id": "m", "elapsed_time": 2.0, "num_requests": 4, "tokens_per_second": 9.5}
LATENCY = {"model_id": "m", "avg_latency": 1.5, "latencies": [1.5], "percentiles": {"50": 1.5}}
TABLE = (
    "Nightly speed\nSHA;Day;Tokens/s;commit\nabc1234;2026-01-01;81,5;x\nabc1235;2026-01-02;N/A;y\n"
)
MAPPING = ("--column", "commit=sha", "--column", "started_at=day", "--lane", "l4")


def test_a_folder_of_saved_results_counts_once(importing, tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    for number, saved in enumerate([LM_EVAL, THROUGHPUT, LATENCY, {"elapsed_time": 1}]):
        (folder / f"{number}.json").write_text(json.dumps(saved, indent=2))
    crashed = SERVE | {"date": "20260103-030405", "completed": 5, "failed": 3}
    (folder / "appended.json").write_text(f"{json.dumps(SERVE)}\n{json.dumps(crashed)}")

    assert importing.paths(folder, lane="l4").errors == []

    serve = "bench-serve/org/small[num_prompts=8,request_rate=inf,max_concurrency=4]"
    assert [(a.check, a.commit, a.outcome, a.metrics) for a in importing.attempts()] == [
        ("lm-eval/org/small/gsm8k", "unknown", "passed", {"exact_match,strict-match": 0.25}),
        (serve, "3f2a9c1", "passed", {"output_throughput": 81.5, "median_ttft_ms": 20.5}),
        (serve, "3f2a9c1", "failed", {}),
        ("bench-throughput/m[num_requests=4]", "unknown", "passed", {"tokens_per_second": 9.5}),
        ("bench-latency/m", "unknown", "passed", {"avg_latency": 1.5}),
    ]
    assert importing.paths(folder, lane="l4").duplicates == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(LM_EVAL, indent=2)[:-30], ":19: is cut short"),
        (json.dumps(SERVE) + "\n" + json.dumps(SERVE | {"date": "today"}), ":2: is not as lm-eval"),
    ],
)
def test_a_damaged_file_is_named_with_its_line(importing, content, cause):
    assert cause in importing.error(content, "results.json")


def test_a_tables_columns_are_mapped_by_name(quick):
    (quick.folder / "speed.csv").write_text(TABLE)
    measured = ("--check", "decode", "--metric", "tokens_per_second=tokens/s")
    assert quick("import", "speed.csv", *MAPPING, *measured).status == 0
    quick("export", "--out", "all.jsonl")
    rows = map(json.loads, (quick.folder / "all.jsonl").read_text().splitlines())
    assert [(r["check"], r["commit"], r["outcome"], r.get("metrics") or {}) for r in rows] == [
        ("decode", "abc1234", "passed", {"tokens_per_second": 81.5}),
        ("decode", "abc1235", "skipped", {}),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ("--check", "decode", "--metric", "speed"),
            'speed.csv:2: the header has no column "speed"',
        ),
        (("--metric", "Tokens/s"), "the header has no column check"),
        (("--column", "comit=sha"), 'did you mean "commit"'),
    ],
)
def test_a_wrong_mapping_is_named(quick, options, cause):
    (quick.folder / "speed.csv").write_text(TABLE)
    result = quick("import", "speed.csv", *MAPPING, *options)
    assert (result.status, cause in result.err) == (2, True), result.err
