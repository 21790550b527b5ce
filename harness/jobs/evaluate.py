"""`evaluate`: run every row of a table of scenarios."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ...scenarios.io.spelling import column_key
from ...scenarios.io.text import unwritable
from ...scenarios.outcome import is_avoidable
from ...scenarios.requirements import VACUOUS, vacuous_in
from ...scenarios.seeds import row_seed
from ...scenarios.tables import Table, read_table
from ...scenarios.variables import Value, is_quantity
from ..backends.logs import RUNS
from ..budget import Budget, counted
from ..engine.campaign import Campaign
from ..engine.plan import Plan
from ..engine.session import Reference, Result
from ..engine.sources import Proposal
from ..output.provenance import public
from ..output.writing import guarded_file, output_path, write_csv
from ..results.gate import Gate
from ..results.plain_rate import rate_of
from ..results.record import frame_of, gate_on, in_export_order, with_own_columns
from ..store.folder_lock import FolderLock, refuse_busy
from ..store.log import Ask, SessionKey
from ..store.store import Store, holds_results
from .folders import refuse_occupied, working_in
from .planning import TABLE, RigOptions, make_plan
from .setup import PathLike

log = logging.getLogger(__name__)

_SESSION = SessionKey("test", TABLE.name, 1)
# The file is rewritten as results arrive, but that never takes more than about this share of the time.
_SHARE_SPENT_SAVING = 0.05


class Evaluation(NamedTuple):
    frame: pd.DataFrame
    gate: Gate


def evaluate(
    table: PathLike,
    out: PathLike | None = None,
    *,
    independent: bool = False,
    progress: bool = False,
    **options: Unpack[RigOptions],
) -> pd.DataFrame:
    """One result per row, in order. Repeated rows run again, each with a seed of its own.

    Beside the file `out`, a folder NAME-runs holds the store and the logs, for `resume`, `report` and `replay`.
    With `independent`, for rows that were drawn at random, the frame's `attrs` have the `rate`, `low` and `high`.
    """
    frame = evaluation(table, out, progress, options, independent).frame
    if independent and (rate := rate_of(frame["status"])):
        frame.attrs.update(rate.to_json())
    return frame


def evaluation(
    table: PathLike, out: PathLike | None, progress: bool, options: RigOptions, independent: bool = False
) -> Evaluation:
    plan = make_plan("evaluate", (), 1, options)
    rows = read_table(table, plan.load_space(), keep_others=True)
    _check_values(rows)
    named_files = [
        Path(file).expanduser()
        for file in map(options.get, ("space", "config"))
        if isinstance(file, str | Path)
    ]
    inputs = [
        rows.path,
        *named_files,
        *(file.path for rig in plan.all_rigs for file in rig.files() if file.is_source),
    ]
    path = None if out is None else output_path(out, *inputs)
    if path and path.suffix.lower() in (".json", ".parquet", ".xml"):
        raise InputError(
            f"--out {path}: evaluate writes CSV. Name a .csv file, and `hairpin export` its folder."
        )
    named = {"table": str(table), "independent": independent, "flags": plan.flags | {"out": str(out)}}
    plan = plan.model_copy(update=named | {"budget": Budget(tests=len(rows))})
    folder = folder_of(path) if path and not _is_stream(path) else None
    if folder:
        refuse_busy(folder)
    with ExitStack() as held:
        campaign = held.enter_context(Campaign(plan, folder and folder / RUNS, show_progress=progress))
        _refuse_fixed(rows, campaign.executor.fixed)
        campaign.open_companions()
        if folder and path:
            _keep_earlier(path, folder)
            store = held.enter_context(Store(folder, writing=True, blank_allowed=True))
            if not store.blank:  # another process has come between
                refuse_occupied(folder)
            held.enter_context(guarded_file(path, "evaluate"))
            held.enter_context(working_in(store, campaign))
        return _run(rows, campaign, path)


def folder_of(file: Path) -> Path:
    return file.with_name(f"{file.name.removesuffix('.csv')}-runs") if file.name else file


def file_of(store: Store, plan: Plan) -> Path:
    folder, name = store.folder.resolve(), Path(plan.flags["out"])
    stem = folder.name.removesuffix("-runs")  # which has changed where a later evaluation has moved it aside
    return folder.with_name(
        f"{stem}.csv" if name.suffix == ".csv" else stem if stem != folder.name else name.name
    )


def go_on_evaluating(store: Store, campaign: Campaign) -> None:
    plan = campaign.plan
    with plan.rig.at_home():
        rows = read_table(plan.table or "", plan.load_space(), keep_others=True)
    ran = [ask.scenario for ask in store.log(_SESSION).asks]
    if len(rows) != plan.budget.tests or rows.scenarios()[: len(ran)] != ran:
        raise InputError(
            f"{rows.path}: has changed since its first rows ran. Restore it, or evaluate it anew."
        )
    path = file_of(store, plan)
    if path.is_file() and _digest(path) == store.setting("written"):
        path.unlink()  # the store has all of it
    _keep_earlier(path)
    with guarded_file(path, "evaluate"):
        _run(rows, campaign, path)


def _run(rows: Table, campaign: Campaign, path: Path | None) -> Evaluation:
    results = _ResultsFile(rows, path, campaign)
    seed = campaign.plan.seed
    proposals = (Proposal(s, seed=row_seed(seed, row)) for row, s in enumerate(rows.scenarios(), start=1))
    try:
        with campaign.on_demand(_SESSION, len(rows)) as session:
            session.stream(proposals, results.add)
            if reference := campaign.reference_for(_SESSION):
                results.hold_against(reference)
    except (HairpinError, KeyboardInterrupt) as stop:
        frame = results.save()
        if isinstance(stop, BackendUnusableError):
            stop.saw_violation = bool((frame["status"] == "violation").any())
        if path is not None:
            stop.add_note(f"{counted(len(frame), 'row')} ran, and the results are in {path}.")
        raise
    frame = results.finish()
    return Evaluation(frame, gate_on([frame], rows.space))


def _check_values(table: Table) -> None:
    """A number off the space's grid can still be run. An unknown category cannot."""
    place = table.frame.index.name or "line"
    for column, variable in enumerate(table.space.variables):
        outside = np.isnan(table.points[:, column])
        if outside.any() and not (
            is_quantity(variable) and np.isfinite(table.frame[variable.name][outside].astype(float)).all()
        ):
            line, value = next(iter(table.frame[variable.name][outside].items()))
            raise InputError(
                f"{table.path}, {place} {line}: {variable.name} is {value!r}. It must be {variable.describe()}."
            )
    if not table.inside.all():
        rows = counted(int((~table.inside).sum()), "row")
        log.warning(
            "%s: %s outside the space will run as written (first, %s).",
            table.path,
            rows,
            table.first_outside(),
        )


def _refuse_fixed(table: Table, fixed: Mapping[str, Value]) -> None:
    for name, value in fixed.items():
        if (differs := table.frame[name] != value).any():
            raise InputError(
                f"{table.path}, line {differs.idxmax()}: the backend runs only {name} = {value}. Remove such rows."
            )


class _ResultsFile:
    def __init__(self, table: Table, path: Path | None, campaign: Campaign) -> None:
        self._table, self._path, self._store = table, path, campaign.store
        self._public = cache(partial(public, ran_on=campaign.plan))
        self._rows: dict[int, dict[str, Any]] = {}  # by their place in the table
        self._errors: Counter[str] = Counter()
        self._retried: list[int] = []
        self._violations: dict[int, Ask] = {}
        self._signatures: dict[int, str] = {}
        self._avoidable: dict[int, bool | None] | None = None
        if self._store:  # a pipe would get every version of the table, one after the other
            self.save()  # a file that cannot be written must show before any test runs

    def add(self, place: int, result: Result) -> None:
        ask, tell, _ = result
        duration_s = tell.wall_s if tell.duration_s is None else tell.duration_s
        self._rows[place] = {
            "test": place + 1,
            **ask.scenario,
            **tell.measures,
            "duration_s": duration_s,
            "status": tell.status,
        }
        if tell.signature:
            self._signatures[place] = self._public(tell.signature)
        if tell.status == "violation":
            self._violations[place] = ask
        if tell.status == "error":
            self._errors[str(tell.error)] += 1
        elif tell.attempts > 1:
            self._retried.append(place + 1)
        if self._store and time.monotonic() >= self._next_save:
            self.save()

    def hold_against(self, reference: Reference) -> None:
        self.save()
        held = reference.hold([*self._violations.values()])
        self._avoidable = {
            place: is_avoidable(tell.status) for place, tell in zip(self._violations, held, strict=True)
        }

    def save(self) -> pd.DataFrame:
        started, space, places = time.monotonic(), self._table.space, sorted(self._rows)
        frame = in_export_order(frame_of([self._rows[place] for place in places], space), space)
        # A remark that came with the table is another run's, and must not pass for this one's.
        for name, own in (("avoidable", self._avoidable), ("signature", self._signatures or None)):
            if own is not None or self._table.remarks.get(name, pd.Series()).notna().any():
                column = pd.Series(map((own or {}).get, places), dtype=object)
                frame = with_own_columns(frame, space, **{name: column})
        frame = pd.concat([frame, self._own_columns(frame, places)], axis=1)
        if self._path is not None:
            write_csv(frame, self._path)
            if self._store and not self._store.disk_error:
                self._store.set("written", _digest(self._path))
        self._next_save = started + (time.monotonic() - started) / _SHARE_SPENT_SAVING
        return frame

    def finish(self) -> pd.DataFrame:
        for message, _ in self._errors.most_common(1):
            log.warning("%s ended in an error, most often: %s", counted(self._errors.total(), "row"), message)
        if retried := sorted(self._retried):
            shown = ", ".join(map(str, retried[:20])) + ", …" * (len(retried) > 20)
            log.warning("%s needed more than one try: %s", counted(len(retried), "row"), shown)
        requirements = self._table.space.requirements
        vacuous = Counter(name for row in self._rows.values() for name in vacuous_in(requirements, row))
        for name, rows in vacuous.items():
            log.warning("%s passed %s vacuously (%s).", counted(rows, "row"), name, VACUOUS)
        return self.save()

    def _own_columns(self, results: pd.DataFrame, places: list[int]) -> pd.DataFrame:
        """The user's. One that has the name of a column of the results comes back as `given_NAME`."""
        given, own = self._table.frame, self._table.others
        if "test" in given and given["test"].tolist() != list(range(1, len(given) + 1)):
            own = pd.concat([given["test"], own], axis=1)
        # What an earlier run made of these rows must not pass for this one's.
        stale = [r.vacuity for r in self._table.space.requirements if r.vacuity]
        stale += ["mode"] * ("avoidable" in self._table.remarks)  # an export has both
        taken = set(map(column_key, [*results.columns, *stale]))
        own = own.rename(columns=lambda name: f"given_{name}" if column_key(name) in taken else name)
        return own.iloc[places].reset_index(drop=True) if own.shape[1] else pd.DataFrame()


def _is_stream(path: Path) -> bool:
    return (path.exists() and not path.is_file()) or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _keep_earlier(path: Path, folder: Path | None = None) -> None:
    """Its runs may have cost hours of a rig. They move to the next free name, with their store and logs."""
    names = (path.with_name(f"{path.stem}.old{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not name.exists() and not folder_of(name).exists())
    with ExitStack() as held:
        moves = [(path, kept)] if path.exists() and path.stat().st_size else []
        if folder:
            held.callback(FolderLock(folder).release)
        if folder and holds_results(folder):
            with Store(folder, writing=False) as store:
                if Plan.of(store).command != "evaluate":
                    raise InputError(
                        f"--out {path}: its folder, {folder}, holds other results. Name another file."
                    )
            moves += [
                (old, folder_of(kept) / old.name) for old in folder.iterdir() if not old.name.startswith(".")
            ]
        for old, new in moves:
            try:
                new.parent.mkdir(exist_ok=True)
                old.rename(new)
            except OSError as error:
                raise unwritable(old, error) from None
    if (path, kept) in moves:
        log.warning("%s was there already. It is kept as %s.", path, kept.name)
