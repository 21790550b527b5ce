"""The tests that an output folder or a table holds, in one shape."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...scenarios.columns import column_names
from ...scenarios.errors import InputError, missing_file
from ...scenarios.io.json_records import UNCOUNTED
from ...scenarios.io.spelling import column_key, fold
from ...scenarios.io.text import read_json
from ...scenarios.outcome import VERDICTS, Draw, Outcome, is_avoidable, judge
from ...scenarios.plugin import ClockKind
from ...scenarios.requirements import closeness
from ...scenarios.sources.toml import RESERVED_COLUMNS, built_in_spaces, load_space
from ...scenarios.space import Space
from ...scenarios.tables import Table, read_table, table_from_frame
from ...scenarios.variables import Flags, Floats
from ..budget import counted
from ..engine.plan import Plan
from ..store.log import SessionKey
from ..store.store import FILE_NAME, SessionRow, Store
from .gate import Gate

log = logging.getLogger(__name__)

_DETAILS = ["ended_s", "generation_s", "error", "seed", "tries", "troubles", "signature", "avoidable"]
_DETAILS += Draw._fields
_NOT_DRAWN = (np.nan,) * len(Draw._fields)
_RECHECKED = ["test", "runs", "violations"]
#: The session in which `replay --violations` keeps its runs on the folder's own backend.
VIOLATIONS_AGAIN = SessionKey("verification", "violations", 1)
_TESTS_PER_CHUNK = 20_000
_STATUS_BY_FLAGS = np.array([judge(*flags) for flags in product((False, True), repeat=3)], dtype=object)


@dataclass(frozen=True)
class Record:
    """`tests` has the columns of an export. `details` and `points` have a row for each of its rows.

    In `details`, `error` says why a test has no verdict. `troubles` is a tuple of what else went wrong: the messages of
    its earlier tries, and what was amiss with a violation's own run.
    """

    source: Path
    space: Space
    tests: pd.DataFrame
    details: pd.DataFrame
    points: Floats
    sessions: pd.DataFrame  # generator, repetition, and why it ended (None while it is unfinished)
    plan: Plan | None = None  # None for a table
    clock: ClockKind | None = None
    versions: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # those under test, each with its SHA-256
    fixed: dict[str, Any] = field(default_factory=dict)  # variables that the backend could not honour
    pool: Floats | None = None  # stands for the only scenarios that the backend has
    census: dict[str, Any] | None = None  # the failing cells that a census found
    findings: dict[str, Any] | None = None  # of a finished regression check
    awaits_findings: bool = False
    sampling: dict[str, Any] | None = None  # of an estimate
    edits: list[dict[str, Any]] = field(default_factory=list)  # the backend's files that changed, and when
    labelled: frozenset[str] = frozenset()  # the variables that a table gives by their labels

    late: "Record | None" = None  # the tests that ended past the budget, and are in no count
    #: The other runs that its command made on the backend. Their `generator` is `prior`, `recheck` or `repeat`.
    aside: "Record | None" = None
    #: What `replay --violations` saw of each test: its further `runs` that gave a verdict, and their `violations`.
    rechecked: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_RECHECKED, dtype=int))

    @property
    def all_runs(self) -> list["Record"]:
        return [record for record in (self, self.late, self.aside) if record is not None]

    @property
    def violations(self) -> pd.DataFrame:
        """The violating tests that have a number, with their seed as `own seed`: the late ones too."""
        parts = (
            part.tests.assign(**{"own seed": part.details["seed"]}) for part in (self, self.late) if part
        )
        return pd.concat([tests[tests["status"] == "violation"] for tests in parts], ignore_index=True)

    @property
    def unfinished(self) -> bool:
        return self.awaits_findings or bool(self.sessions["ending"].isna().any())

    @property
    def breaks_gate(self) -> Flags:
        """Which tests pass, but break a requirement that the space's `gate` names."""
        return breaks_gate(self.tests, self.space)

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


def breaks_gate(tests: pd.DataFrame, space: Space) -> Flags:
    held = [r for r in space.requirements if r.name in space.gate and r.measure in tests]
    broken = np.any([r.margin(tests[r.measure].to_numpy(float)) <= 0 for r in held], axis=0)
    return np.asarray(broken & (tests["status"] == "pass").to_numpy())


def gate_on(runs: Sequence[pd.DataFrame], space: Space, doubt: str | None = None) -> Gate:
    """A pass is no proof while it lacks a measure of the space's `gate`.

    A rig that gives none of them can still use a built-in space, as it could before that had a `gate`.
    """
    measures = list(dict.fromkeys(r.measure for r in space.requirements if r.name in space.gate))
    tests = pd.concat([part.reindex(columns=[*measures, "status"]).astype(object) for part in runs])
    for measure in measures:
        lacking = int((tests[measure].isna() & (tests["status"] == "pass")).sum())
        if lacking and not doubt and (tests[measure].notna().any() or space.name not in built_in_spaces()):
            doubt = f"{measure} is missing in {counted(lacking, 'run')}. Have the rig give it, or choose a --target."
    return Gate.of(tests["status"], sum(int(breaks_gate(part, space).sum()) for part in runs), doubt)


def load_record(
    source: str | Path, space: str | Path | Space | None = None, target: Sequence[str] | None = None
) -> Record:
    path = Path(source).expanduser()
    if not path.exists():
        raise missing_file(path)
    folder = results_folder(path)
    if folder is None:
        chosen = space if isinstance(space, Space) else load_space(space or "driving")
        if not chosen.requirements:
            raise InputError(
                f"--space {space}: does not say what a run must meet. Name a space file with [requirements], "
                "which may have a scenario file as its source."
            )
        table = read_table(path, chosen.targeting(target) if target else chosen)
        measured = tuple(r.name for r in chosen.targets if r.measure in table.frame)
        if not target and space in built_in_spaces() and 0 < len(measured) < len(chosen.target):
            # A built-in space may have gained a target since the table was written.
            log.warning("%s: has columns only for the target %s.", path, ", ".join(measured))
            table = replace(table, space=replace(chosen, target=measured))
        if target:  # the reference was held against another
            table = replace(table, remarks=table.remarks.drop(columns="avoidable", errors="ignore"))
        return replace(_from_table(table), **_uncounted_in_export(table))
    if space is not None:
        raise InputError(f"--space: {folder} holds its own space. Leave the flag out.")
    with Store(folder, writing=False) as store:
        record = from_store(store)
    if not target:
        return record
    chosen = record.space.targeting(target)
    late, aside = (part and _judged(replace(part, space=chosen)) for part in (record.late, record.aside))
    record = replace(record, details=record.details.assign(avoidable=None), rechecked=record.rechecked[:0])
    return _judged(replace(record, space=chosen, census=None, findings=None, late=late, aside=aside))


def results_folder(path: Path) -> Path | None:
    """The output folder that `path` names, or None where it names some other file."""
    if path.name == FILE_NAME:
        return path.parent
    return path if path.is_dir() else None


def from_store(store: Store, findings: dict[str, Any] | None = None) -> Record:
    """`findings` stand in for those that a regression check has stored."""
    plan, clock = Plan.of(store), store.clock()
    space = plan.load_space()
    parts = {part: _Rows(space) for part in ("counted", "late", "aside")}
    ran = [row for row in store.sessions() if _is_on_the_system_under_test(row)]
    violated, findings = set(), findings or store.setting("findings")
    # A regression check runs an old test again after an error. That is still one test.
    spare = {position for key in ("made_up", "vain_retries") for position in (findings or {}).get(key, ())}
    for session in sorted(ran, key=lambda row: row.key.role == "recheck"):
        troubles: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)
        for spoilt in store.tries(session):
            troubles[spoilt.position] += (spoilt.error,)
        references = store.sessions(session.key.companion("reference")) if session.key.role == "test" else []
        held = {ask.seed: tell.status for row in references for ask, tell in store.finished_tests(row)}
        for ask, tell in store.finished_tests(session):
            if ask.role == "recheck" and (tell.status != "violation" or ask.seed in violated):
                continue  # no news
            if tell.status == "violation":
                violated.add(ask.seed)
            role = "verification" if ask.role == "test" and ask.position in spare else ask.role
            generator = {"test": session.key.generator, "verification": "repeat"}.get(role, role)
            # A run that came before the clock was known, or that needed none.
            duration_s = tell.wall_s if tell.duration_s is None and clock != "simulated" else tell.duration_s
            test: dict[str, Any] = {
                "test": (session.number_base or 0) + ask.position,
                **ask.scenario,
                **tell.measures,
            }
            test.update(
                duration_s=duration_s,
                status=tell.status,
                generator=generator,
                repetition=session.key.repetition,
            )
            trouble = troubles.get(ask.position, ()) + ((tell.trouble,) if tell.trouble else ())
            avoidable = is_avoidable(held.get(ask.seed)) if tell.status == "violation" else None
            detail = (
                tell.ended_s,
                ask.generation_s,
                tell.error,
                ask.seed,
                tell.attempts,
                trouble,
                tell.signature,
                avoidable,
                *(ask.draw or _NOT_DRAWN),
            )
            parts["aside" if role != "test" else "late" if tell.late else "counted"].add(test, detail)
    sessions = pd.DataFrame(
        [(row.key.generator, row.key.repetition, row.ending) for row in ran if row.key.role == "test"],
        columns=["generator", "repetition", "ending"],
    )

    def record(rows: _Rows) -> Record:
        frame, details = rows.frames()
        table = table_from_frame(frame, space, store.path)
        tests = in_export_order(table.frame, space, ["generator", "repetition"])
        return Record(store.folder, space, tests, details, table.points, sessions, plan, clock)

    late, aside = (record(parts[name]) if parts[name].count else None for name in UNCOUNTED)
    whole = replace(record(parts["counted"]), late=late, aside=aside)
    return replace(
        whole,
        rechecked=rechecked(whole, store.log(VIOLATIONS_AGAIN).outcomes()),
        versions=store.setting("versions") or {},
        files=store.setting("files") or {},
        fixed=store.setting("fixed") or {},
        pool=None if (pool := store.setting("pool")) is None else np.array(pool),
        census=store.setting("census"),
        findings=findings,
        awaits_findings=plan.command == "regress" and findings is None,
        sampling=store.setting("sampling"),
        edits=store.setting("changes") or [],
    )


def rechecked(record: Record, reruns: Sequence[Outcome]) -> pd.DataFrame:
    """A row for each violating test whose scenario is among the reruns."""
    verdicts = defaultdict(list)
    for outcome in reruns:
        if outcome.error is None:
            verdicts[tuple(outcome.scenario.values())].append(bool(record.space.broken(outcome.measures)))
    violating = record.violations if verdicts else record.tests[:0]
    rows = [
        (test, len(seen), sum(seen))
        for test, *values in violating[["test", *record.space.names]].itertuples(index=False)
        if (seen := verdicts.get(tuple(values)))
    ]
    return pd.DataFrame(rows, columns=_RECHECKED, dtype=int)


def _is_on_the_system_under_test(session: SessionRow) -> bool:
    """A recheck that did not end has found another version of it."""
    role, generator = session.key.role, session.key.generator
    return (
        role == "test"
        or (role, generator) == ("prior", "random")
        or (role == "recheck" and bool(session.ending))
    )


class _Rows:
    """Turned into frames chunk by chunk, since a dict for each test takes much more memory."""

    def __init__(self, space: Space) -> None:
        self._space, self.count = space, 0
        self._tests: list[dict[str, Any]] = []
        self._details: list[tuple[Any, ...]] = []
        self._chunks: list[tuple[pd.DataFrame, pd.DataFrame]] = []

    def add(self, test: dict[str, Any], detail: tuple[Any, ...]) -> None:
        if len(self._tests) == _TESTS_PER_CHUNK:
            self._pack()
        self._tests.append(test)
        self._details.append(detail)
        self.count += 1

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        self._pack()
        tests, details = (pd.concat(chunks, ignore_index=True) for chunks in zip(*self._chunks, strict=True))
        return tests, details

    def _pack(self) -> None:
        details = pd.DataFrame(self._details, columns=_DETAILS, dtype=None if self._details else float)
        self._chunks.append((frame_of(self._tests, self._space), details))
        self._tests, self._details = [], []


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


def with_own_columns(tests: pd.DataFrame, space: Space, **columns: Any) -> pd.DataFrame:
    """Where a table could not tell a name of ours from one of the user's, ours ends in _."""
    tests = tests.copy(deep=False)
    taken = set(map(column_key, (*tests, *column_names(space))))
    for name, values in columns.items():
        own = name + "_" * (name in taken)
        while own in tests:
            own += "_"
        tests[own] = values
    return tests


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
    details["tries"], details["troubles"] = 1, [()] * len(details)
    for name in ("signature", "avoidable"):
        details[name] = (
            pd.Series(table.remarks[name].to_numpy(), dtype=object) if name in table.remarks else None
        )
    tests["status"] = np.where(table.invalid, "invalid", "")
    if tests["duration_s"].notna().any():
        # A run whose duration is unknown is placed in time as if it were a typical one.
        durations = tests["duration_s"].fillna(tests["duration_s"].median())
        details["ended_s"] = durations.groupby([tests["generator"], tests["repetition"]], sort=False).cumsum()
    sessions = tests[["generator", "repetition"]].drop_duplicates().assign(ending="budget")
    # Numbered sessions pair in the order of their numbers, wherever they stand in the table.
    if pd.api.types.is_integer_dtype(sessions["repetition"]):
        sessions = sessions.sort_values("repetition", kind="stable")
    sessions = sessions.reset_index(drop=True)
    return _judged(
        Record(table.path, table.space, tests, details, table.points, sessions, labelled=table.labelled)
    )


def _uncounted_in_export(table: Table) -> dict[str, Any]:
    """Our JSON export also has the runs that are in no count, and a gate must see them."""
    if table.frame.index.name != "record" or not re.search(
        rb'"(late|aside)":\s*\[\s*\{', table.path.read_bytes()
    ):
        return {}
    content, space = read_json(table.path), table.space
    try:
        parts = {
            name: [
                {key: run[key] for key in RESERVED_COLUMNS} | run["scenario"] | run["measures"]
                for run in content[name]
            ]
            for name in UNCOUNTED
        }
    except (KeyError, TypeError):  # another tool's
        return {}
    frames = {name: in_export_order(frame_of(rows, space), space) for name, rows in parts.items() if rows}
    return {name: _from_table(table_from_frame(frame, space, table.path)) for name, frame in frames.items()}


def _judged(record: Record) -> Record:
    """With each status worked out from the measures. A test that cannot be judged is never a pass."""
    margins = record.margins()
    violated = (margins <= 0).any(axis=1)
    spoilt = record.details["error"].notna().to_numpy()
    unknown = np.isnan(margins).any(axis=1) & ~violated & ~spoilt
    if unknown.any():
        log.warning(
            "%s: %d tests lack a targeted measure, and count as errors.", record.source, unknown.sum()
        )
    errors = record.details["error"].astype(object).mask(unknown, "lacks a targeted measure").mask(violated)
    invalid = (record.tests["status"] == "invalid").to_numpy()
    status = _STATUS_BY_FLAGS[4 * violated + 2 * (spoilt | unknown) + invalid]
    details = record.details.assign(
        error=errors, avoidable=record.details["avoidable"].astype(object).where(violated, None)
    )
    return replace(record, tests=record.tests.assign(status=status), details=details)
