"""The report's plots, each as the address of an SVG image that holds its own data."""

import base64
import io
from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pawl.drills.bench.results import Run
from pawl.drills.bench.summary import Rate

BLUE, RED, GREY = "#2563a8", "#b3372f", "#777777"
WIDTH = 8.5
BINS = 5


def rates(bars: Mapping[str, Rate]) -> str:
    figure = Figure(figsize=(WIDTH, 0.7 + 0.33 * len(bars)), layout="constrained")
    axes, shares = _axes(figure), [rate.share for rate in bars.values()]
    axes.barh(
        range(len(bars)), shares, height=0.6, color=BLUE, xerr=_whiskers(list(bars.values())), ecolor=GREY, capsize=3
    )
    axes.set_yticks(range(len(bars)), [f"{label[:40]}  {rate}" for label, rate in bars.items()], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlim(0, 1.01)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _address(figure)


def success_against_k(measured: Mapping[int, Rate], implied: Mapping[int, Rate]) -> str:
    figure = Figure(figsize=(WIDTH, 2.8), layout="constrained")
    axes = _axes(figure)
    for points, label, fill in ((measured, "run", BLUE), (implied, "does not bind: the same runs as K=20", "white")):
        if points:
            shares, whiskers = [rate.share for rate in points.values()], _whiskers(list(points.values()))
            axes.errorbar(list(points), shares, whiskers, fmt="o", color=BLUE, mfc=fill, ecolor=GREY, label=label)
    axes.set(
        xlabel="K, actions in one transaction", ylabel="mitigated", ylim=(0, 1.05), xticks=sorted({*measured, *implied})
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return _address(figure)


def severity_over_time(runs: Sequence[Run]) -> str:
    columns = 3
    rows = -(-len(runs) // columns)
    figure = Figure(figsize=(WIDTH, 1.8 * rows + 0.3), layout="constrained")
    for index, run in enumerate(runs, start=1):
        axes = _axes(figure, rows, columns, index)
        times, values = zip(*run.severity, strict=True)
        axes.fill_between(times, values, color=BLUE if run.passed else RED, alpha=0.7, linewidth=0)
        axes.vlines([at for at, _ in run.writes], 0, 2, color="black", linewidth=0.7)
        axes.set_title(f"{run.problem[:32]}\n{run.agent[:32]}", fontsize=8, parse_math=False)
        axes.set(ylim=(0, max(1.25, *values)))
        axes.tick_params(labelsize=7)
    figure.supxlabel("seconds since the agent started", fontsize=9)
    return _address(figure)


def calibration(forecasts: Sequence[tuple[float, bool]]) -> str:
    figure = Figure(figsize=(WIDTH / 2, 3.4), layout="constrained")
    axes = _axes(figure)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for index in range(BINS):
        if inside := [each for each in forecasts if min(int(each[0] * BINS), BINS - 1) == index]:
            stated, rate = fmean(confidence for confidence, _ in inside), Rate.among(right for _, right in inside)
            axes.errorbar([stated], [rate.share], _whiskers([rate]), fmt="o", color=BLUE, ecolor=GREY)
            axes.annotate(str(rate), (stated, rate.share), xytext=(5, -10), textcoords="offset points", fontsize=8)
    axes.set(xlabel="stated confidence", ylabel="first cause was right", xlim=(0, 1.1), ylim=(-0.05, 1.05))
    return _address(figure)


def _axes(figure: Figure, rows: int = 1, columns: int = 1, index: int = 1) -> Axes:
    axes = figure.add_subplot(rows, columns, index)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _whiskers(listed: Sequence[Rate]) -> list[list[float]]:
    return [[max(0, rate.share - rate.low) for rate in listed], [max(0, rate.high - rate.share) for rate in listed]]


def _address(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
