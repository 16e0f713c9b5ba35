"""Keep what Slurm does to a job from being taken for what the engine did.

Slurm ends a job by signalling all of its processes, one after another. The engine may so die, or
exit cleanly, a moment before Nightowl learns why. And a memory limit kills the engine alone.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from flaky_tracker.diagnosis import known_fault
from harness.failure import Ending

# Set in Nightowl's own jobs, and by users in theirs.
VARIABLE = "NIGHTOWL_IN_SLURM_JOB"
# The signals are microseconds apart, unless a busy node delays their sender. Few programs answer
# SIGTERM with a pass, and passes are many, so they wait less.
_PASS_WAIT_SECONDS = 0.25
_FAILURE_WAIT_SECONDS = 2.0
_TICK_SECONDS = 0.05
_OUT_OF_MEMORY = "the job ran out of the memory that Slurm gave it"


class EvictionWatch:
    """One attempt's. Outside a Slurm job it does nothing."""

    def __init__(self, environment: Mapping[str, str], root: Path = Path("/")) -> None:
        self._is_active = environment.get(VARIABLE, "0") not in ("", "0")
        self._root = root
        self._kills = self._memory_kills() if self._is_active else 0

    def confirm(self, ending: Ending, cancelled: Callable[[], bool]) -> Ending:
        """The ending, once it is clear that Slurm did not cause it. Else KeyboardInterrupt."""
        if not self._is_active or ending.outcome == "skipped":
            return ending
        wait = _PASS_WAIT_SECONDS if ending.outcome == "passed" else _FAILURE_WAIT_SECONDS
        for _ in range(round(wait / _TICK_SECONDS)):
            time.sleep(_TICK_SECONDS)
            if cancelled():
                raise KeyboardInterrupt
        if self._memory_kills() > self._kills:
            message = f"{_OUT_OF_MEMORY}; raise `memory_gib` in the lane's `slurm:` keys"
            return Ending("infra", message, known_fault("unknown", _OUT_OF_MEMORY))
        return ending

    def _memory_kills(self) -> int:
        """How many processes of this control group the kernel has killed for memory."""
        kills = 0
        with suppress(OSError):
            for line in (self._root / "proc/self/cgroup").read_text().splitlines():
                _, controllers, group = line.split(":", 2)
                if "slurm" in group and controllers in ("", "memory"):  # version 2, or 1
                    counters = "memory.oom_control" if controllers else "memory.events"
                    folder = self._root / "sys/fs/cgroup" / controllers / group.lstrip("/")
                    with suppress(OSError):
                        text = (folder / counters).read_text()
                        kills += sum(map(int, re.findall(r"^oom_kill (\d+)", text, re.MULTILINE)))
        return kills
