"""What each session found: ways to fail, violations, failing cells, near misses and diversity."""

import bz2
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...scenarios.variables import Flags, Floats
from .record import Record

Positions = NDArray[np.intp]

_LONGEST_S = 1e12  # no session takes that long, so its rig's durations are of no use
_STEP_S = 20 * 60.0
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 3, 6, 72


def session_rows(record: Record) -> Iterator[tuple[Any, Positions]]:
    """Each session, with the positions of its tests. A session may have none."""
    groups = record.tests.groupby(["generator", "repetition"], sort=False).indices
    for session in record.sessions.itertuples(index=False):
        yield session, groups.get((session.generator, session.repetition), np.empty(0, dtype=np.intp))


def cell_numbers(record: Record) -> Positions:
    """Equal for tests in the same cell."""
    return _numbered(record.space.cells(record.points), record.tests[list(record.space.distinct_by)])


def _scenario_numbers(record: Record) -> Positions:
    """Equal for violations of the same scenario, which a table may repeat. The other tests have -1."""
    violated = (record.tests["status"] == "violation").to_numpy()
    numbers = np.full(len(violated), -1)
    numbers[violated] = _numbered(
        record.points[violated], record.tests.loc[violated, list(record.space.names)]
    )
    return numbers


def _numbered(codes: Floats, values: pd.DataFrame) -> Positions:
    """Equal for equal rows of codes. A value outside the space has none, and stands for itself."""
    outside = np.isnan(codes)
    strays = [
        pd.factorize(values.iloc[:, column].where(outside[:, column]))[0]
        for column in np.flatnonzero(outside.any(axis=0))
    ]
    keys = pd.DataFrame(np.column_stack([np.nan_to_num(codes), *strays]))
    return keys.groupby(list(keys), sort=False).ngroup().to_numpy()


def nearness(record: Record) -> Floats:
    """Each test's closeness to breaking its nearest targeted requirement, on one scale for all sessions."""
    return np.fmax.reduce(record.closeness(), axis=1)


def count_sessions(record: Record, modes: Positions) -> pd.DataFrame:
    """`modes` has each violation's mode."""
    status = record.tests["status"].to_numpy()
    cells, scenarios, near = cell_numbers(record), _scenario_numbers(record), nearness(record)
    has_verdict = record.judged
    ended_s, generation_s = (record.details[name].to_numpy(float) for name in ("ended_s", "generation_s"))
    rows = []
    for session, tests in session_rows(record):
        violations, judged = tests[status[tests] == "violation"], tests[has_verdict[tests]]
        rows.append(
            {
                "tests": len(tests),
                "modes": len(np.unique(modes[violations])),
                "violations": len(np.unique(scenarios[violations])),
                "distinct": len(np.unique(cells[violations])),
                "errors": int((status[tests] == "error").sum()),
                "first_violation": np.searchsorted(tests, violations[0]) + 1.0
                if len(violations)
                else math.nan,
                "closeness": near[judged].mean() if len(judged) else math.nan,
                "elapsed_s": end_s if (end_s := ended_s[tests].max(initial=0.0)) < _LONGEST_S else math.nan,
                "generation_s": generation_s[tests].sum(),
                "violating_runs": len(violations),
                "finished": not pd.isna(session.ending),
            }
        )
    return pd.concat([record.sessions[["generator", "repetition"]], pd.DataFrame(rows)], axis=1)


def diameters(record: Record) -> list[float]:
    scenarios = record.tests[list(record.space.names)]
    texts = (
        scenarios.iloc[tests[evenly_spaced(len(tests))]].astype(object) for _, tests in session_rows(record)
    )
    return [diameter([",".join(map(_short, row)) for row in chosen.to_numpy()]) for chosen in texts]


def _short(value: object) -> str:
    # The last digits of a float are noise, which would make any set look diverse.
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def first_finds(record: Record, numbers: Positions | None = None) -> Flags:
    """The violations that were their session's first in their cell, or of those with the same number."""
    numbers = cell_numbers(record) if numbers is None else numbers
    tests = record.tests[["generator", "repetition"]].assign(number=numbers)
    violations = tests[record.tests["status"] == "violation"]
    violations = violations.loc[record.details["ended_s"][violations.index].sort_values(kind="stable").index]
    return tests.index.isin(violations.drop_duplicates().index)


def violations_over_time(
    record: Record, counted: Flags | None = None, steps: int | None = None
) -> pd.DataFrame:
    """Violations so far, per session and step. The step is in `minutes`, or in `tests` where no time is set.

    `counted` picks the violations that count, and `steps` replaces the usual number of steps.
    """
    ended_s = record.details["ended_s"].to_numpy(float)
    violated = first_finds(record, _scenario_numbers(record)) if counted is None else counted
    sessions = list(session_rows(record))
    end_s = (record.plan.budget.seconds or 0) if record.plan else float(np.fmax.reduce(ended_s, initial=0))
    if timed := 0 < end_s < _LONGEST_S:
        marks = _time_marks(end_s, record.plan is None) if steps is None else np.linspace(0, end_s, steps + 1)
    else:
        most = max(1, *(len(tests) for _, tests in sessions))
        marks = np.unique(np.linspace(0, most, (steps or 10) + 1).round())
    rows = []
    for session, tests in sessions:
        at = np.sort(ended_s[tests][violated[tests]]) if timed else np.flatnonzero(violated[tests]) + 1
        found = np.searchsorted(at, marks * (1 + 1e-12), side="right")
        shown = marks / 60 if timed else marks.astype(int)
        rows += [(session.generator, session.repetition, *pair) for pair in zip(shown, found, strict=True)]
    return pd.DataFrame(
        rows, columns=["generator", "repetition", "minutes" if timed else "tests", "violations"]
    )


def _time_marks(end_s: float, round_up: bool) -> Floats:
    steps = math.ceil(end_s / _STEP_S)
    if not _FEWEST_STEPS <= steps <= _MOST_STEPS:
        return np.linspace(0, end_s, _USUAL_STEPS + 1)
    marks = np.linspace(0, steps * _STEP_S, steps + 1)
    return marks if round_up else np.minimum(marks, end_s)


# The work grows with the cube of the set's size.
MOST_ROWS = 30


def diameter(rows: Sequence[str]) -> float:
    """The largest NCD1 met while dropping, again and again, the row that adds least. NaN below two rows."""
    remaining = [f"{row}\n".encode() for row in rows]
    alone = [_size([row]) for row in remaining]
    together = _size(remaining)
    distances = []
    while len(remaining) > 1:
        without = [_size(remaining[:i] + remaining[i + 1 :]) for i in range(len(remaining))]
        dropped = int(np.argmax(without))
        distances.append((together - min(alone)) / without[dropped])
        together = without[dropped]
        del remaining[dropped], alone[dropped]
    return max(distances, default=np.nan)


def evenly_spaced(count: int) -> np.ndarray:
    """Which rows of a session stand for it."""
    return np.linspace(0, count - 1, min(count, MOST_ROWS)).round().astype(int)


def _size(rows: Sequence[bytes]) -> int:
    # Below 100 kB every level gives the same size, and the lowest starts fastest.
    text = b"".join(rows)
    return len(bz2.compress(text, 1 if len(text) < 90_000 else 9))
