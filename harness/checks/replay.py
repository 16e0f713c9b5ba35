"""`kind: replay`: play a stored trace, and fail if a fault shows. It is a regression test."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from evals.traffic.judge import Violation
from evals.traffic.play import Flight
from evals.traffic.replay import Playback, replay, rules_of
from evals.traffic.rules import ANSWERED
from evals.traffic.session import RoundReport
from evals.traffic.trace import Trace
from evals.traffic.trace_file import GENERATING, TraceFile, encode_trace, read_trace
from harness.checks.base import Inputs, ModelCheck, Variant
from harness.checks.context import Context
from harness.checks.traffic_faults import ViolationLedger, diagnosis_of, kind_of
from harness.engine.plain_options import plain_request
from nightowl_base.errors import InfraError, InputError
from nightowl_base.fields import Arguments
from nightowl_base.wording import counted, listed
from nightowl_base.yamlfile import Keys, YamlFile

# Any other refusal is about the key, the model's name or the load, and says nothing of the request.
_INVALID = (400, 422)


def trace_keys(path: Path, trace: TraceFile) -> dict[str, str]:
    """The keys that tie a check to this trace."""
    content = hashlib.sha256(encode_trace(trace)).hexdigest()[:16]
    return {"trace": str(path.absolute()), "trace_hash": content}


class ReplayCheck(ModelCheck):
    kind: Literal["replay"]
    trace: str = Field(min_length=1)
    """The path of the trace, relative to the matrix."""
    model: str = ""
    """The model to serve, in place of the trace's own."""
    trace_hash: str | None = None  # filled in when the trace is read

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list[Variant]:
        try:
            own = TypeAdapter(Arguments).validate_python(entry.get("server_args"))
        except ValidationError:
            return [Variant(entry)]  # to be refused with its place
        if not isinstance(entry.get("trace"), str):
            return [Variant(entry)]
        if not (path := matrix.path.parent / entry["trace"]).is_file():
            raise matrix.error([*keys, "trace"], f"there is no trace {path}")
        trace = read_trace(path)
        server = plain_request(str(entry.get("model") or trace.model), trace.server_args, own, path)
        read = {"model": server.model, "server_args": list(server.arguments)}
        return [Variant(entry | read | trace_keys(path, trace))]

    def decisive(self, keys: dict[str, Any]) -> dict[str, Any]:
        """What the trace holds decides, and not where it is."""
        return {name: value for name, value in super().decisive(keys).items() if name != "trace"}

    def inputs(self, vendor: str) -> Inputs:
        trace = self._read()
        gate = next((fault for fault in trace.faults if fault.is_gate), None)
        if gate is None:
            return Inputs()
        return Inputs(notes=[f'"{gate.title}" was a gate on all answers, which no replay judges.'])

    def run(self, context: Context) -> str:
        evidence, server = context.evidence, context.server
        trace = evidence.replayed = self._read()
        if not trace.requests and server is None:
            raise InfraError("the trace has no request, so only a start of the engine can fail")
        is_unused = server is not None and server.first_log.parent == context.log_folder
        recorded = {fault.signature for fault in trace.faults if not fault.is_gate}

        def is_sought(violation: Violation) -> bool:
            return not recorded or diagnosis_of(violation).signature in recorded

        evidence.measure(requests=len(trace.requests))  # first, since a crash ends the attempt
        playback = replay(trace, context.client, is_sought, is_unused=is_unused)
        evidence.measure(rounds=playback.rounds)
        if (noise := playback.noise) and noise.tolerance is not None:
            evidence.measure(tolerance=noise.tolerance, alternatives=noise.top)
        again = list(filter(is_sought, playback.violations))
        name, played = f"round {playback.rounds}", Trace(requests=trace.requests)
        ViolationLedger(context, ()).add(RoundReport(name, played, again or playback.violations))
        for broken in evidence.violations:
            evidence.fail(broken.rule, kind_of(broken.rule), broken.title, broken.detail)
        return self._passed(trace, playback, context)

    def _read(self) -> TraceFile:
        trace = read_trace(path := Path(self.trace))
        if self.trace_hash not in (None, trace_keys(path, trace)["trace_hash"]):
            raise InputError("has changed since it was first read", path)
        return trace

    def _passed(self, trace: TraceFile, playback: Playback, context: Context) -> str:
        refused = [flight for flight in playback.refused if flight.request.route in GENERATING]
        for flight in playback.refused if trace.controls_the_server else refused:
            if flight.reply.status not in _INVALID:
                raise InfraError(_refusal_of(flight))
        if refused:
            context.evidence.notes.append(
                f"The server refused {counted(len(refused), 'request')} as invalid: "
                f"{refused[0].reply.error}"
            )
        broken = {fault.rule for fault in trace.faults if fault.rule and fault.rule != ANSWERED}
        for rule in sorted(broken - playback.judged):
            context.evidence.not_verified(rule, "the rule applied to no answer")
        self._require_evidence(broken, playback.judged, refused)
        times = f", played {trace.rounds} times," * (trace.rounds > 1)
        held = listed([rule for rule in rules_of(trace) if rule in playback.judged], "and", 20)
        judged = f"; the rules judged: {held}" if held else ""
        return f"{counted(len(trace.requests), 'request')}{times} showed no fault{judged}"

    def _require_evidence(self, broken: set[str], judged: set[str], refused: list[Flight]) -> None:
        """A fix may be to refuse the request. Any other reason to judge nothing is no pass."""
        for flight in refused:
            if "longer than the model's context" in flight.reply.error and flight.request.id > 0:
                raise InfraError(_refusal_of(flight))
        if broken and not broken & judged and not refused:
            rules = listed(sorted(broken), "or")
            raise InfraError(f"this server's answers cannot be judged by the rule {rules}")


class TrialReplayCheck(ReplayCheck):
    """Plays what `shrink` has cut. If that leaves nothing to judge, the fault has not shown."""

    def _require_evidence(self, broken: set[str], judged: set[str], refused: list[Flight]) -> None:
        pass


def _refusal_of(flight: Flight) -> str:
    reply = flight.reply
    return f"the server refused request {flight.request.id} with HTTP {reply.status}: {reply.error}"
