"""Traces for tests."""

from evals.traffic.trace import Request
from evals.traffic.trace_file import TracedFault, TraceFile, encode_trace
from flaky_tracker.diagnosis import known_fault
from harness.checks.traffic_faults import kind_of


def request(number, route="/v1/completions", timing=None, **body):
    plain = {"prompt": f"Say w{300 + number} and w400", "max_tokens": 4, "temperature": 0}
    return Request(id=number, route=route, body=plain | body, **(timing or {}))


def in_turn(count, **special):
    """Requests of which each overlaps the next; `r7={...}` adds to the body of the seventh."""
    return [
        request(n, timing={"start": n, "end": n + 1.5}, **special.get(f"r{n}", {}))
        for n in range(1, count + 1)
    ]


def violation(title, *suspects):
    rule = title.partition(":")[0]
    signature = known_fault(kind_of(rule), title).signature
    return TracedFault(
        signature=signature, title=title, kind=kind_of(rule), rule=rule, suspects=list(suspects)
    )


def trace(requests, *faults, **fields):
    return TraceFile(format=1, requests=requests, faults=list(faults), **{"model": "toy"} | fields)


def write_trace(folder, *arguments, **fields):
    path = folder / "trace.json"
    path.write_bytes(encode_trace(trace(*arguments, **fields)))
    return path
