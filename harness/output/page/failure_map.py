"""The map of failures and errors over each two variables. Each bin has the filter that lists its tests."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from ....causal.modes import Clause
from ....scenarios.expressions import quoted
from ....scenarios.variables import RANGE_BINS, Categorical, Floats, Range, is_quantity
from ...results.counts import Positions
from ...results.record import Record
from .columns import numbers_of

_MOST_VARIABLES = 16
_MOST_VALUES = 24
_TESTS_FOR_FINER_BINS = 500
_COUNTED = ("violation", "error", "invalid", "pass")

Bins = list[dict[str, str]]


def failure_map(record: Record, first: Sequence[str] = ()) -> dict[str, Any] | None:
    """Of every test. `first` names the variables that matter most. None where none varied."""
    space, status = record.space, record.tests["status"].to_numpy()
    axes: list[dict[str, Any]] = []
    places = []
    for name in dict.fromkeys([*first, *space.distinct_by, *space.names]):
        codes = record.points[:, space.column(name)]
        known = codes[~np.isnan(codes)]
        if len(axes) < _MOST_VARIABLES and len(known) and np.ptp(known) > 0:
            bins, place = _binned(record, space.column(name))
            axes.append({"name": name, "bins": bins})
            places.append(place)
    counts, kinds = {}, [status == kind for kind in _COUNTED]
    for a, b in combinations_with_replacement(range(len(axes)), 2):
        shape = len(axes[a]["bins"]), len(axes[b]["bins"])
        inside = (places[a] >= 0) & (places[b] >= 0)
        cells = places[a] * shape[1] + places[b]
        counts[f"{a},{b}"] = [
            np.bincount(cells[inside & kind], minlength=shape[0] * shape[1]).reshape(shape).tolist()
            for kind in kinds
        ]
    return {"axes": axes, "counts": counts} if axes else None


def _binned(record: Record, column: int) -> tuple[Bins, Positions]:
    """The bins, and each test's; -1 where it is in none."""
    variable, codes = record.space.variables[column], record.points[:, column]
    if isinstance(variable, Range):
        return _spans(variable, numbers_of(record, column))
    if variable.size > _MOST_VALUES and is_quantity(variable):
        values = np.array(variable.values, dtype=float)
        return _spans(Range(variable.name, values.min(), values.max()), numbers_of(record, column))
    together = -(-len(variable.values) // _MOST_VALUES)
    bins = []
    for start in range(0, len(variable.values), together):
        own = range(start, min(start + together, len(variable.values)))
        ends = dict.fromkeys(variable.label(variable.value(code)) for code in (own[0], own[-1]))
        rule = Clause(column, codes=tuple(own)).describe(record.space, _by_label(variable))
        bins.append({"text": " … ".join(ends), "rule": rule})
    return bins, np.nan_to_num(codes // together, nan=-1).astype(np.intp)


def _by_label(variable: Categorical) -> list[str]:
    """A label reads better than a value, unless it is also a value."""
    return [variable.name] * set(variable.labels).isdisjoint(variable.values)


def _spans(variable: Range, numbers: Floats) -> tuple[Bins, Positions]:
    """Their edges are as short as can be read, and the tests are counted by just those."""
    count = RANGE_BINS * (2 if len(numbers) >= _TESTS_FOR_FINER_BINS else 1)
    low, high, name = variable.low, variable.high, quoted(variable.name)
    if variable.integer and not variable.log:
        count = int(variable.size) if variable.size <= 2 * RANGE_BINS else count
        inner = np.linspace(low, high + 1, count + 1).round()[1:-1]
    else:
        inner = variable.at(np.linspace(0, 1, count + 1))[1:-1]
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    rounded = inner if variable.integer else [float(f"{edge:.{digits}g}") for edge in inner]
    starts = np.unique([low, *(edge for edge in rounded if low < edge <= high)])
    bins = []
    for place, (start, end) in enumerate(pairwise([*starts, high]), 1):
        is_last = place == len(starts)
        last = end - (variable.integer and not is_last)
        bins.append(
            {
                "text": " to ".join(dict.fromkeys(_spelt(float(f"{at:.12g}")) for at in (start, last))),
                "rule": f"{_spelt(start)} <= {name} {'<=' if is_last else '<'} {_spelt(end)}",
            }
        )
    return bins, np.where(numbers <= high, np.searchsorted(starts, numbers, side="right") - 1, -1)


def _spelt(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")
