"""The four figures of the RBST paper: violations, violations over time, closeness and diversity."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...scenarios.files import replacing
from ...scenarios.requirements import closeness, near_miss_scale
from ...scenarios.variables import Floats
from .counts import nearness
from .results import Results
from .statistics import mean_interval

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555", "#8C6D1F")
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


def draw_figures(results: Results) -> dict[str, Figure]:
    with styled():
        return {
            "violations": _spread(results, "violations", "Violations per session"),
            "over-time": _over_time(results),
            "closeness": _closeness(results),
            "diameter": _spread(results, "diameter", "Test set diameter"),
        }


def save_figure(figure: Figure, path: Path) -> None:
    with styled(), replacing(path) as draft:
        figure.savefig(draft, dpi=200, metadata={"Date": None} if path.suffix == ".svg" else None)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def _new(label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.0, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.set_ylabel(label)
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_axisbelow(True)
    return figure, axes


def _shortened(name: str) -> str:
    return name if len(name) <= 22 else f"…{name[-21:]}"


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
    if metric == "violations":
        _count_axis(axes)
    return figure


def _count_axis(axes: Axes) -> None:
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _over_time(results: Results) -> Figure:
    figure, axes = _new("Violations so far")
    unit = results.over_time.columns[2]
    lines, labels = [], []
    for name, own in results.over_time.groupby("generator", sort=False):
        position = results.generators.index(name)
        steps = own.groupby(unit)["violations"]
        marks = list(steps.groups)
        mean, low, high = np.array([mean_interval(values.to_numpy(float)) for _, values in steps]).T
        axes.fill_between(marks, low.clip(0), high, color=colour(position), alpha=0.15, linewidth=0)
        marker = _MARKERS[position % len(_MARKERS)]
        lines += axes.plot(marks, mean, color=colour(position), marker=marker, markersize=5, clip_on=False)
        labels.append(_shortened(name))
        if len(marks) <= 11:
            axes.set_xticks(marks, [f"{mark:.4g}" if unit == "minutes" else f"{mark:,}" for mark in marks])
    axes.set_xlabel(unit.capitalize())
    axes.legend(lines, labels, frameon=False, loc="upper left")
    _count_axis(axes)
    return figure


def _closeness(results: Results) -> Figure:
    record = results.record
    figure, axes = _new("Closeness to violation (1 violates)")
    near = nearness(record)
    finished = results.compared[["generator", "repetition"]]
    tests = record.tests[["generator", "repetition"]].assign(near=near).merge(finished)
    _violins(
        axes,
        results.generators,
        [tests["near"][tests["generator"] == g].to_numpy() for g in results.generators],
    )
    axes.set_ylim(-0.03, 1.03)
    if len(record.space.targets) == 1:
        _label_in_own_units(axes, results)
    return figure


def _label_in_own_units(axes: Axes, results: Results) -> None:
    """Keeps the closeness scale, on which "no such actor" is merely far, but writes margins beside it."""
    scale = near_miss_scale(results.record.margins()[:, 0])
    margins = np.array([0, *(float(f"{scale * factor:.1g}") for factor in (0.25, 0.5, 1, 2, 5)), np.inf])
    margins = np.unique(margins)
    labels = ["violation", *(f"{margin:g}" for margin in margins[1:-1]), "far"]
    axes.set_yticks(closeness(margins, scale), labels)
    axes.set_ylabel(f"Margin to {_shortened(results.record.space.targets[0].name)}, per test")
