"""Where in the space the failures lie: tests and violations counted over each two variables."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....scenarios.variables import RANGE_BINS, Categorical, Floats, Variable
from ...results.record import Record

_MOST_VARIABLES = 16
_MOST_VALUES = 24
_TESTS_FOR_FINER_BINS = 500


def failure_map(record: Record, first: Sequence[str] = ()) -> dict[str, Any] | None:
    """Of every test with a verdict. `first` names the variables that matter most. None where none varied."""
    space, status = record.space, record.tests["status"].to_numpy()
    judged = status != "error"
    violated = status[judged] == "violation"
    axes: list[dict[str, Any]] = []
    places = []
    for name in dict.fromkeys([*first, *space.distinct_by, *space.names]):
        codes = record.points[judged, space.column(name)]
        known = codes[~np.isnan(codes)]
        if len(axes) < _MOST_VARIABLES and len(known) and np.ptp(known) > 0:
            bins, place = _binned(space.variables[space.column(name)], codes)
            axes.append({"name": name, "bins": bins})
            places.append(place)
    counts = {}
    for a, b in combinations_with_replacement(range(len(axes)), 2):
        shape = len(axes[a]["bins"]), len(axes[b]["bins"])
        inside = (places[a] >= 0) & (places[b] >= 0)
        cells = places[a] * shape[1] + places[b]
        counts[f"{a},{b}"] = [
            np.bincount(cells[chosen], minlength=shape[0] * shape[1]).reshape(shape).tolist()
            for chosen in (inside & violated, inside)
        ]
    return {"axes": axes, "counts": counts} if axes else None


def _binned(variable: Variable, codes: Floats) -> tuple[list[dict[str, Any]], NDArray[np.intp]]:
    """The bins, each with what the table of tests can filter by, and each code's bin; -1 outside the space."""
    outside = np.isnan(codes)
    codes = np.where(outside, variable.low, codes)
    if isinstance(variable, Categorical):
        labels = [variable.label(value) for value in variable.values]
        together = -(-len(labels) // _MOST_VALUES)
        groups = [labels[start : start + together] for start in range(0, len(labels), together)]
        bins: list[dict[str, Any]] = [
            {"text": group[0] if len(group) == 1 else f"{group[0]} … {group[-1]}", "labels": group}
            for group in groups
        ]
        return bins, np.where(outside, -1, codes.astype(np.intp) // together)
    count = RANGE_BINS * (2 if len(codes) >= _TESTS_FOR_FINER_BINS else 1)
    if variable.integer:
        count = int(variable.size) if variable.size <= 2 * RANGE_BINS else count
        edges = np.linspace(variable.low, variable.high + 1, count + 1).round()
        texts = [f"{a:.0f}" if b == a + 1 else f"{a:.0f} to {b - 1:.0f}" for a, b in pairwise(edges)]
    else:
        edges = np.linspace(variable.low, variable.high, count + 1)
        digits = 3 + max(0, int(np.log10(np.abs(edges).max() / (variable.high - variable.low))))
        ends = [np.format_float_positional(edge, digits, fractional=False, trim="-") for edge in edges]
        texts = [f"{a} to {b}" for a, b in pairwise(ends)]
    edges[-1] = np.nextafter(edges[-1], np.inf) if not variable.integer else edges[-1]
    bins = [
        {"text": text, "from": edges[n].item(), "below": edges[n + 1].item()} for n, text in enumerate(texts)
    ]
    return bins, np.where(outside, -1, np.searchsorted(edges, codes, side="right") - 1)
