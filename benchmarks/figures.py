"""What a measure reports, and how it is printed."""

import math
import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any


class Failed(Exception):
    """A measure cannot give a figure that deserves trust."""


def progress(text: str) -> None:
    print(f"[{text}]", file=sys.stderr, flush=True)


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is a value that was seen."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    median: float
    low: float
    high: float
    runs: int
    least: float | None = None
    most: float | None = None

    def at_least(self, bar: float) -> "Figure":
        return replace(self, least=bar)

    def at_most(self, bar: float) -> "Figure":
        return replace(self, most=bar)

    @property
    def met(self) -> bool | None:
        if self.least is not None:
            return self.median >= self.least
        return None if self.most is None else self.median <= self.most

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "met": self.met}

    def __str__(self) -> str:
        spread = f"{_number(self.low)} to {_number(self.high)}" if self.low < self.high else ""
        line = f"{self.name:66} {_number(self.median):>9} {self.unit:8} {spread:20} n={self.runs}"
        if self.met is None:
            return line
        bar = f"at least {self.least:g}" if self.most is None else f"at most {self.most:g}"
        return f"{line}  bar: {bar}, {'met' if self.met else 'MISSED'}"


Line = Figure | str  # text is a note


def figure(name: str, unit: str, runs: Iterable[float]) -> Figure:
    values = list(runs)
    return Figure(name, unit, statistics.median(values), min(values), max(values), len(values))


def ratio(name: str, above: Figure, below: Figure) -> Figure:
    """Of the medians. Its spread runs from the least to the most that any two runs give."""
    spread = (above.low / below.high, above.high / below.low)
    return Figure(name, "times", above.median / below.median, *spread, min(above.runs, below.runs))
