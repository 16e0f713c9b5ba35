"""Write a trace as a script that needs only Python's standard library."""

import ast
import pprint

import msgspec

from evals.traffic import rules
from evals.traffic.play import QUIET_SECONDS, STALLED_SECONDS
from evals.traffic.rules.witness import Noise
from evals.traffic.trace_file import TraceFile
from harness.engine.launch import option_value
from harness.hunt.shrinking import standalone
from harness.hunt.shrinking.excerpt import Excerpt, source_tree
from nightowl_base.wording import printable

_HEAD = """\
#!/usr/bin/env python3
# Nightowl shrank a failure to the requests below.
#
# The fault: {title}
#
#   {serve}
#   python3 reproduce.py http://127.0.0.1:8000
#
# It exits 1 when the fault shows, 0 when it does not, and 2 when it cannot tell.
# It needs Python 3.10 or newer, and no package.
"""
_JUDGES = {
    None: standalone.breakdowns,
    rules.ANSWERED: standalone.unreadable_answers,
    rules.CACHE: standalone.kept_caches,
}


def script_for(trace: TraceFile, serve: str, noise: Noise) -> str:
    """The trace's first fault is the one that the script looks for."""
    fault = trace.faults[0]
    requests = sorted(trace.requests, key=lambda request: request.start)
    values = {
        "REQUESTS": msgspec.to_builtins(requests),
        "ROUNDS": trace.rounds,
        "MODEL": option_value(trace.server_args, "--served-model-name") or trace.model,
        "SYMPTOM": fault.title.removeprefix(f"{fault.rule}: "),
        "END_TOKEN": trace.end_token,
    }
    if fault.kind == "timeout":
        values["PATIENCE_SECONDS"] = QUIET_SECONDS + STALLED_SECONDS
    excerpt = Excerpt(standalone.__name__)
    for name, value in values.items():
        excerpt.give(name, pprint.pformat(value, width=88, compact=True, sort_dicts=False))
    excerpt.redefine("NOISE", f"Noise({noise.tolerance!r}, top={noise.top})")
    excerpt.redefine("FAULTS", _JUDGES.get(fault.rule, standalone.broken_rules).__name__)
    if fault.rule not in _JUDGES:
        excerpt.redefine("RULE", _row_of(fault.rule), within=rules.__name__)
    head = _HEAD.format(title=_one_line(fault.title), serve=_one_line(serve))
    return f'{head}\n{excerpt.of("main")}\n\nif __name__ == "__main__":\n    sys.exit(main())\n'


def _row_of(rule: str | None) -> str:
    """The source of that rule's row in the table of rules."""
    row = rules.TrafficRule.__name__
    calls = (node for node in ast.walk(source_tree(rules.__name__)) if isinstance(node, ast.Call))
    rows = {ast.unparse(call.args[0]): call for call in calls if ast.unparse(call.func) == row}
    return ast.unparse(rows[repr(rule)])


def _one_line(text: str) -> str:
    """Nothing in it can end the comment that it stands in."""
    return " ".join(printable(text).split())
