"""Keep what Slurm does to a job from being taken for what the engine did.

Slurm ends a job by signalling all of its processes, one after another. The engine may so die, or
exit cleanly, a moment before Nightowl learns why. And a memory limit kills the engine alone.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from nightowl_base.errors import InfraError

# Set in Nightowl's own jobs, and by users in theirs.
VARIABLE = "NIGHTOWL_IN_SLURM_JOB"
# The signals are microseconds apart, unless a busy node delays their sender. Few programs answer
# SIGTERM with a pass, and passes are many, so they wait less.
_PASS_WAIT_SECONDS = 0.25
_FAILURE_WAIT_SECONDS = 2.0
_TICK_SECONDS = 0.05
_OUT_OF_MEMORY = "the job ran out of the memory that Slurm gave it; raise the lane's `memory_gib`"


class EvictionWatch:
    """One attempt's. Outside a Slurm job it does nothing."""

    def __init__(self, environment: Mapping[str, str], root: Path = Path("/")) -> None:
        self._is_active = environment.get(VARIABLE, "0") not in ("", "0")
        self.waited_seconds = 0.0
        self._root = root
        self._kills = self._memory_kills() if self._is_active else 0

    def confirm(self, result: str | Exception, cancelled: Callable[[], bool]) -> str | Exception:
        """The check's result, once it is clear that Slurm did not cause it.

        Slurm's SIGTERM ends the wait as Ctrl-C does, so that nothing is recorded.
        """
        if not self._is_active:
            return result
        wait = _PASS_WAIT_SECONDS if isinstance(result, str) else _FAILURE_WAIT_SECONDS
        began = time.monotonic()
        while self.waited_seconds < wait:
            time.sleep(_TICK_SECONDS)
            self.waited_seconds = time.monotonic() - began
            if cancelled():
                raise KeyboardInterrupt
        return InfraError(_OUT_OF_MEMORY) if self._memory_kills() > self._kills else result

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
