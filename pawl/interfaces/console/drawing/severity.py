"""The chart of severity over time. Positions are percentages, so it fits any width without scaling its text."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise

from pawl.domain.reports import SeveritySample
from pawl.ledger.charts import MAX_SAMPLES
from pawl.service.summaries import TimelineEvent, in_utc

LONGEST_INTERVAL = timedelta(seconds=90)
"""Samples further apart than this are not joined by a line, since nothing was measured between them."""
SHORTEST_SPAN = timedelta(seconds=10)
HEADROOM = 1.05
MARK_ROOM = 7

Point = tuple[float, float]


@dataclass(frozen=True)
class PlotMarker:
    number: int
    x: float
    label_x: float
    moment: TimelineEvent


@dataclass(frozen=True)
class SeverityPlot:
    stretches: list[list[Point]]
    """Runs of samples with no gap among them."""
    gaps: list[tuple[float, float]]
    """The x at which each unmeasured period begins and ends."""
    marks: list[PlotMarker]
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    peak: float | None
    last: SeveritySample


def plot_of(samples: list[SeveritySample], moments: list[TimelineEvent]) -> SeverityPlot | None:
    if not samples:
        return None
    times = [*(sample.at for sample in samples), *(moment.at for moment in moments)]
    start, span = min(times), max(max(times) - min(times), SHORTEST_SPAN)
    peak = max((sample.severity for sample in samples if sample.severity is not None), default=None)
    top = _round_up(HEADROOM * peak) if peak else 1

    def x_of(at: datetime) -> float:
        return round(100 * ((at - start) / span), 2)

    # The ledger thins a long series, and the wider spacing that results is not a gap.
    longest_interval = max(LONGEST_INTERVAL, 3 * span / MAX_SAMPLES)
    stretches = [
        [(x_of(sample.at), round(100 - 100 * (sample.severity or 0) / top, 2)) for sample in run]
        for run in _unbroken(samples, longest_interval)
    ]
    form = "%H:%M:%S" if span < timedelta(hours=12) else "%b %d %H:%M"
    return SeverityPlot(
        stretches=stretches,
        gaps=_gaps(stretches, samples, x_of(samples[-1].at)),
        marks=_marks([(x_of(moment.at), moment) for moment in moments]),
        levels=[(100 - 100 * share, f"{top * share:g}") for share in (0, 0.5, 1)],
        times=[(100 * share, in_utc(start + span * share, form)) for share in (0, 0.5, 1)],
        peak=peak,
        last=samples[-1],
    )


def _unbroken(samples: list[SeveritySample], longest_interval: timedelta) -> list[list[SeveritySample]]:
    runs: list[list[SeveritySample]] = []
    for _, group in filter(lambda pair: pair[0], groupby(samples, lambda sample: sample.severity is not None)):
        runs.append([])
        for sample in group:
            if runs[-1] and sample.at - runs[-1][-1].at > longest_interval:
                runs.append([])
            runs[-1].append(sample)
    return runs


def _gaps(stretches: list[list[Point]], samples: list[SeveritySample], last_x: float) -> list[tuple[float, float]]:
    if not stretches:
        return [(0, 100)]
    before = [(0.0, stretches[0][0][0])] if samples[0].severity is None else []
    after = [(stretches[-1][-1][0], last_x)] if samples[-1].severity is None else []
    return [*before, *((one[-1][0], other[0][0]) for one, other in pairwise(stretches)), *after]


def _marks(placed: list[tuple[float, TimelineEvent]]) -> list[PlotMarker]:
    """Numbers the events and spreads out labels that would overlap: first to the right, then back from the edge."""
    room, labels = min(MARK_ROOM, 100 / max(len(placed), 1)), [x for x, _ in placed]
    for index in range(1, len(labels)):
        labels[index] = max(labels[index], labels[index - 1] + room)
    labels = [round(min(x, 100 - room * (len(labels) - number)), 2) for number, x in enumerate(labels, 1)]
    return [PlotMarker(index + 1, x, labels[index], moment) for index, (x, moment) in enumerate(placed)]


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * step for step in (1, 2, 3, 4, 6, 8, 10) if unit * step >= value)
