"""The tests that an output folder or a table holds, in one shape."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...scenarios.errors import InputError
from ...scenarios.io.spelling import fold
from ...scenarios.io.tables import Table, read_table, table_from_frame
from ...scenarios.io.text import missing_file
from ...scenarios.outcome import VERDICTS
from ...scenarios.plugin import ClockKind
from ...scenarios.requirements import closeness
from ...scenarios.sources.toml import RESERVED_COLUMNS, load_space
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from ..engine.plan import Plan
from ..store.store import FILE_NAME, SessionRow, Store

log = logging.getLogger(__name__)

_DETAILS = ["ended_s", "generation_s", "error", "seed"]
_TESTS_PER_CHUNK = 20_000


@dataclass(frozen=True)
class Record:
    """`tests` has the columns of an export. `details` and `points` have a row for each of its rows."""

    source: Path
    space: Space
    tests: pd.DataFrame
    details: pd.DataFrame
    points: Floats
    sessions: pd.DataFrame  # generator, repetition, and why it ended (None while it is unfinished)
    plan: Plan | None = None  # None for a table
    clock: ClockKind | None = None
    versions: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)  # variables that the backend could not honour
    census: dict[str, Any] | None = None  # the failing cells that a census found
    findings: dict[str, Any] | None = None  # of a finished regression check
    edits: list[dict[str, Any]] = field(default_factory=list)  # the backend's files that changed, and when

    @property
    def judged(self) -> Flags:
        """Which tests have a verdict."""
        return np.asarray(self.tests["status"].isin(VERDICTS))

    def margins(self) -> Floats:
        """One column per targeted requirement."""
        return np.column_stack([r.margin(self.tests[r.measure].to_numpy(float)) for r in self.space.targets])

    def measures(self, row: int) -> dict[str, float]:
        others = [*self.space.names, *RESERVED_COLUMNS]
        return self.tests.iloc[row].drop(others).dropna().astype(float).to_dict()

    def closeness(self) -> Floats:
        """The margins on a scale from 0 to 1, which is a violation."""
        return np.column_stack([closeness(margins) for margins in self.margins().T])


def load_record(
    source: str | Path, space: str | Path | Space | None = None, target: Sequence[str] | None = None
) -> Record:
    path = Path(source).expanduser()
    if not path.exists():
        raise missing_file(path)
    folder = results_folder(path)
    if folder is None:
        chosen = space if isinstance(space, Space) else load_space(space or "driving")
        return _from_table(read_table(path, chosen.targeting(target) if target else chosen))
    if space is not None:
        raise InputError(f"--space: {folder} holds its own space. Leave the flag out.")
    with Store(folder, writing=False) as store:
        record = from_store(store)
    if not target:
        return record
    return _judged(replace(record, space=record.space.targeting(target), census=None, findings=None))


def results_folder(path: Path) -> Path | None:
    """The output folder that `path` names, or None where it names some other file."""
    if path.name == FILE_NAME:
        return path.parent
    return path if path.is_dir() else None


def from_store(store: Store) -> Record:
    plan = store.plan()
    space = plan.load_space()
    sessions = [row for row in store.sessions() if row.key.role == "test"]
    rows = (row for session in sessions for row in _counted_tests(store, session))
    tests, details = [], []
    while chunk := list(islice(rows, _TESTS_PER_CHUNK)):
        tests.append(frame_of([test for test, _ in chunk], space))
        details.append(pd.DataFrame([detail for _, detail in chunk], columns=_DETAILS))
    frame = pd.concat(tests, ignore_index=True) if tests else frame_of([], space)
    table = table_from_frame(frame, space, store.path)
    return Record(
        store.folder,
        space,
        in_export_order(table.frame, space, ["generator", "repetition"]),
        pd.concat(details, ignore_index=True) if details else pd.DataFrame(columns=_DETAILS, dtype=float),
        table.points,
        pd.DataFrame(
            [(*row.key[1:], row.ending) for row in sessions], columns=["generator", "repetition", "ending"]
        ),
        plan,
        store.clock(),
        store.setting("versions") or {},
        store.setting("fixed") or {},
        store.setting("census"),
        store.setting("findings"),
        store.setting("changes") or [],
    )


def frame_of(rows: Sequence[dict[str, Any]], space: Space) -> pd.DataFrame:
    """Rows as a frame in which each variable's values keep their own types."""
    frame = pd.DataFrame(rows)
    for variable in space.variables:
        if not rows or len(set(map(type, getattr(variable, "values", ())))) > 1:
            frame[variable.name] = pd.Series([row[variable.name] for row in rows], dtype=object)
    return frame


def in_export_order(frame: pd.DataFrame, space: Space, extra: Sequence[str] = ()) -> pd.DataFrame:
    """The number, the variables, the space's measures, any other measures, the duration and the status."""
    first, last = ["test", *space.names, *space.measures], ["duration_s", "status", *extra]
    return frame.reindex(columns=[*first, *(name for name in frame if name not in (*first, *last)), *last])


def _counted_tests(store: Store, session: SessionRow) -> Iterator[tuple[dict[str, Any], tuple[Any, ...]]]:
    for ask, tell in store.finished_tests(session):
        if ask.role == "test" and not tell.late:
            test: dict[str, Any] = {
                "test": (session.number_base or 0) + ask.position,
                **ask.scenario,
                **tell.measures,
            }
            test.update(duration_s=tell.duration_s, status=tell.status)
            test.update(generator=session.key.generator, repetition=session.key.repetition)
            yield test, (tell.ended_s, ask.generation_s, tell.error, ask.seed)


def _from_table(table: Table) -> Record:
    """Every row counts, also one outside the space or a repeat."""
    table.require_targets()
    frame = table.frame.copy(deep=False)
    for name, default in (("generator", table.path.stem), ("repetition", 1)):
        if name not in frame:
            frame[name] = default
        elif frame[name].isna().any():
            line = frame.index[frame[name].isna()][0]
            raise InputError(f"{table.path}, line {line}: the {name} is empty. Fill it in on every row.")
    spellings = frame["generator"].astype(str)
    commonest = {fold(name): name for name in spellings.value_counts(ascending=True).index}
    frame["generator"] = spellings.map({name: commonest[fold(name)] for name in spellings.unique()})
    if "test" not in frame:
        frame["test"] = np.arange(1, len(frame) + 1)
    tests = in_export_order(frame.reset_index(drop=True), table.space, ["generator", "repetition"])
    tests[["test", "repetition"]] = tests[["test", "repetition"]].infer_objects()

    details = pd.DataFrame(np.nan, tests.index, _DETAILS)
    details["error"] = pd.Series("recorded as an error", tests.index).where(table.spoilt)
    if tests["duration_s"].notna().any():
        # A run whose duration is unknown is placed in time as if it were a typical one.
        durations = tests["duration_s"].fillna(tests["duration_s"].median())
        details["ended_s"] = durations.groupby([tests["generator"], tests["repetition"]], sort=False).cumsum()
    sessions = tests[["generator", "repetition"]].drop_duplicates().assign(ending="budget")
    # Numbered sessions pair in the order of their numbers, wherever they stand in the table.
    if pd.api.types.is_integer_dtype(sessions["repetition"]):
        sessions = sessions.sort_values("repetition", kind="stable")
    return _judged(
        Record(table.path, table.space, tests, details, table.points, sessions.reset_index(drop=True))
    )


def _judged(record: Record) -> Record:
    """With each status worked out from the measures. A test that cannot be judged is never a pass."""
    margins = record.margins()
    violated = (margins <= 0).any(axis=1)
    spoilt = record.details["error"].notna().to_numpy()
    unknown = np.isnan(margins).any(axis=1) & ~violated & ~spoilt
    details = record.details
    if unknown.any():
        log.warning(
            "%s: %d tests lack a targeted measure, and count as errors.", record.source, unknown.sum()
        )
        details = details.assign(
            error=details["error"].astype(object).mask(unknown, "lacks a targeted measure")
        )
    status = np.where(spoilt | unknown, "error", np.where(violated, "violation", "pass"))
    return replace(record, tests=record.tests.assign(status=status), details=details)
