"""`kind: pytest`: the engine's own tests, in its checkout and its environment."""

import re
import sysconfig
from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import Field

from flaky_tracker.importers.recording import RecordedCase, read_recording
from harness import in_engine
from harness.checks.base import Check
from harness.checks.context import Context, NotApplicableError, ProcessFailedError
from harness.process.guarded import describe_exit
from nightowl_base.errors import InfraError
from nightowl_base.fields import Arguments
from nightowl_base.secrets import Masker
from nightowl_base.textfile import write_atomically
from nightowl_base.wording import counted

_NOT_COLLECTED, _USAGE_ERROR, _NO_TESTS = 2, 4, 5  # of pytest's exit statuses
_NOT_FOUND = re.compile(r"^ERROR: (file or directory )?not found", re.MULTILINE)
# A file of the tests imports another project. What vLLM itself cannot import is a finding.
_TESTS_LACK = re.compile(
    r"^((?:tests/\S+|conftest)\.py):\d+: in <module>\n(?: .*\n)*"
    r"E +ModuleNotFoundError: No module named '(?!(?:vllm|tests)['.])([\w.]+)'",
    re.MULTILINE,
)


class PytestCheck(Check):
    kind: Literal["pytest"]
    tests: Arguments = Field(min_length=1)
    """Test ids and options, as pytest takes them."""

    def needs_engine_python(self, vendor: str) -> bool:
        return True

    def run(self, context: Context) -> str:
        checkout, recording = _checkout(context), context.log_path("cases.jsonl")
        runner = [str(context.engine_python), str(in_engine.FOLDER / "run_pytest.py")]
        options = ["-p", "no:cacheprovider", f"--nightowl-record={recording}"]
        context.evidence.command = [*runner, *options, *self.tests]
        variables = context.environment | {"NIGHTOWL_LENT_PACKAGES": sysconfig.get_path("purelib")}
        try:
            status = context.run_process(
                context.evidence.command, "output.log", environment=variables, cwd=checkout
            )
        finally:  # a time-out keeps the cases that had finished
            context.evidence.cases = _cases(recording, Masker(context.environment, self.tests))
        counts = Counter(case.outcome for case in context.evidence.cases)
        context.evidence.measure(**{f"cases_{outcome}": n for outcome, n in counts.items()})
        context.evidence.measure(exit_status=status)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
        result = f"of {counted(counts.total(), 'case')}, {tally}" if counts else "no case ran"
        ran = counts and status not in (_NOT_COLLECTED, _USAGE_ERROR)
        log = context.evidence.logs["output"].read_text(errors="replace") if not ran else ""
        if lacking := _TESTS_LACK.search(log):
            context.evidence.cases = ()
            cause = f"{context.engine_python} has no {lacking[2]}, which {lacking[1]} imports"
            raise InfraError(f"{cause}; install the engine's test requirements")
        if "No module named 'pytest'" in log:
            raise InfraError(
                f"{context.engine_python} has no pytest; install the engine's test requirements"
            )
        # A conftest that cannot import the engine is a usage error too, and that is a finding.
        if status == _NO_TESTS or (status == _USAGE_ERROR and _NOT_FOUND.search(log)):
            raise InfraError(f"pytest finds no {' '.join(self.tests)} in {checkout}")
        if status != 0 or counts["failed"] or counts["missing"]:
            raise ProcessFailedError(f"{result}; pytest {describe_exit(status)}", status)
        if not counts["passed"]:
            raise NotApplicableError(f"nothing was checked: {result}")
        return result


def _checkout(context: Context) -> Path:
    given = context.environment.get("NIGHTOWL_ENGINE_CHECKOUT")
    if not given:
        raise InfraError("it needs the engine's checkout; set NIGHTOWL_ENGINE_CHECKOUT to its root")
    if not Path(given).is_dir():
        raise InfraError(f"NIGHTOWL_ENGINE_CHECKOUT names {given}, which is not a folder")
    return Path(given)


def _cases(recording: Path, masker: Masker) -> list[RecordedCase]:
    if not recording.exists():
        return []
    write_atomically(recording, masker.text(recording.read_text(errors="replace")))
    return read_recording(recording).cases
