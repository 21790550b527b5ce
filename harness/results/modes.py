"""The ways to fail that a record holds, each with what an engineer asks first."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...causal.modes import FailureMode, Mode, failure_modes, find_modes
from ...scenarios.variables import Floats, Range
from .record import Record, with_own_columns

Positions = NDArray[np.intp]

MODE_COLUMNS = [
    *("mode", "rule", "requirement", "signature", "violations", "hits", "tests", "variables", "conditions"),
    *("firm", "scattered", "example", "first_seen", "avoidable", "unavoidable"),
    *("reruns", "recurred", "recurs_low", "recurs_high"),
]
_NORMAL_QUANTILE = 1.959964  # of a 95% interval
_PASSES_OF_A_FLUKE = 5  # its reruns, none of which violated


@dataclass(frozen=True)
class Recurrence:
    """Of the further `runs` of scenarios that had violated, so many violated again."""

    runs: int
    violations: int
    low: float
    high: float


@dataclass(frozen=True)
class SeenMode:
    """A mode with its number. `example` and `first` are rows of the record."""

    number: int
    failure: FailureMode
    example: int
    first: int
    tests_to_first: int  # in that row's session, itself included
    avoidable: int
    unavoidable: int
    recurrence: Recurrence | None

    def to_json(self, record: Record) -> dict[str, Any]:
        example, first = record.tests["test"].iloc[[self.example, self.first]].tolist()
        again, is_held = self.recurrence, bool(self.avoidable or self.unavoidable)
        content = self.failure.to_json() | {
            "mode": self.number,
            "example": example,
            "first_seen": first,
            "avoidable": self.avoidable if is_held else None,
            "unavoidable": self.unavoidable if is_held else None,
            "reruns": again.runs if again else 0,
            "recurred": again.violations if again else 0,
            "recurs_low": again and again.low,
            "recurs_high": again and again.high,
        }
        return {key: content[key] for key in MODE_COLUMNS}


def seen_modes(record: Record) -> list[SeenMode]:
    """Found on all sessions' tests together. Those with an avoidable failure come first, those with none last."""
    if not (record.tests["status"] == "violation").any():
        return []
    points = written_points(record)
    signatures = record.details["signature"].astype(object).fillna("").to_numpy(str)
    runs, violations = _reruns(record, points)
    flukes = (runs >= _PASSES_OF_A_FLUKE) & (violations == 0)
    failures = [
        replace(failure, labelled=record.labelled)
        for failure in failure_modes(
            record.space, points, record.margins(), record.judged, signatures, flukes
        )
    ]
    avoidable, unavoidable = (record.details["avoidable"].isin([side]).to_numpy() for side in (True, False))
    failures.sort(key=lambda mode: (not avoidable[mode.members].any(), unavoidable[mode.members].all()))
    oddness = _oddness(record)
    place = record.tests.groupby(["generator", "repetition"], sort=False).cumcount().to_numpy()
    modes = []
    for number, failure in enumerate(failures, 1):
        rows = failure.members
        # The example should show the mode when it is replayed.
        doubts = ~failure.covers(points[rows]), 2 * violations[rows] < runs[rows], ~avoidable[rows]
        example = rows[np.lexsort([oddness[rows], violations[rows] == 0, *doubts[::-1]])[0]]
        counts = int(avoidable[rows].sum()), int(unavoidable[rows].sum())
        again = _recurrence(runs[rows], violations[rows])
        first = int(rows[place[rows].argmin()])
        modes.append(SeenMode(number, failure, int(example), first, int(place[first]) + 1, *counts, again))
    return modes


def mode_numbers(record: Record, modes: list[SeenMode]) -> Positions:
    """Each test's mode, or 0 where it did not violate."""
    numbers = np.zeros(len(record.tests), dtype=np.intp)
    for mode in modes:
        numbers[mode.failure.members] = mode.number
    return numbers


def last_new_mode(numbers: Positions) -> float:
    """After how many of these tests the last of their modes had come. NaN where they have none."""
    modes, firsts = np.unique(numbers, return_index=True)
    return float(firsts[modes > 0].max() + 1) if modes.any() else math.nan


def with_modes(record: Record, numbers: Positions) -> pd.DataFrame:
    """The tests, with the columns `mode`, `avoidable` and `signature`."""
    return with_own_columns(
        record.tests,
        record.space,
        mode=pd.arrays.IntegerArray(numbers.astype(np.int64), numbers == 0),
        avoidable=pd.array(record.details["avoidable"].to_numpy(object), "boolean"),
        signature=pd.array(record.details["signature"].to_numpy(object), "string"),
    )


def error_regions(record: Record) -> list[Mode]:
    """Where every test that could be set up ended in an error."""
    status = record.tests["status"].to_numpy()
    if not (status == "error").any():
        return []
    regions = find_modes(
        record.space, written_points(record)[status != "invalid"], (status == "error")[status != "invalid"]
    )
    return [region for region in regions if region.clauses and region.hits == region.tests]


def written_points(record: Record) -> Floats:
    """With the numbers that lie outside the space too, since a rule that is applied to the table meets them."""
    points = record.points.copy()
    for column in np.flatnonzero(np.isnan(points).any(axis=0)):
        if isinstance(variable := record.space.variables[column], Range):
            written = pd.to_numeric(record.tests[variable.name], errors="coerce").to_numpy(float)
            points[:, column] = np.where(np.isnan(points[:, column]), written, points[:, column])
    return points


def _oddness(record: Record) -> Floats:
    """How far each test lies from an ordinary pass, in whole ranges."""
    space, passed = record.space, (record.tests["status"] == "pass").to_numpy()
    unit = space.to_unit(record.points)
    oddness = np.zeros(len(unit))
    for codes, is_ordered in zip(unit.T, space.ordered, strict=True):
        usual = pd.Series(codes[passed] if passed.any() else codes).dropna()
        if len(usual):
            oddness += np.abs(codes - usual.median()) if is_ordered else (codes != usual.mode()[0]) / 2
    return np.where(np.isnan(unit).any(axis=1), np.inf, oddness)


def _reruns(record: Record, points: Floats) -> tuple[Positions, Positions]:
    """For each scenario, at its first violation: its later runs, and how many of them violated."""
    violated = (record.tests["status"] == "violation").to_numpy()
    # Within a session only: two sessions that meet on a recorded run are not two runs.
    keys = pd.DataFrame(points).join(record.tests[["generator", "repetition"]].reset_index(drop=True))
    scenarios = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.full(len(points), len(points))
    np.minimum.at(firsts, scenarios[violated], np.flatnonzero(violated))
    later = (np.arange(len(points)) > firsts[scenarios]) & record.judged & ~np.isnan(points).any(axis=1)
    runs, violations = (
        np.bincount(firsts[scenarios[rows]], minlength=len(points)) for rows in (later, later & violated)
    )
    if len(record.rechecked):
        # Each test of a scenario has the same row there.
        rows = np.flatnonzero(violated & record.tests["test"].isin(record.rechecked["test"]))
        rows = rows[np.unique(points[rows], axis=0, return_index=True)[1]]
        again = record.rechecked.set_index("test").loc[record.tests["test"].iloc[rows]]
        runs[rows] += again["runs"].to_numpy()
        violations[rows] += again["violations"].to_numpy()
    return runs, violations


def _recurrence(runs: Positions, violations: Positions) -> Recurrence | None:
    """Wilson's interval, widened as far as the scenarios differ: runs of one scenario are not independent."""
    total, again = int(runs.sum()), int(violations.sum())
    if not total:
        return None
    rate, scenarios = again / total, int((runs > 0).sum())
    spread = float(((violations - rate * runs) ** 2).sum()) * scenarios / max(scenarios - 1, 1)
    count = total / max(1.0, spread / (total * rate * (1 - rate))) if 0 < rate < 1 else total
    pull = _NORMAL_QUANTILE**2 / count
    middle, reach = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return Recurrence(
        total, again, max((middle - reach) / (1 + pull), 0.0), min((middle + reach) / (1 + pull), 1.0)
    )
