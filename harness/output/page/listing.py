"""The tests as the page lists them: column by column in its table, and in short lists."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ....scenarios.io.spelling import column_key
from ...budget import counted
from ...results.counts import Positions, nearness
from ...results.record import Record
from ..text import listed
from .columns import plain_column, variable_column

# A cell takes at most eleven bytes, which keeps a page within what can be mailed.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000
_LONGEST_TEXT = 200
_NEAR_MISSES = 5
_MOST_MESSAGES, _TESTS_PER_MESSAGE = 20, 5
_PLURALS = {"violation": "violations", "error": "errors", "invalid": "invalid tests", "pass": "passes"}


def listing(
    record: Record, modes: Positions, changes: Mapping[str, pd.Series], always: Iterable[int] = ()
) -> dict[str, Any]:
    """Every test, or else a sample that holds the rows in `always`, with a sentence on what was sampled.

    A column of ours has its `role`, since its name gives way to one of the user's.
    """
    names, space = _column_names(record), record.space
    rows = _sample(record, min(_MOST_ROWS, _MOST_CELLS // len(names)), always)
    taken = set(map(column_key, record.tests))

    def theirs(name: str, chosen: Positions) -> dict[str, Any]:
        if name in space.names:
            return {"name": name, "role": "variable", **variable_column(record, space.column(name), chosen)}
        known = tuple(_PLURALS) * (name == "status")
        return {"name": name, **plain_column(record.tests[name].iloc[chosen], known)}

    def ours(columns: Mapping[str, pd.Series]) -> list[dict[str, Any]]:
        return [
            {"name": role + "_" * (column_key(role) in taken), "role": role}
            | plain_column(values.iloc[rows], ("violation", "pass") * (role == "old_status"))
            for role, values in columns.items()
            if values.notna().any()
        ]

    columns = [theirs(name, rows) for name in names]
    columns[2:2] = ours({**changes, **_remarks(record, modes)})
    errors = _messages(record).map(lambda own: own[0][:_LONGEST_TEXT]).reindex(record.tests.index)
    return {
        "columns": columns + ours({"error": errors.astype(object)}),
        "constants": [theirs(name, rows[:1]) for name in _constant_names(record)],
        "sampled": _sampled(record, rows),
        "rows": None if record.plan else rows.tolist(),
    }


def reference(record: Record, row: int) -> dict[str, str]:
    """How an address names a test. A table may give several of them one number, so there it has the row too."""
    return {"test": str(record.tests["test"].iloc[row])} | ({} if record.plan else {"row": str(row)})


def _remarks(record: Record, modes: Positions) -> dict[str, pd.Series]:
    space, tests, details = record.space, record.tests, record.details
    remarks = {"mode": pd.Series(modes).replace(0, np.nan)}
    if len(space.targets) > 1 or record.breaks_gate.any():
        held = [
            r for r in space.requirements if r.name in (*space.target, *space.gate) and r.measure in tests
        ]
        broken = np.column_stack([r.margin(tests[r.measure].to_numpy(float)) <= 0 for r in held])
        titles = np.array([requirement.name for requirement in held], dtype=object)
        remarks["breaks"] = pd.Series([", ".join(titles[row]) or None for row in broken], dtype=object)
    remarks |= {name: details[name].astype(object) for name in ("avoidable", "signature")}
    return remarks | ({"tries": details["tries"]} if (details["tries"] > 1).any() else {})


def near_misses(record: Record) -> Positions:
    """The passes that came closest to a violation, closest first."""
    passes = np.flatnonzero(record.tests["status"] == "pass")
    return passes[np.argsort(-nearness(record)[passes], kind="stable")[:_NEAR_MISSES]]


def near_miss_rows(record: Record, rows: Positions) -> list[dict[str, Any]]:
    found, scaled = [], record.closeness()
    for row in rows:
        requirement = record.space.targets[np.nan_to_num(scaled[row]).argmax()]
        test = record.tests.iloc[row]
        found.append(
            {"test": reference(record, row), "requirement": requirement.describe()}
            | {"value": f"{test[requirement.measure]:.4g}"}
        )
    return found


def error_groups(record: Record) -> tuple[list[dict[str, Any]], list[int], int]:
    """The commonest messages of any try with their first tests, those tests' rows, and how many others there are."""
    messages = _messages(record).explode().dropna()
    counts, groups, rows = messages.value_counts(), [], []
    for message, count in counts.head(_MOST_MESSAGES).items():
        every = messages.index[messages == message]
        own, mended = every[:_TESTS_PER_MESSAGE].tolist(), int(record.judged[every].sum())
        words = counted(count, "test") + f", of which {mended:,} gave a verdict all the same" * bool(mended)
        tests = [reference(record, row) for row in own]
        groups.append({"message": message, "count": words, "tests": tests, "more": count > len(own)})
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


def _column_names(record: Record) -> list[str]:
    """What tells most comes first."""
    space, tests, constant = record.space, record.tests, _constant_names(record)
    first = [
        "test",
        "status",
        "generator",
        "repetition",
        *(r.measure for r in space.targets),
        *space.distinct_by,
    ]
    names = dict.fromkeys([*first, *tests.columns])
    return [name for name in names if name not in constant and (name in first or tests[name].notna().any())]


def _constant_names(record: Record) -> list[str]:
    """The table leaves them out, but a filter may name them."""
    fixed = (variable.name for variable in record.space.variables if variable.size == 1)
    return [name for name in ("generator", "repetition", *fixed) if record.tests[name].nunique() <= 1]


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
