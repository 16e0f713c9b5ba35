"""Nightowl's Python API. Each function returns what its command prints with `--json`."""

from nightowl.api import (
    bisect,
    compare,
    diagnose,
    isolate,
    replay,
    repro,
    run,
    shrink,
    states,
    traffic,
    triage,
    verify,
)
from nightowl_base.errors import InfraError, InputError

__all__ = [
    "InfraError",
    "InputError",
    "bisect",
    "compare",
    "diagnose",
    "isolate",
    "replay",
    "repro",
    "run",
    "shrink",
    "states",
    "traffic",
    "triage",
    "verify",
]
