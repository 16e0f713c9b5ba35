"""What a failure costs a shrink beside a pass: a breakdown also costs a new engine."""

from collections import deque
from collections.abc import Mapping
from statistics import median

# Plays get shorter as the trace does, so only the latest count.
_LATEST = 5
_SHORTEST_PLAY_SECONDS = 0.01


class RestartCost:
    def __init__(self) -> None:
        self._starts: deque[float] = deque(maxlen=_LATEST)
        self._plays: deque[float] = deque(maxlen=_LATEST)

    def note(self, timings: Mapping[str, float]) -> None:
        """Take the timings that a run recorded, so that a resumed search makes the same choices."""
        for phase, latest in (("startup", self._starts), ("check", self._plays)):
            latest += [timings[phase]] if phase in timings else []

    def in_passes(self) -> float:
        if not self._starts or not self._plays:
            return 1.0
        return 1 + median(self._starts) / max(median(self._plays), _SHORTEST_PLAY_SECONDS)
