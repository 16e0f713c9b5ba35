"""A worker runs attempts one after another, and holds what they pass on: a warm engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from flaky_tracker.bundle import Bundle, Plan
from harness.attempt.preparation import Preparer
from harness.engine.forking import ForkServers
from harness.engine.server import Server
from harness.hardware.host import Host
from harness.hardware.leases import Lease
from harness.process.guarded import GuardedProcess
from harness.process.progress import Event


@dataclass
class Holdings:
    """The devices and the server of an attempt. They outlast it only to be shared."""

    lease: Lease | None = None
    server: Server | None = None
    ballast: GuardedProcess | None = None
    shared_as: str | None = None  # `Job.shared_server`

    def release(self) -> None:
        try:
            if self.server:
                self.server.stop()
            if self.ballast:
                self.ballast.stop()
        finally:
            if self.lease:
                self.lease.release()
            self.lease = self.server = self.ballast = self.shared_as = None


@dataclass
class Worker:
    """Each process of a run, and each thread of a hunt, has its own. Close it at the end."""

    bundle: Bundle
    plan: Plan
    host: Host
    environment: Mapping[str, str]  # what engines and commands inherit
    preparer: Preparer
    report: Callable[[Event], None] = lambda event: None
    cancelled: Callable[[], bool] = lambda: False  # acts as Ctrl-C does
    durable: bool = True  # each attempt outlasts a power cut, at a few milliseconds each
    holdings: Holdings = field(default_factory=Holdings)
    # False for the last attempt on a shared engine, which then stops it and answers for its end.
    keeps_engine: bool = True
    fork_servers: ForkServers | None = None  # a hunt's; a run starts every engine cold

    def close(self) -> None:
        self.holdings.release()
