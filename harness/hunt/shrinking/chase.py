"""Which fault a shrink keeps: one signature, from the first run that shows it to the last."""

from pathlib import Path

from evals.traffic.trace_file import TracedFault, TraceFile
from flaky_tracker.records import Attempt
from harness.hunt.evidence import ANY, Lead
from nightowl_base.errors import InputError
from nightowl_base.wording import listed


class Chase:
    def __init__(self, trace: TraceFile, wanted: str | None, path: Path) -> None:
        """Without `wanted`, it is the trace's first fault; without any, whatever shows first."""
        named = [fault for fault in trace.faults if _is_named(fault, wanted)]
        self.recorded = next((fault for fault in named if not fault.is_gate), None)
        self.others = [f for f in trace.faults if f != self.recorded and not f.is_gate]
        self.first: Attempt | None = None  # the first run that showed it
        self._wanted = wanted
        self._has_requests = bool(trace.requests)
        if named and not self.recorded and wanted != ANY:
            raise InputError(
                f'"{named[0].title}" is a gate on all answers together, which no few requests '
                "fail; use `nightowl bisect`, or seek a broken rule with --signature any",
                path,
            )
        if wanted and wanted != ANY and trace.faults and not named:
            known = [f'{fault.signature} ("{fault.title}")' for fault in trace.faults]
            raise InputError(f"has no fault {wanted}, only {listed(known, 'and', 20)}", path)

    def is_shown_by(self, attempt: Attempt) -> bool:
        found = attempt.diagnosis
        if attempt.outcome != "failed" or found is None:
            return False
        if self.first is None and self._could_be_it(attempt):
            self.first = attempt
        first = self.first.diagnosis if self.first else None
        return first is not None and found.signature == first.signature

    def _could_be_it(self, attempt: Attempt) -> bool:
        found, recorded = attempt.diagnosis, self.recorded
        assert found
        if recorded and found.answers_to(recorded.signature):
            return True
        if self._wanted and Lead("", wanted=self._wanted).matches(found):
            return True
        if self._has_requests and "check" not in attempt.timings:
            return False  # the engine did not start
        if recorded is None:
            return self._wanted is None
        # With no log on one side, the same breakdown is told in other words.
        is_remote = attempt.engine is not None and attempt.engine.is_remote
        are_alike = (recorded.kind == "timeout") == (found.kind == "timeout")
        return recorded.rule is None and are_alike and (is_remote or not recorded.is_logged)


def _is_named(fault: TracedFault, wanted: str | None) -> bool:
    return wanted in (None, ANY, fault.kind) or fault.signature.startswith(wanted or "")
