"""Turn what every hunt's call has into a target and limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from flaky_tracker.home import Home
from harness.hunt.core.session import HuntOptions
from harness.hunt.core.target import Target, TargetOptions
from nightowl_base.calls import HuntCall, TargetCall, as_path, seconds_in, several


@dataclass(frozen=True)
class Site:
    """Where a hunt's runs are made: on this host, unless a subclass says otherwise."""

    branch: str | None = None  # to record, in place of the CI job's
    environment: Mapping[str, str] = field(default_factory=dict)  # added to every run's

    def choose_lane(self, asked: TargetOptions, recorded_lane: str | None = None) -> TargetOptions:
        return asked

    def arrange(
        self, options: HuntOptions, target: Target, asked: TargetOptions, workers: int | None
    ) -> HuntOptions:
        return replace(
            options, workers=workers or 1, branch=self.branch, environment=self.environment
        )


def target_asked(call: TargetCall) -> TargetOptions:
    is_check = isinstance(call.target, str)
    return TargetOptions(
        check=str(call.target) if is_check else None,
        command=() if is_check else several(call.target),
        name=call.name,
        matrix=as_path(call.matrix),
        lane=call.lane,
        engine=call.engine,
        timeout_seconds=seconds_in(call.timeout, "--timeout"),
    )


def options_asked(call: HuntCall, max_runs: int | None, *, resume: bool) -> HuntOptions:
    """Set the limits of a hunt that `call` would start, and that it would also resume."""
    home, line = Home.locate(as_path(call.home)), call.line()
    return HuntOptions(
        home, line, line, 1, max_runs, seconds_in(call.max_time, "--max-time"), resume
    )
