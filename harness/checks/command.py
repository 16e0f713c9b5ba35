"""`kind: command`: any program. It passes on exit 0, whatever it prints."""

from typing import Literal

from pydantic import Field

from harness.checks.base import Check
from harness.checks.context import Context, ProcessFailedError
from harness.process.guarded import describe_exit
from nightowl_base.errors import InfraError
from nightowl_base.fields import Command

CANNOT_BE_JUDGED = 125  # as for `git bisect run`
ENGINE_PYTHON = "{python}"


class CommandCheck(Check):
    kind: Literal["command"]
    command: Command = Field(min_length=1)

    def needs_engine_python(self, vendor: str) -> bool:
        return ENGINE_PYTHON in self.command

    def run(self, context: Context) -> str:
        command = [str(context.engine_python) if w == ENGINE_PYTHON else w for w in self.command]
        context.evidence.command = command
        status = context.run_process(command, "output.log")
        context.evidence.measure(exit_status=status)
        ending = f"the command {describe_exit(status)}"
        if status == CANNOT_BE_JUDGED:
            raise InfraError(f"{ending}, which means that it cannot be judged")
        if status != 0:
            raise ProcessFailedError(ending, status)
        return ending
