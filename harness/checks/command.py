"""`kind: command`: any program. It passes on exit 0, whatever it prints."""

import math
import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.checks.base import Check
from harness.checks.context import Context, ProcessFailedError
from harness.process.guarded import describe_exit
from nightowl_base.errors import InfraError
from nightowl_base.fields import Command
from nightowl_base.textfile import MIB

CANNOT_BE_JUDGED = 125  # as for `git bisect run`
ENGINE_PYTHON = "{python}"
_NUMBER_LINE = re.compile(
    rb"(?im)(?:^|\r)[ \t]*([a-z_][\w./@-]{0,99})[ \t]*=[ \t]*"
    rb"([-+]?(?:(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:e[-+]?\d{1,3})?|nan|inf(?:inity)?))"
    rb"[ \t]*\r?$"
)
# Results come last. More names than this are a dump of settings.
_TAIL_BYTES, _MOST_NAMES = 4 * MIB, 50


class CommandCheck(Check):
    kind: Literal["command"]
    command: Command = Field(min_length=1)
    """A list, or a text that is split as a shell would. The word "{python}" stands for the engine's
    Python.
    """

    def needs_engine_python(self, vendor: str) -> bool:
        return ENGINE_PYTHON in self.command

    def run(self, context: Context) -> str:
        command = [str(context.engine_python) if w == ENGINE_PYTHON else w for w in self.command]
        context.evidence.command = command
        status = context.run_process(command, "output.log")
        printed = _printed_numbers(context.evidence.logs["output"])
        finite = {name: value for name, value in printed.items() if math.isfinite(value)}
        context.evidence.metrics |= finite | {"exit_status": status}
        context.evidence.notes += [not_finite(name) for name in printed if name not in finite]
        ending = f"the command {describe_exit(status)}"
        if status == CANNOT_BE_JUDGED:
            raise InfraError(f"{ending}, which means that it cannot be judged")
        if status != 0:
            raise ProcessFailedError(ending, status)
        return ending


def not_finite(name: str) -> str:
    return f"It printed {name}, but not as a finite number."


def _printed_numbers(log: Path) -> dict[str, float]:
    """Read the lines of the form NAME=NUMBER. Of one name, the last counts."""
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = _NUMBER_LINE.findall(stream.read())
    found: dict[str, float] = {}
    for name, number in reversed(lines):
        if len(found) < _MOST_NAMES:
            found.setdefault(name.decode(), float(number))
    return found
