"""A chart's geometry. The plot stretches to its box, and its labels stay text of a fixed size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

WIDTH, HEIGHT = 1000, 100
_MOST_STEPS = 4

Point = tuple[float, float]  # x runs from 0 to 1; y is in the chart's own unit


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, low: float, high: float) -> "Axis":
        """Round figures that hold both."""
        if high - low <= abs(high) * 1e-6:
            margin = abs(high) / 20 or 1
            low, high = (low and low - margin), high + margin
        rough = (high - low) / (_MOST_STEPS - 1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
        return cls(math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step, step)

    def height(self, value: float) -> float:
        return round(HEIGHT * (self.high - value) / (self.high - self.low), 1)

    def ticks(self, label: Callable[[float], str]) -> list[tuple[float, str]]:
        count = round((self.high - self.low) / self.step)
        values = (round(self.low + n * self.step, 12) for n in range(count + 1))
        return [(self.height(value), label(value)) for value in values]


@dataclass
class Chart:
    lane: str
    summary: str  # what it shows, for its caption and for those who cannot see it
    axis: Axis
    ticks: list[tuple[float, str]]
    ends: tuple[str, str]  # the labels of the left and right edge
    layers: list[tuple[str, str]] = field(default_factory=list)  # a style, and a path
    flags: list[tuple[float, str]] = field(default_factory=list)  # labels above the plot
    tips: list[tuple[float, str]] = field(default_factory=list)  # what pointing at x reads out

    def line(self, style: str, points: Iterable[Point]) -> None:
        self._add(style, "".join(f"{'L' if n else 'M'}{self._at(p)}" for n, p in enumerate(points)))

    def dots(self, style: str, points: Iterable[Point]) -> None:
        self._add(style, "".join(f"M{self._at(point)}h0" for point in points))

    def band(self, style: str, lows: Sequence[Point], highs: Sequence[Point]) -> None:
        self.line(style, [*lows, *reversed(highs)])

    def box(self, style: str, left: float, right: float, low: float, high: float) -> None:
        self.band(style, [(left, low), (right, low)], [(left, high), (right, high)])

    def _at(self, point: Point) -> str:
        return f"{point[0] * WIDTH:.0f} {self.axis.height(point[1]):g}"

    def _add(self, style: str, path: str) -> None:
        if path:
            self.layers.append((style, path))
