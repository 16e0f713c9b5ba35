"""Decide how long a hunt forks its engines, and whether its answer may rest on them.

Forks share an address layout and a hash seed, which can hide a fault. So their passes are evidence
only in a hunt where a forked start has also shown the fault.
"""

import os
import time
from collections.abc import Iterable
from dataclasses import replace

from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.engine.forking import ForkServers
from harness.matrix.job import Job
from nightowl_base.errors import InputError
from nightowl_base.wording import counted


def wants_cold_starts() -> bool:
    wanted = os.environ.get("NIGHTOWL_STARTS", "").strip().casefold() or "fast"
    if wanted not in ("fast", "cold"):
        raise InputError(f'NIGHTOWL_STARTS is "{wanted}"; give "fast" or "cold"')
    return wanted == "cold"


def was_forked(attempt: Attempt) -> bool:
    return attempt.engine is not None and attempt.engine.start == "forked"


def unproven_forks(attempts: Iterable[Attempt], signature: str | None) -> list[Attempt]:
    """List the forked attempts, unless one showed the fault. With no signature, any fault does."""
    forked = list(filter(was_forked, attempts))
    faults = (a.diagnosis for a in forked if a.outcome == "failed" and a.diagnosis)
    return [] if any(not signature or fault.answers_to(signature) for fault in faults) else forked


class FastStarts:
    def __init__(self) -> None:
        self.servers = ForkServers()
        self.set_aside: set[str] = set()  # the ids of forked attempts that are no evidence
        self._is_barred = wants_cold_starts()
        self._half_time: float | None = None  # None while no engine is to be forked

    def begin(self, deadline: float) -> None:
        self._half_time = None if self._is_barred else (time.monotonic() + deadline) / 2

    def applied_to(self, job: Job) -> Job:
        return job if self._half_time is None else replace(job, fast_start=True)

    def have_had_their_time(self, attempts: Iterable[Attempt]) -> bool:
        """Say whether the other half of the hunt's time is needed for cold starts."""
        is_late = self._half_time is not None and time.monotonic() > self._half_time
        return is_late and bool(unproven_forks(attempts, None))

    def end_if_unproven(self, attempts: Iterable[Attempt], so_far: Hunt) -> str | None:
        """Set the forked attempts aside, and say so, unless they showed the fault or the step."""
        if so_far.metric is None:
            unproven = unproven_forks(attempts, so_far.signature)
        else:
            has_step = so_far.verdict in ("culprit", "range")
            unproven = [] if has_step else list(filter(was_forked, attempts))
        self.set_aside = {attempt.id for attempt in unproven}
        if not self.set_aside:
            return None
        self._half_time = None
        sought = f"A step in {so_far.metric}" if so_far.metric else "The fault"
        return (
            f"{sought} did not show in {counted(len(self.set_aside), 'attempt')} with fast "
            "starts, which can hide one. Only cold starts count."
        )
