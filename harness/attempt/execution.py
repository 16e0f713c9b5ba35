"""The live part of an attempt: lease the devices, get a server, and watch the check run."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from evals.client import Client, RequestError
from flaky_tracker.records import EngineUse
from harness.attempt.failure import TimedOutError
from harness.attempt.preparation import Prepared
from harness.attempt.pulse import Pulse
from harness.attempt.stall import Stall, examine_stall
from harness.attempt.starting import FindForkServer, start_engine
from harness.attempt.worker import Worker
from harness.checks.context import Context
from harness.engine.dialects import dialect_of
from harness.engine.launch import (
    ServerRequest,
    dropped_arguments,
    free_port,
    server_command,
    server_environment,
)
from harness.engine.server import EngineDiedError, Server, reported_version
from harness.hardware.leases import acquire
from harness.matrix.job import Job
from harness.process.progress import Event
from harness.process.signals import uninterrupted
from nightowl_base.errors import InfraError

DEFAULT_TIMEOUT_SECONDS = 3600  # on top of the wait for the server
_TICK_SECONDS = 0.1
# After a failed request, a dying server gets this long to show its death and write its log.
_LAST_WORDS_SECONDS = 1.5
_WIND_UP_SECONDS = 45


class Execution:
    def __init__(self, job: Job, prepared: Prepared, worker: Worker, context: Context) -> None:
        self.engine: EngineUse | None = None
        self.stall: Stall | None = None  # what the engine was doing when time ran out
        self._pulse: Pulse | None = None
        self._job = job
        self._prepared = prepared
        self._worker = worker
        self._holdings = worker.holdings
        self._context = context

    def run(self) -> str:
        """The check's sentence, or the exception that ended the attempt."""
        job, context, request = self._job, self._context, self._job.server
        is_shared = self._share_engine()
        if not is_shared:
            self._holdings.release()
            if request and not job.engine.is_remote:
                with self._phase("model", None):
                    request = job.check.provide(request, self._prepared.build, self.say)
                context.evidence.model = request.model
            self._lease_devices()
        context.lease = self._holdings.lease
        context.environment |= context.lease.environment if context.lease else {}
        self._limit = job.check.timeout_seconds or DEFAULT_TIMEOUT_SECONDS + (
            request.startup_seconds if request else 0
        )
        self._deadline = time.monotonic() + self._limit
        if request:
            self._connect(request, is_shared)
        with self._phase("check", "running"):
            return self._supervise()

    def say(self, phase: str) -> None:
        if self._worker.cancelled():
            raise KeyboardInterrupt
        self._worker.report(Event(self._job.label, phase))

    def _share_engine(self) -> bool:
        server, wanted = self._holdings.server, self._job.shared_server
        if server is None or wanted is None or wanted != self._holdings.shared_as:
            return False
        # From here on its log is this attempt's, so a death between two attempts is not lost.
        server.process.log.continue_in(self._context.log_path("engine.log"))
        return True

    def _lease_devices(self) -> None:
        job, worker = self._job, self._worker
        count = 0 if job.engine.is_remote and job.server else job.check.device_count(job.vendor)
        if count:
            with self._phase("lease", None):
                self._holdings.lease = acquire(
                    worker.host,
                    job.vendor,
                    count,
                    before_waiting=lambda: self.say("waiting for a device"),
                    cancelled=worker.cancelled,
                )

    def _connect(self, request: ServerRequest, is_shared: bool) -> None:
        spec, build, context = self._job.engine, self._prepared.build, self._context
        version, source = (build.version, build.source) if build else (None, None)
        fresh = not is_shared and not spec.is_remote
        self.engine = EngineUse(kind=spec.kind, version=version, source=source, fresh=fresh)
        if spec.url:
            key = context.environment.get("NIGHTOWL_API_KEY")
            context.connection = Client(spec.url, request.model, key)
            _require_reachable(context.connection)
        else:
            request = self._cap_memory(request)
            if dropped := dropped_arguments(spec, request):
                context.evidence.notes.append(
                    f"The engine did not get the check's server arguments, such as {dropped[0]}; "
                    'put "{args}" in its command.'
                )
            if not is_shared:
                with self._phase("startup", "starting the engine"):
                    launch = partial(self._start_server, request, context.environment)
                    start_engine(self._job, request, self._worker, context, launch)
            server = self._use_held_server()
            context.connection = server.client()
            if (headroom := server.log_facts.headroom_gib) is not None:
                context.evidence.measure(headroom_gib=headroom)
        if version is None:
            self.engine = replace(self.engine, version=reported_version(context.client))

    def _cap_memory(self, request: ServerRequest) -> ServerRequest:
        job, context, build = self._job, self._context, self._prepared.build
        cap, lease = job.check.memory_cap(), context.lease
        if cap is None or lease is None:
            return request
        if not cap.applies(job.vendor, lease):
            cause = "the device is no larger than the cap, or this cpu check lacks host_memory_gib"
            context.evidence.notes.append(f"memory_cap_gib was not applied: {cause}.")
            return request
        context.evidence.notes.append(cap.note())
        if self._holdings.ballast is None:
            with self._phase("ballast", "capping the device's memory"):
                python, log = build.python if build else None, context.log_path("cap.log")
                self._holdings.ballast = cap.hold(
                    job.vendor, lease, python, context.environment, log
                )
        return cap.scale(request, job.vendor, lease, build)

    def _start_server(
        self, request: ServerRequest, base: Mapping[str, str], forks: FindForkServer | None
    ) -> None:
        job, context, port = self._job, self._context, free_port()
        environment = server_environment(job.engine, job.vendor, request, port, base)
        # The lease comes last: a check's own *_VISIBLE_DEVICES would put it on another's GPU.
        environment |= context.lease.environment if context.lease else {}
        self._deadline = time.monotonic() + self._limit  # a cold start after a fork has it anew
        link = (
            forks(environment).new_guardian(partial(self._await_import, request)) if forks else None
        )
        self._holdings.server = Server(
            server_command(job.engine, self._prepared.build, request, port),
            model=request.model,
            port=port,
            environment=environment,
            cwd=job.folder,
            log_path=context.log_path("engine.log"),
            locks=context.lease.descriptors if context.lease else (),
            dialect=dialect_of(job.engine),
            link=link,
        )
        self._holdings.shared_as = job.shared_server
        self._await_ready(self._use_held_server(), request.startup_seconds)

    def _use_held_server(self) -> Server:
        context, server = self._context, self._holdings.server
        assert server
        assert self.engine
        context.server, context.environment = server, server.environment
        context.evidence.command = server.command
        self.engine = replace(self.engine, start=server.start)
        return server

    def _await_import(self, request: ServerRequest) -> None:
        self._notice_outside_faults()
        if time.monotonic() > self._deadline - max(0, self._limit - request.startup_seconds):
            raise TimedOutError("the engine was not imported", request.startup_seconds)

    def _await_ready(self, server: Server, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not server.becomes_ready(_TICK_SECONDS):
            self._notice_outside_faults()
            if time.monotonic() > min(deadline, self._deadline):
                self._give_up("the engine did not become healthy", min(seconds, self._limit))

    def _supervise(self) -> str:
        """Run the check in a thread, so that a death, the time-out or Ctrl-C ends it at once."""
        context, server = self._context, self._context.server
        results: list[str | Exception] = []

        def run_check() -> None:
            try:
                results.append(self._job.check.run(context))
            except Exception as error:
                results.append(error)

        pulse = self._pulse = Pulse(server, context.client, self._limit) if server else None
        thread = threading.Thread(target=run_check, daemon=True)
        thread.start()
        try:
            while not results:
                thread.join(_TICK_SECONDS)
                self._notice_outside_faults()
                if server and pulse and not results and not context.evidence.engine_written_off:
                    self._watch(server)
                    pulse.take()
                if time.monotonic() > self._deadline and not results:
                    self._give_up("the check did not finish", self._limit)
            result = results[0]
            if server and not context.evidence.engine_written_off:
                if isinstance(result, RequestError) and not result.timed_out:
                    server.process.wait(_LAST_WORDS_SECONDS)
                _require_alive(server, result)
                if isinstance(result, RequestError):
                    context.evidence.mark_log_ends()
                if isinstance(result, RequestError) and result.timed_out:
                    self._examine_stall()
        finally:
            with uninterrupted():
                context.ended.set()
                if context.connection:
                    context.connection.close()
                thread.join(_WIND_UP_SECONDS)
        if isinstance(result, RequestError) and result.http_status in (401, 403) and not server:
            raise InfraError(f"{result}; put the server's key in NIGHTOWL_API_KEY")
        if isinstance(result, Exception):
            raise result
        return result

    def _watch(self, server: Server) -> None:
        """The check may write the engine off, and kill it, while this look is under way."""
        try:
            server.check_alive(at_once=False)
        except EngineDiedError:
            if not self._context.evidence.engine_written_off:
                raise

    def _give_up(self, title: str, seconds: float) -> NoReturn:
        self._context.evidence.mark_log_ends()
        self._examine_stall()
        raise TimedOutError(title, seconds)

    def _examine_stall(self) -> None:
        if server := self._context.server:
            self.stall = examine_stall(self._context, server, self._pulse)

    def _notice_outside_faults(self) -> None:
        if self._worker.cancelled():
            raise KeyboardInterrupt
        server = self._context.server
        if server and server.process.log.error:
            raise server.process.log.error
        if self._holdings.ballast and self._holdings.ballast.wait(0) is not None:
            raise InfraError("the ballast ended early, so the memory was no longer capped")

    @contextmanager
    def _phase(self, name: str, shown_as: str | None) -> Iterator[None]:
        if shown_as:
            self.say(shown_as)
        started = time.monotonic()
        try:
            yield
        finally:
            self._context.evidence.timings[name] = round(time.monotonic() - started, 3)


def _require_alive(server: Server, result: str | Exception) -> None:
    """A pass on an engine that is now dead is no pass, and its death explains a failed request."""
    try:
        server.check_alive()
    except EngineDiedError as death:
        if isinstance(result, RequestError):
            death.args = (f"{death}; {result}",)
        raise


def _require_reachable(client: Client) -> None:
    """A server that was never there is no finding about the engine."""
    try:
        client.request("GET", "/health", timeout=10)
    except RequestError as error:
        if isinstance(error.__context__, OSError):
            raise InfraError(f"no server answers at {client.url}: {error.__context__}") from None
