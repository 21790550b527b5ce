"""The charts that compare generators, for the report and as figures for papers. None grows with the tests."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...scenarios.requirements import closeness, near_miss_scale
from ...scenarios.variables import Floats
from ..results.counts import first_finds, nearness, violations_over_time
from ..results.results import METRICS, Results
from ..results.statistics import mean_interval
from .figures import Chart, colour, marker, save_figure, shortened, styled
from .text import title

# The four of the RBST paper, and the modes and cells.
_FIGURES = {
    "modes": "Ways to fail per session",
    "modes-over-time": "Ways to fail so far",
    "violations": "Violations per session",
    "distinct": "{cells} per session",
    "over-time": "Violations so far",
    "closeness": "Closeness to violation, per test",
    "diameter": "Test set diameter",
}
_KINDS = ("svg", "png")
FIGURE_FILES = [f"{name}.{kind}" for name in _FIGURES for kind in _KINDS]
_STEPS_OF_ONE_SESSION = 360
_CLOSENESS_LEVELS = np.linspace(1, 0, 51)
_MOST_MARKERS = 13
_MOST_POINTS_SMOOTHED = 2000
_MOST_DOTS = 200
_MOST_DOTS_ON_PAPER = 60
_LONGEST_NAME = 20


def page_charts(results: Results, names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """By their ids in the page."""
    drawings: dict[str, Callable[[Chart, Results], None]] = {
        **{
            f"time-{metric}": partial(_over_time, metric=metric)
            for metric in ("modes", "violations", "distinct")
        },
        **{f"spread-{metric}": partial(_spread, metric=metric) for metric in METRICS},
        **{f"reliability-{measure}": partial(_reliability, measure=measure) for measure in "pf"},
        "closeness": _shares_within,
    }
    charts = {}
    with styled(on_page=True):
        for name in names:
            drawings[name](chart := Chart(on_page=True), results)
            charts[name] = chart.inline(name)
    return charts


def write_figures(results: Results, folder: Path) -> None:
    for name, label in _FIGURES.items():
        with styled():
            chart = Chart(on_page=False)
            chart.axes.set_ylabel(label.format(cells=title("distinct", results.record.space)))
            drawings: dict[str, Callable[[Chart, Results], None]] = {
                "over-time": _over_time,
                "modes-over-time": partial(_over_time, metric="modes"),
                "closeness": _closeness_per_test,
            }
            drawings.get(name, partial(_spread, metric=name))(chart, results)
            if chart.series:
                lines = [Line2D([], [], color=paint, marker=shape) for paint, shape in chart.series.values()]
                names = [shortened(series, _LONGEST_NAME) for series in chart.series]
                chart.axes.legend(lines, names, frameon=False, loc="upper left")
        for kind in _KINDS:
            save_figure(chart.figure, folder / f"{name}.{kind}")


def front_chart(front: pd.DataFrame) -> dict[str, Any]:
    """DeepGD's Pareto front, for a page."""
    with styled(on_page=True):
        chart = Chart(on_page=True)
        chart.series = {"Sets on the front": (colour(0), "o"), "Chosen": (colour(3), "D")}
        for sets, (paint, shape), size in zip(
            (front, front[front["chosen"]]), chart.series.values(), (5, 10), strict=True
        ):
            chart.axes.plot(sets["uncertainty"], sets["diversity"], shape, color=paint, markersize=size)
        values = [
            f"{'Chosen: ' * own.chosen}Gini {_rounded(own.uncertainty)}, diversity {_rounded(own.diversity)}"
            for own in front.itertuples()
        ]
        chart.tell(front["uncertainty"], front["diversity"], values)
        chart.axes.set(xlabel="Mean Gini score", ylabel="Geometric diversity (log)")
        chart.axes.locator_params(nbins=5)
        chart.axes.ticklabel_format(useOffset=False)
        chart.axes.grid()
        return chart.inline("front")


def _over_time(chart: Chart, results: Results, metric: str = "violations") -> None:
    """The mean over each generator's sessions, with a 95% interval. A page shows a lone session's every step."""
    stepped = chart.on_page and len(results.sessions) == 1
    numbers = results.mode_numbers if metric == "modes" else None
    counted = None if metric == "violations" else first_finds(results.record, numbers)
    steps = violations_over_time(results.record, counted, _STEPS_OF_ONE_SESSION if stepped else None)
    unit = steps.columns[2]
    for name, own in steps.merge(results.compared[["generator", "repetition"]]).groupby(
        "generator", sort=False
    ):
        table, place = own.pivot_table("violations", unit, "repetition"), results.generators.index(name)
        at = table.index.to_numpy()
        mean, low, high = np.array([mean_interval(step) for step in table.to_numpy(float)]).T
        chart.axes.fill_between(at, low.clip(0), high, color=colour(place), alpha=0.15, linewidth=0)
        style: dict[str, Any] = {"drawstyle": "steps-post", "marker": ""} if stepped else {}
        _curve(chart, results, place, at, mean, **style)
        values = [
            f"{name}: {_with_interval(*step)} after {_rounded(mark)} {unit}"
            for mark, *step in zip(at, mean, low.clip(0), high, strict=True)
        ]
        chart.tell(at, mean, values)
        if len(at) <= 7:
            chart.axes.set_xticks(at, [_rounded(mark) for mark in at])
        elif unit == "tests":
            _whole_numbers(chart.axes.xaxis)
    chart.axes.set_xlabel(unit.capitalize())
    _count_axis(chart, chart.axes.yaxis)
    chart.axes.grid(axis="y")


def _spread(chart: Chart, results: Results, metric: str) -> None:
    samples = {name: column.to_numpy() for name, column in results.scores(metric).items()}
    measured = _violins(chart, samples)
    if metric != "diameter":
        _count_axis(chart, measured)


def _closeness_per_test(chart: Chart, results: Results) -> None:
    label = _closeness_axis(_violins(chart, _nearness_by_generator(results)), results)
    chart.axes.set(ylim=(-0.03, 1.03), ylabel=f"{label}, per test")


def _shares_within(chart: Chart, results: Results) -> None:
    """The share of tests that came at least this close, at each level."""
    for place, (name, near) in enumerate(_nearness_by_generator(results).items()):
        if len(near):
            shares = 1 - np.searchsorted(np.sort(near), _CLOSENESS_LEVELS) / len(near)
            _curve(chart, results, place, _CLOSENESS_LEVELS, shares)
            chart.tell(_CLOSENESS_LEVELS, shares, [f"{name}: {share:.0%}" for share in shares])
    chart.axes.set(xlim=(1.04, -0.03), ylim=(-0.02, 1.04), xlabel=_closeness_axis(chart.axes.xaxis, results))
    chart.axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    chart.axes.grid()


def _reliability(chart: Chart, results: Results, measure: str) -> None:
    worded = "{:.0%}".format if measure == "p" else _rounded
    for name, row in results.reliability.iterrows():
        value, low, high = (row[measure + end] for end in ("", "_low", "_high"))
        place = results.generators.index(name)
        if math.isnan(value):
            chart.axes.text(0, place, " found none", va="center")
            continue
        chart.axes.plot([low, high], [place, place], color=colour(place), linewidth=2)
        chart.axes.plot(value, place, "o", color=colour(place), markersize=9, clip_on=False)
        chart.tell([value], place, [f"{name}: {_with_interval(value, low, high, worded)}"])
    measured = _names_axis(chart, results.generators)
    if measure == "p":
        chart.axes.set_xlim(-0.02, 1.02)
        measured.set_major_formatter(PercentFormatter(1, 0))
    else:
        _count_axis(chart, measured)


def _curve(chart: Chart, results: Results, place: int, x: Floats, y: Floats, **style: Any) -> None:
    chart.series[results.generators[place]] = colour(place), marker(place)
    style = {"marker": marker(place), "markevery": math.ceil(len(x) / _MOST_MARKERS), **style}
    chart.axes.plot(x, y, color=colour(place), linewidth=1.8, markersize=5, clip_on=False, **style)


def _violins(chart: Chart, samples: Mapping[str, Floats]) -> Axis:
    """As in the paper, a line marks the median and a triangle the mean. Returns the axis of the values.

    In a page they lie on their sides, which leaves room for the names on a phone.
    """

    def oriented(values: Any, beside: Any) -> list[Any]:
        return list(np.broadcast_arrays(np.atleast_1d(values), beside))[:: 1 if chart.on_page else -1]

    axes, rng = chart.axes, np.random.default_rng(0)
    for place, (name, sample) in enumerate(samples.items()):
        values, paint = sample[np.isfinite(sample)], colour(place)
        if not len(values):
            continue
        if np.ptp(values) > 0 and len(values) > 2:
            shown = [rng.permutation(values)[:_MOST_POINTS_SMOOTHED]]
            way: Any = "horizontal" if chart.on_page else "vertical"
            violin = axes.violinplot(
                shown, [place], orientation=way, widths=0.8, showextrema=False, points=60, bw_method=0.3
            )
            violin["bodies"][0].set(facecolor=paint, alpha=0.25)  # type: ignore[index]
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        axes.plot(*oriented([low, high], place), color="black", linewidth=1)
        axes.plot(*oriented(median, [place - 0.25, place + 0.25]), color="black", linewidth=2)
        axes.plot(*oriented(values.mean(), place), "^", mfc="white", mec="black", ms=8, clip_on=False)
        if len(values) <= (_MOST_DOTS if chart.on_page else _MOST_DOTS_ON_PAPER):
            equal = pd.Series(values).groupby(values)  # which fan out, so that every session shows
            count = equal.transform("size")
            dots = oriented(
                values, place + (equal.cumcount() - (count - 1) / 2) * (0.7 / count).clip(upper=0.12)
            )
            axes.plot(*dots, "o", color=paint, markersize=4, markeredgewidth=0, clip_on=False)
            chart.tell(dots[0], dots[1], [f"{name}: {_rounded(value)}" for value in values])
    return _names_axis(chart, list(samples))


def _names_axis(chart: Chart, names: list[str]) -> Axis:
    """Returns the other axis."""
    axes, labels = chart.axes, [shortened(name, _LONGEST_NAME) for name in names]
    axes.grid(axis="x" if chart.on_page else "y")
    if chart.on_page:
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=6)
        return axes.xaxis
    crowded = max(map(len, labels)) * len(labels) > 52
    axes.set_xticks(range(len(names)), labels, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(names) - 0.4)
    return axes.yaxis


def _count_axis(chart: Chart, axis: Axis) -> None:
    most = max(axis.get_data_interval()[1], 1)
    (chart.axes.set_xlim if axis is chart.axes.xaxis else chart.axes.set_ylim)(-0.03 * most, 1.05 * most)
    _whole_numbers(axis)


def _whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:,.0f}")


def _closeness_axis(axis: Axis, results: Results) -> str:
    """The scale on which "no such actor" is merely far, with one requirement's margins. Returns its title."""
    targets = results.record.space.targets
    if len(targets) > 1:
        axis.set_ticks([1, 0.75, 0.5, 0.25, 0], ["violation", "0.75", "0.5", "0.25", "far"])
        return "Closeness to violation"
    scale = near_miss_scale(results.record.margins()[:, 0])
    rounded = np.array([float(f"{scale * factor:.1g}") for factor in (0.25, 0.5, 1, 2, 5)])
    margins = np.unique([0, *rounded, np.inf])
    axis.set_ticks(closeness(margins, scale), ["violation", *(f"{m:g}" for m in margins[1:-1]), "far"])
    return f"Margin to {shortened(targets[0].name, 26)}"


def _nearness_by_generator(results: Results) -> dict[str, Floats]:
    """The closeness of each test that has a verdict, in the sessions that are compared."""
    record = results.record
    tests = record.tests[["generator", "repetition"]].assign(near=nearness(record))
    tests = tests[record.judged].merge(results.compared[["generator", "repetition"]])
    return {
        name: tests["near"][tests["generator"] == name].dropna().to_numpy() for name in results.generators
    }


def _rounded(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 10 else f"{value:,.2f}".rstrip("0").removesuffix(".")


def _with_interval(value: float, low: float, high: float, worded: Callable[[float], str] = _rounded) -> str:
    return worded(value) + ("" if math.isnan(high) else f" [{worded(low)}, {worded(high)}]")
