"""The numbers behind each chart, for the page and for the figures. Their size does not grow with the tests."""

from typing import Any

import numpy as np
import pandas as pd

from ...scenarios.requirements import closeness, near_miss_scale
from ...scenarios.variables import Floats
from ..results.counts import first_finds, nearness, violations_over_time
from ..results.results import Results
from ..results.statistics import mean_interval

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555", "#8C6D1F")
_STEPS_OF_ONE_SESSION = 360
_CLOSENESS_LEVELS = np.linspace(1, 0, 51)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def chart_data(results: Results) -> dict[str, Any]:
    record = results.record
    steps = _STEPS_OF_ONE_SESSION if len(results.sessions) == 1 else None
    violations, distinct = (
        curves(
            violations_over_time(record, counted, steps).merge(results.compared[["generator", "repetition"]])
        )
        for counted in (None, first_finds(record))
    )
    near = nearness_by_generator(results)
    scores = {metric: results.scores(metric) for metric in ("violations", "distinct", "diameter")}
    generators = [
        {
            "name": name,
            "colour": colour(results.generators.index(name)),
            "over_time": {"violations": violations[name], "distinct": distinct[name]},
            "sessions": {metric: _spread(table[name].dropna()) for metric, table in scores.items()},
            "within": _shares_within(near[name]),
            "reliability": results.reliability.loc[name].to_dict(),
        }
        for name in results.generators
        if name in violations
    ]
    return {
        "generators": generators,
        "unit": results.over_time.columns[2],
        "stepped": steps is not None,
        "closeness": {"levels": _CLOSENESS_LEVELS.round(2).tolist(), **closeness_axis(results)},
    }


def curves(over_time: pd.DataFrame) -> dict[str, dict[str, list[float]]]:
    """For each generator the steps, and at each the mean over its sessions with a 95% interval."""
    found = {}
    for name, own in over_time.groupby("generator", sort=False):
        table = own.pivot_table("violations", over_time.columns[2], "repetition")
        mean, low, high = np.array([mean_interval(step) for step in table.to_numpy(float)]).T
        found[str(name)] = {"at": table.index.tolist(), "mean": mean.tolist()}
        found[str(name)] |= {"low": low.clip(0).tolist(), "high": high.tolist()}
    return found


def nearness_by_generator(results: Results) -> dict[str, Floats]:
    """The closeness of each test that has a verdict, in the sessions that are compared."""
    record = results.record
    tests = record.tests[["generator", "repetition"]].assign(near=nearness(record))
    tests = tests[record.judged].merge(results.compared[["generator", "repetition"]])
    return {
        name: tests["near"][tests["generator"] == name].dropna().to_numpy() for name in results.generators
    }


def closeness_axis(results: Results) -> dict[str, Any]:
    """The closeness scale, on which "no such actor" is merely far. One requirement's margins are written beside it."""
    targets = results.record.space.targets
    if len(targets) > 1:
        ticks = [1, 0.75, 0.5, 0.25, 0]
        return {
            "title": "Closeness to violation",
            "ticks": ticks,
            "labels": ["violation", *map(str, ticks[1:-1]), "far"],
        }
    scale = near_miss_scale(results.record.margins()[:, 0])
    margins = np.unique([0, *(float(f"{scale * factor:.1g}") for factor in (0.25, 0.5, 1, 2, 5)), np.inf])
    return {
        "title": f"Margin to {targets[0].name}",
        "ticks": closeness(margins, scale).tolist(),
        "labels": ["violation", *(f"{margin:g}" for margin in margins[1:-1]), "far"],
    }


def _spread(scores: pd.Series) -> dict[str, list[float]]:
    return {"values": scores.tolist(), "quartiles": scores.quantile([0.25, 0.5, 0.75]).tolist()}


def _shares_within(near: Floats) -> list[float]:
    """The share of tests that came at least this close, at each level."""
    if not len(near):
        return []
    return (1 - np.searchsorted(np.sort(near), _CLOSENESS_LEVELS) / len(near)).round(4).tolist()
