"""The page's table of tests, column by column, and the tests that deserve a list of their own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ....scenarios.variables import Categorical, Variable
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
_PLURALS = {"violation": "violations", "error": "errors", "pass": "passes"}


def listing(record: Record, always: Iterable[int] = ()) -> dict[str, Any]:
    """Every test, or else a sample that holds the rows in `always`, with a sentence on what was sampled."""
    names = _column_names(record)
    rows = _sample(record, min(_MOST_ROWS, _MOST_CELLS // len(names)), always)
    tests, variables = (
        record.tests.iloc[rows],
        {variable.name: variable for variable in record.space.variables},
    )
    columns = [{"name": name, **_column(tests[name], variables.get(name))} for name in names]
    if len(record.space.targets) > 1:
        targets = np.array([requirement.name for requirement in record.space.targets], dtype=object)
        broken = pd.Series(
            [", ".join(targets[row]) or None for row in record.margins()[rows] <= 0], dtype=object
        )
        columns.insert(2, {"name": "breaks", **_column(broken)})
    if (errors := record.details["error"].iloc[rows]).notna().any():
        columns.append({"name": "error", **_column(errors.astype(object).str[:_LONGEST_TEXT])})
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


def error_groups(record: Record) -> tuple[list[dict[str, Any]], Positions]:
    """The commonest messages with their first tests, and those tests' rows."""
    errors = record.details["error"].dropna()
    groups, rows = [], []
    for message, count in errors.value_counts().head(_MOST_MESSAGES).items():
        own = errors.index[errors == message][:_TESTS_PER_MESSAGE].tolist()
        tests = record.tests["test"][own].tolist()
        groups.append(
            {"message": message, "count": counted(count, "test"), "tests": tests, "more": count > len(own)}
        )
        rows += own
    return groups, np.array(rows, dtype=np.intp)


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
    return {"values": [None if code < 0 else code for code in codes.tolist()], "labels": labels}
