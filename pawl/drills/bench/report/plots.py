"""The layout of the report's plots: their axes and points. The macros in plots.html draw them as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from pawl.drills.bench.results import TrialResult
from pawl.drills.bench.summary import Proportion

WIDTH = 820
BAR_HEIGHT = 30
CALIBRATION_BINS = 5
PERCENTAGES = {fifth / 5: f"{fifth / 5:.0%}" for fifth in range(6)}


@dataclass(frozen=True)
class PlotAxis:
    """Maps the values from 0 to `highest` onto the pixels from `start` to `end`."""

    start: float
    end: float
    highest: float
    ticks: Mapping[float, str]
    title: str = ""

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * min(max(value / self.highest, 0), 1), 1)


@dataclass(frozen=True)
class Plot:
    width: int
    height: int
    x: PlotAxis
    y: PlotAxis


def rates_plot(count: int) -> Plot:
    """A plot for `count` horizontal bars, with room on the left for their labels."""
    bottom = 5 + BAR_HEIGHT * count
    return Plot(WIDTH, bottom + 25, PlotAxis(300, WIDTH - 25, 1, PERCENTAGES), PlotAxis(bottom, 5, count, {}))


def k_plot(values: Sequence[int]) -> Plot:
    x = PlotAxis(65, WIDTH - 25, max(values) + 2, {k: str(k) for k in values}, "K, actions in one transaction")
    return Plot(WIDTH, 270, x, PlotAxis(225, 35, 1, PERCENTAGES, "mitigated"))


def severity_plot(run: TrialResult) -> Plot:
    """A plot a third of the page wide, with room above for the problem and the agent."""
    last = max(1, *(at for at, _ in [*run.severity, *run.writes]))
    worst = max(1.25, *(value for _, value in run.severity))
    x = PlotAxis(35, WIDTH // 3 - 20, last, _round_ticks(last), "seconds since the agent started")
    return Plot(WIDTH // 3 - 5, 200, x, PlotAxis(155, 42, worst, _round_ticks(worst)))


def calibration_plot() -> Plot:
    x = PlotAxis(65, 365, 1, PERCENTAGES, "stated confidence")
    return Plot(420, 330, x, PlotAxis(285, 15, 1, PERCENTAGES, "first cause was right"))


def calibration_points(forecasts: Sequence[tuple[float, bool]]) -> list[tuple[float, Proportion]]:
    """For each bin of stated confidence that is not empty: its mean, and how often the first cause was right."""
    bins: dict[int, list[tuple[float, bool]]] = {}
    for confidence, right in sorted(forecasts):
        bins.setdefault(min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1), []).append((confidence, right))
    return [
        (fmean(stated for stated, _ in each), Proportion.among(right for _, right in each)) for each in bins.values()
    ]


def _round_ticks(highest: float) -> dict[float, str]:
    """At most five ticks from 0, a step of 1, 2 or 5 times a power of ten apart."""
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if highest / (power * factor) < 5)
    return {index * step: f"{index * step:g}" for index in range(int(highest / step) + 1)}
