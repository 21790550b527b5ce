"""Figures for papers: the four of the RBST paper, and the distinct failures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...scenarios.io.text import replacing
from ...scenarios.variables import Floats
from ..results.results import Results
from .charts import COLOURS as COLOURS
from .charts import closeness_axis, curves, nearness_by_generator
from .charts import colour as colour

_MARKERS = "osD^vP*X<>"
_MOST_POINTS_SMOOTHED = 2000
_MOST_DOTS = 60
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
    "text.parse_math": False,  # a generator's name is text, whatever it holds
    "svg.hashsalt": "hairpin",
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE):
        yield


def write_figures(results: Results, folder: Path) -> None:
    with styled():
        figures = {
            "violations": _spread(results, "violations", "Violations per session"),
            "distinct": _spread(results, "distinct", "Distinct failures per session"),
            "over-time": _over_time(results),
            "closeness": _closeness(results),
            "diameter": _spread(results, "diameter", "Test set diameter"),
        }
    for name, figure in figures.items():
        for kind in ("svg", "png"):
            save_figure(figure, folder / f"{name}.{kind}")


def save_figure(figure: Figure, path: Path) -> None:
    with styled(), replacing(path) as draft:
        figure.savefig(draft, dpi=200, metadata={"Date": None} if path.suffix == ".svg" else None)


def _new(label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.0, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.set_ylabel(label)
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_axisbelow(True)
    return figure, axes


def _shortened(name: str, most: int = 22) -> str:
    name = "".join(sign if sign.isprintable() else " " for sign in name)
    return name if len(name) <= most else f"…{name[1 - most :]}"


def _violins(axes: Axes, names: Sequence[str], samples: Sequence[Floats]) -> None:
    """As in the paper, a line marks the median and a triangle the mean."""
    rng = np.random.default_rng(0)
    for position, sample in enumerate(samples):
        values = sample[np.isfinite(sample)]
        if not len(values):
            continue
        if np.ptp(values) > 0 and len(values) > 2:
            shown = rng.permutation(values)[:_MOST_POINTS_SMOOTHED]
            violin = axes.violinplot([shown], [position], widths=0.8, showextrema=False, bw_method=0.3)
            violin["bodies"][0].set(facecolor=colour(position), alpha=0.35)  # type: ignore[index]
        if len(values) <= _MOST_DOTS:
            beside = position + rng.uniform(-0.14, 0.14, len(values))
            axes.scatter(beside, values, s=12, color=colour(position), linewidths=0, clip_on=False)
        axes.hlines(np.median(values), position - 0.25, position + 0.25, color="black", linewidth=2)
        axes.plot(
            position, values.mean(), "^", color="white", markeredgecolor="black", markersize=8, clip_on=False
        )
    labels = [_shortened(name) for name in names]
    crowded = max(map(len, labels)) * len(labels) > 52
    axes.set_xticks(range(len(names)), labels, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(names) - 0.4)


def _spread(results: Results, metric: str, label: str) -> Figure:
    figure, axes = _new(label)
    scores = results.scores(metric)
    _violins(axes, results.generators, [column.to_numpy() for _, column in scores.items()])
    if metric != "diameter":
        _count_axis(axes)
    return figure


def _count_axis(axes: Axes) -> None:
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _over_time(results: Results) -> Figure:
    figure, axes = _new("Violations so far")
    unit = results.over_time.columns[2]
    lines, labels = [], []
    for name, curve in curves(results.over_time).items():
        position, marks = results.generators.index(name), curve["at"]
        axes.fill_between(marks, curve["low"], curve["high"], color=colour(position), alpha=0.15, linewidth=0)
        marker = _MARKERS[position % len(_MARKERS)]
        lines += axes.plot(
            marks, curve["mean"], color=colour(position), marker=marker, markersize=5, clip_on=False
        )
        labels.append(_shortened(name))
        if len(marks) <= 11:
            axes.set_xticks(marks, [f"{mark:.4g}" if unit == "minutes" else f"{mark:,}" for mark in marks])
    axes.set_xlabel(unit.capitalize())
    axes.legend(lines, labels, frameon=False, loc="upper left")
    _count_axis(axes)
    return figure


def _closeness(results: Results) -> Figure:
    scale = closeness_axis(results)
    figure, axes = _new(f"{_shortened(scale['title'], 36)}, per test")
    _violins(axes, results.generators, list(nearness_by_generator(results).values()))
    axes.set_ylim(-0.03, 1.03)
    axes.set_yticks(scale["ticks"], scale["labels"])
    return figure
