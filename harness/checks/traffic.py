"""`kind: traffic`: overlapping requests of every sort, judged by rules that need no baseline."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from evals.client import Client, RequestError
from evals.traffic import dialect
from evals.traffic.composer import LONGEST_TOKENS
from evals.traffic.session import ROUNDS, RoundReport, TrafficSession
from harness.checks.base import Inputs, ModelCheck
from harness.checks.context import AttemptEndedError, Context
from harness.checks.traffic_faults import ExpectedFault, ViolationLedger
from harness.checks.traffic_steps import note_coverage, summary_of
from harness.engine.launch import LOOPBACK, ServerRequest, free_port, option_value
from harness.engine.server import EngineDiedError, Server
from harness.engine.vllm_dialect import MEMORY_SHARE
from nightowl_base.errors import InfraError
from nightowl_base.fields import Arguments, Seconds

MAX_SEED = 2**31 - 1
_SHARE_BESIDE_A_SCORER = "0.4"  # of a GPU's memory, for each of the two servers


class TrafficCheck(ModelCheck):
    WANTS_FRESH_ENGINE: ClassVar[bool] = True
    SCHEDULING_KEYS: ClassVar[frozenset[str]] = ModelCheck.SCHEDULING_KEYS | {"seed", "expected"}

    kind: Literal["traffic"]
    seconds: Seconds | None = None
    """Keep starting new rounds for this long. By default each round is played once."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] | None = None
    """The seed of the requests. By default each attempt draws a new one."""
    cache: Literal["small", "full"] = "small"
    """`small` sets a context of 2,048 tokens, a cache of 1.25 contexts and chunks of 256, unless
    server_args say otherwise. `full` keeps the engine's own sizes, and fills 90% of the cache
    first.
    """
    scored_by: Arguments = Field(default=[])
    """Have the answers scored by a second vLLM with these further options. --enforce-eager compares
    compiled mode with eager mode. Each server gets 40% of a GPU.
    """
    expected: list[ExpectedFault] = Field(default=[])
    """Known faults, which do not fail the check: [{signature, reason, lanes}]. Without `lanes`, an
    entry holds on all of the check's.
    """
    longest_tokens: int = Field(default=LONGEST_TOKENS, ge=64)
    """The most tokens in a prompt with its answer."""
    tolerance: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """How far a log-probability may move. By default it is five times the measured noise."""
    risky: bool | None = None
    """Whether to send the round that has killed engines. By default it is sent if Nightowl starts
    the engine.
    """

    def inputs(self, vendor: str) -> Inputs:
        return Inputs(seed=secrets.randbelow(MAX_SEED) if self.seed is None else self.seed)

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"seed": seed})

    def needs_a_cold_start(self) -> bool:
        return False  # it wants an engine of its own only because it may kill it

    def on_lane(self, lane: str) -> Self:
        here = [fault for fault in self.expected if not fault.lanes or lane in fault.lanes]
        return super().on_lane(lane).model_copy(update={"expected": here})

    def server(self, vendor: str) -> ServerRequest:
        request = super().server(vendor)
        if self.cache == "small":
            names = ("--max-model-len", "--block-size", dialect.CHUNK_OPTION)
            pressure = dialect.pressure_options(vendor, *(_number(request, name) for name in names))
            request = request.with_vllm_options(*pressure)
        if self.scored_by and vendor != "cpu":
            request = request.with_vllm_options(MEMORY_SHARE, _SHARE_BESIDE_A_SCORER)
        return request

    def run(self, context: Context) -> str:
        assert context.seed is not None, "`inputs` gives one"
        chunk = _number(self.server(context.vendor), dialect.CHUNK_OPTION)
        ledger = ViolationLedger(context, self.expected)
        with self._scorer(context) as scorer:
            session = TrafficSession(
                context.client,
                context.seed,
                scorer=scorer,
                chunk_tokens=min(chunk or dialect.CHUNK_TOKENS, dialect.CHUNK_TOKENS),
                longest_tokens=self.longest_tokens,
                tolerance=self.tolerance,
            )
            try:
                self._send(context, session, ledger)
            except RequestError as error:
                if (error.http_status or 500) >= 500 or error.http_status in (401, 403):
                    raise
                raise InfraError(
                    f"no rule was judged, since the plainest request was refused: {error}"
                ) from None
            finally:
                context.evidence.end_token = session.profile.end_token
                note_coverage(
                    context.evidence, session, ledger, wants_pressure=self.cache == "small"
                )
        ledger.raise_unexpected(engine_died=session.fate == "dead")
        if not session.coverage.judged["counts"]:
            raise InfraError("no rule was judged, since the server refused every request")
        if session.has_played_every_round:  # or the requests that show them may not have been sent
            ledger.note_expected()
        return summary_of(session, ledger, context.seed)

    def _send(self, context: Context, session: TrafficSession, ledger: ViolationLedger) -> None:
        evidence = context.evidence
        fills = self.cache == "full" and context.server is not None
        for done, report in enumerate(session.rounds(self.seconds, fill_cache=fills)):
            _keep(context, ledger, report)
            context.progress(*((done, ROUNDS) if done <= ROUNDS and not self.seconds else (0, 0)))
        if session.fate != "alive":
            return
        if not (context.server is not None if self.risky is None else self.risky):
            reason = "they kill vLLM 0.32 on a CPU, and this server is not Nightowl's; add --risky"
            evidence.not_verified("seeds under pressure", reason)
            return
        # A death in the first round may be an expected one, so the harness must leave it to us.
        evidence.mark_log_ends()
        evidence.engine_written_off = True
        try:
            for report in session.risky_rounds():
                _keep(context, ledger, report)
                evidence.engine_written_off &= ledger.expected_a_death
                evidence.log_ends = evidence.log_ends if evidence.engine_written_off else {}
        finally:
            if not ledger.expected_a_death:
                evidence.engine_written_off, evidence.log_ends = False, {}
        if ledger.expected_a_death:
            evidence.not_verified("seeds under pressure", "an expected fault killed the engine")

    @contextmanager
    def _scorer(self, context: Context) -> Iterator[Client | None]:
        """A fault that moves prefill and decode alike shows only beside another configuration."""
        first, step = context.server, f"agreement with {' '.join(self.scored_by)}"
        if not self.scored_by or first is None or context.build is None:
            if self.scored_by:
                context.evidence.not_verified(step, "it needs a vLLM that Nightowl starts")
            yield None
            return
        request, port = self.server(context.vendor), free_port()
        address = ["--host", LOOPBACK, "--port", str(port)]
        arguments = [request.model, *request.arguments, *self.scored_by, *address]
        second = Server(
            [*context.build.launcher, "serve", *arguments],
            model=request.model,
            port=port,
            environment=first.environment,
            cwd=context.folder,
            log_path=context.log_path("scorer.log"),
            locks=context.lease.descriptors if context.lease else (),
        )
        try:
            while not second.becomes_ready(0.1):  # for as long as the attempt's time-out allows
                if context.ended.is_set():
                    raise AttemptEndedError
            context.evidence.notes.append(
                f"A second server, with {' '.join(self.scored_by)}, did the scoring."
            )
            yield second.client()
        finally:
            second.stop()


def _keep(context: Context, ledger: ViolationLedger, report: RoundReport) -> None:
    """Requests that Nightowl itself cut off, at a time-out or Ctrl-C, say nothing of the engine."""
    if context.ended.is_set():
        try:
            if context.server:
                context.server.check_alive()
        except EngineDiedError:
            ledger.add(report)
        raise AttemptEndedError
    ledger.add(report)


def _number(request: ServerRequest, option: str) -> int | None:
    value: Any = option_value(request.arguments, option)
    return int(value) if value and value.isdecimal() else None
