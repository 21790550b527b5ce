"""The tests as the page lists them: column by column in its table, counted in its map, and in short lists."""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ....scenarios.variables import RANGE_BINS, Categorical, Floats, Variable
from ...budget import counted
from ...results.counts import Positions, nearness
from ...results.record import Record
from ..text import listed
from ..writing import plain_json

# A cell takes about nine bytes, which keeps a page well within what can be mailed.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000
_LONGEST_TEXT = 200
_NEAR_MISSES = 5
_MOST_MESSAGES, _TESTS_PER_MESSAGE = 20, 5
_MOST_VARIABLES = 16
_MOST_VALUES = 24
_TESTS_FOR_FINER_BINS = 500
_PLURALS = {"violation": "violations", "error": "errors", "invalid": "invalid tests", "pass": "passes"}


def listing(record: Record, modes: Positions, always: Iterable[int] = ()) -> dict[str, Any]:
    """Every test, or else a sample that holds the rows in `always`, with a sentence on what was sampled."""
    names = _column_names(record)
    rows = _sample(record, min(_MOST_ROWS, _MOST_CELLS // len(names)), always)
    tests, variables = (
        record.tests.iloc[rows],
        {variable.name: variable for variable in record.space.variables},
    )
    columns = [{"name": name, **_column(tests[name], variables.get(name))} for name in names]
    if len(record.space.targets) > 1 or record.breaks_gate.any():
        space = record.space
        held = [
            r for r in space.requirements if r.name in (*space.target, *space.gate) and r.measure in tests
        ]
        broken = np.column_stack([r.margin(tests[r.measure].to_numpy(float)) <= 0 for r in held])
        titles = np.array([requirement.name for requirement in held], dtype=object)
        breaks = pd.Series([", ".join(titles[row]) or None for row in broken], dtype=object)
        columns.insert(2, {"name": "breaks", **_column(breaks)})
    if modes.any():
        columns.insert(
            2,
            {"name": "mode" + "_" * ("mode" in names), **_column(pd.Series(modes[rows]).replace(0, np.nan))},
        )
    if ((tries := record.details["tries"].iloc[rows]) > 1).any():
        columns.insert(2, {"name": "tries", **_column(tries)})
    if (
        (errors := _messages(record).map(lambda own: own[0][:_LONGEST_TEXT]).reindex(tests.index))
        .notna()
        .any()
    ):
        columns.append({"name": "error", **_column(errors.astype(object))})
    return {
        "columns": columns,
        "variables": [name for name in record.space.names if name in names],
        "sampled": _sampled(record, rows),
    }


def near_misses(record: Record) -> Positions:
    """The passes that came closest to a violation, closest first."""
    passes = np.flatnonzero(record.tests["status"] == "pass")
    return passes[np.argsort(-nearness(record)[passes], kind="stable")[:_NEAR_MISSES]]


def near_miss_rows(record: Record, rows: Positions) -> list[dict[str, str]]:
    found, scaled = [], record.closeness()
    for row in rows:
        requirement = record.space.targets[np.nan_to_num(scaled[row]).argmax()]
        test = record.tests.iloc[row]
        found.append(
            {"test": str(test["test"]), "requirement": requirement.describe()}
            | {"value": f"{test[requirement.measure]:.4g}"}
        )
    return found


def error_groups(record: Record) -> tuple[list[dict[str, Any]], list[int], int]:
    """The commonest messages of any try with their first tests, those tests' rows, and how many others there are."""
    messages = _messages(record).explode().dropna()
    counts, groups, rows = messages.value_counts(), [], []
    for message, count in counts.head(_MOST_MESSAGES).items():
        own = messages.index[messages == message][:_TESTS_PER_MESSAGE].tolist()
        tests = record.tests["test"][own].tolist()
        groups.append(
            {"message": message, "count": counted(count, "test"), "tests": tests, "more": count > len(own)}
        )
        rows += own
    return groups, rows, len(counts) - len(groups)


def _messages(record: Record) -> pd.Series:
    """Of the tests that have any: each different one, the last try's first."""
    details = record.details[record.details["error"].notna() | record.details["troubles"].astype(bool)]
    said = (
        dict.fromkeys([error, *troubles])
        for error, troubles in zip(details["error"], details["troubles"], strict=True)
    )
    return pd.Series([[text for text in own if isinstance(text, str)] for own in said], details.index, object)


def failure_map(record: Record, first: Sequence[str] = ()) -> dict[str, Any] | None:
    """Of every test with a verdict. `first` names the variables that matter most. None where none varied."""
    space, status = record.space, record.tests["status"].to_numpy()
    judged = record.judged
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


def _column_names(record: Record) -> list[str]:
    """What tells most comes first."""
    space, tests = record.space, record.tests
    several = [name for name in ("generator", "repetition") if tests[name].nunique() > 1]
    first = [
        "test",
        "status",
        *several,
        *(requirement.measure for requirement in space.targets),
        *space.distinct_by,
    ]
    constant = {"generator", "repetition"} - set(several) | {v.name for v in space.variables if v.size == 1}
    names = dict.fromkeys([*first, *tests.columns])
    return [name for name in names if name not in constant and (name in first or tests[name].notna().any())]


def _sample(record: Record, most: int, always: Iterable[int]) -> Positions:
    """Each status gets an equal share of the rows, and leaves what it cannot fill to the others."""
    chosen = [np.fromiter(always, np.intp)]
    groups = sorted(record.tests.groupby("status").indices.values(), key=len)
    for done, rows in enumerate(groups):
        count = min(len(rows), most // (len(groups) - done))
        chosen.append(rows[np.linspace(0, len(rows) - 1, count).round().astype(np.intp)])
        most -= count
    return np.unique(np.concatenate(chosen))


def _sampled(record: Record, rows: Positions) -> str:
    status = record.tests["status"]
    if len(rows) == len(status):
        return ""
    every, shown = status.value_counts(), status.iloc[rows].value_counts()
    parts = [
        f"all {every[kind]:,} {words}"
        if shown[kind] == every[kind]
        else f"{shown[kind]:,} of {every[kind]:,} {words}"
        for kind, words in _PLURALS.items()
        if kind in every
    ]
    return (
        f"This table is a sample of {len(rows):,} of the {len(status):,} tests, evenly spaced: {listed(parts)}. "
        "The counts, charts and map use every test, and an export holds them all."
    )


def _column(values: pd.Series, variable: Variable | None = None) -> dict[str, Any]:
    """Numbers, or positions in a list of labels. None is an empty cell."""
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    if is_number and not isinstance(variable, Categorical):
        if pd.api.types.is_integer_dtype(values) and values.notna().all():
            return {"values": values.tolist()}
        rounded = (float(f"{value:.6g}") if value % 1 else value for value in values.astype(float).tolist())
        return {"values": [value if abs(value) < np.inf else plain_json(value) for value in rounded]}
    codes, different = pd.factorize(values)
    labels = [variable.label(value) if variable else str(value) for value in different.tolist()]
    column = {"values": [None if code < 0 else code for code in codes.tolist()], "labels": labels}
    if isinstance(variable, Categorical) and variable.labels:  # a rule names the values, not their labels
        column["unlabelled"] = [*map(str, different.tolist())]
    return column


def _binned(variable: Variable, codes: Floats) -> tuple[list[dict[str, Any]], Positions]:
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
    if variable.log:
        edges = np.unique(variable.at(np.linspace(0, 1, count + 1)))
        texts = [f"{a:.3g} to {b:.3g}" for a, b in pairwise(edges)]
        edges[-1] += variable.integer
    elif variable.integer:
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
