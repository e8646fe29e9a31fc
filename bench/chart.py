"""The chart of bench/run: each ratio with its range and its target."""

# The type checker runs without Matplotlib.
# mypy: disable-error-code="import-not-found"

import statistics
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from results import Result
from rows import MEMORY_TARGET

# Text stays text, and the same results give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "shoal", "font.size": 9}


class Bar(NamedTuple):
    label: str
    ratios: list[float]
    target: float


def draw_bars(axes: Axes, title: str, bars: list[Bar]) -> None:
    places = range(len(bars))
    middles = [statistics.median(bar.ratios) for bar in bars]
    lows, highs = ([end(bar.ratios) for bar in bars] for end in (min, max))
    # On a logarithmic axis, a bar can only start where the sides are level.
    lengths = [middle - 1 for middle in middles]
    axes.barh(places, lengths, left=1, height=0.6, color="#7fb2dc", label="median")
    axes.hlines(places, lows, highs, color="black", linewidth=1, label="range")
    targets = [bar.target for bar in bars]
    axes.scatter(targets, places, 200, "#d55e00", marker="|", label="target", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min(1, *lows, *targets) / 1.15, max(1, *highs, *targets) * 1.15)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(places, [bar.label for bar in bars])
    axes.invert_yaxis()
    axes.secondary_yaxis("right").set_yticks(places, [f"{middle:.2f}" for middle in middles])
    axes.set_title(title, loc="left")


def draw(results: list[Result], path: Path) -> None:
    speeds = [
        Bar(f"{result.row.title}\nover {peer.name}", ratios, target)
        for result in results
        for peer, ratios, target in result.matches()
    ]
    memories = [
        Bar(result.row.title, ratios, MEMORY_TARGET)
        for result in results
        if (ratios := result.memory_ratios())
    ]
    panels = [("Shoal's speed over the peer's: higher is better", speeds, 0.42)]
    if memories:
        panels.append(("Shoal's peak memory over PyTorch's: lower is better", memories, 0.28))
    inches = [len(bars) * bar_inches for _, bars, bar_inches in panels]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, sum(inches) + 1.5), layout="constrained")
        column = figure.subplots(len(panels), squeeze=False, height_ratios=inches)[:, 0]
        for axes, (title, bars, _) in zip(column, panels, strict=True):
            draw_bars(axes, title, bars)
        figure.legend(*column[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.savefig(path, metadata={"Date": None})
