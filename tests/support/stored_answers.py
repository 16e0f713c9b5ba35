"""A home with one of each answer that the inner pages show, in the forms that their writers use."""

from dataclasses import asdict
from random import Random

import msgspec
from msgspec.structs import replace

from evals.traffic.judge import Violation
from evals.traffic.rules.answers import Output
from evals.traffic.trace import Request
from evals.traffic.trace_file import TraceFile, encode_trace
from flaky_tracker.hunts import FORMAT_VERSION, Commit, Hunt, save_hunt
from flaky_tracker.records import BrokenRule, Diagnosis, Step, now
from tests.support.histories import IMA, OOM, history
from tests.support.records import record
from tests.support.reports import HOSTILE, nights

SEED_FAULT = Diagnosis(kind="accuracy", title="seed: a seed gives another answer", signature="5eed")
REQUEST = Request(id=7, route="/v1/completions", body={"prompt": HOSTILE, "seed": 3})
SCRIPT = f"print({HOSTILE!r})\n"


def record_traffic(home, log=None, fault=SEED_FAULT):
    answers = [[asdict(Output(f"one {word} {HOSTILE}"))] for word in ("two", "six")]
    violation = Violation(
        rule="seed",
        symptom="a seed gives another answer",
        detail=HOSTILE,
        request=REQUEST,
        neighbours=[replace(REQUEST, id=8)],
        answer=answers[0],
        other_answer=answers[1],
    )
    broken = BrokenRule(rule="seed", signature="5eed", expected=False, title=SEED_FAULT.title)
    attempts = nights(
        "X",
        check="traffic",
        fault=fault,
        violations=[broken],
        logs={"violations": "violations.jsonl"},
        metrics={"requests": 131, "most_at_once": 16, "preemptions": 0, "tolerance": 0.001},
        steps=[Step("preemption", "not_verified", "there was no preemption")],
    )
    line = msgspec.json.encode({"signature": "5eed"} | msgspec.to_builtins(violation))
    (record(home, attempts).folder / "violations.jsonl").write_bytes(log or line)


def record_changes(home):
    """`changing` breaks, is mended and breaks again. `speed` loses a tenth, 12 nights ago."""
    noise = Random(1)

    def speed(night):
        return {"tokens_per_second": (1000 if night < 28 else 900) + noise.gauss(0, 5)}

    record(home, nights("." * 30 + "X" * 20 + "." * 40 + "X" * 15, check="changing"))
    record(home, nights("." * 40, check="speed", metrics=speed))


def stored_hunt(home, name, kind, **fields):
    defaults = {
        "check": "traffic",
        "lane": "l4",
        "status": "finished",
        "question": "",
        "folder": "",
    }
    times = {"started_at": now(), "updated_at": now()}
    fields = defaults | times | {"command": f"nightowl {kind}"} | fields
    save_hunt(home, hunt := Hunt(format=FORMAT_VERSION, id=name, kind=kind, **fields))
    return hunt


def record_shrink(home, *, is_finished):
    """Its fourth run fails in another way, with fewer requests than the fault needs."""
    sizes = [131, 60, 14, 1, 1, 2, 2]
    runs = history("X.XX.XX", purpose="shrink", metrics=lambda n: {"requests": sizes[n]})
    runs[3] = replace(runs[3], diagnosis=OOM)
    bundle = record(home, runs)
    if not is_finished:
        return stored_hunt(home, bundle.folder.name, "shrink", status="running")
    trace = TraceFile(format=1, model="tiny", requests=[REQUEST, replace(REQUEST, id=9)])
    (bundle.folder / "trace.json").write_bytes(encode_trace(trace))
    (bundle.folder / "reproduce.py").write_text(SCRIPT)
    files = {"trace": "trace.json", "script": "reproduce.py"}
    fields = {key: f"bundles/{bundle.folder.name}/{name}" for key, name in files.items()}
    fields |= {"signature": IMA.signature, "title": IMA.title, "serve": "vllm serve tiny"}
    sentence = "It is down to 2 requests, from 131."
    return stored_hunt(
        home,
        bundle.folder.name,
        "shrink",
        verdict="shrunk",
        sentence=sentence,
        requests=2,
        runs=7,
        **fields,
    )


def record_bisections(home):
    """The one named `fix` goes across releases."""

    def commits(names, **each):
        chances = [None, 0.01, 0.98, 0.01]
        own = [{key: values[n] for key, values in each.items()} for n in range(4)]
        rows = zip(names, chances, own, strict=True)
        return [Commit(commit=name, probability=p, runs=4, **rest) for name, p, rest in rows]

    found = {"verdict": "culprit", "sentence": "It is the third.", "runs": 16}
    by_metric = commits("abcd", level=[1000.0, 1003.0, 901.0, 899.0])
    stored_hunt(home, "metric", "bisect", metric="speed", commits=by_metric, blamed=["c"], **found)
    releases = commits([f"v0.{n}.0" for n in range(28, 32)], failures=[4, 4, 0, 0])
    stored_hunt(
        home, "fix", "bisect", seeks_fix=True, commits=releases, blamed=["v0.30.0"], **found
    )
