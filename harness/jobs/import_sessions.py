"""`import`: one table from a folder with a file per session, as the RBST paper's authors publish them."""

import logging
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from ...scenarios.errors import InputError
from ...scenarios.io.spelling import column_key
from ...scenarios.io.text import read_text
from ...scenarios.sources.toml import load_space
from ...scenarios.space import Space
from ...scenarios.tables import read_table
from ..budget import counted
from ..output.writing import guarded_file, write_csv
from .setup import PathLike

log = logging.getLogger(__name__)

Key = tuple[float, ...]

_SESSION_FILE = re.compile(r".*?(\d+)\.csv", re.IGNORECASE)
_LOG_LINE = re.compile(r"\s*(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?)\s+(.*)")
_RESULT = re.compile(r"\[([^\]]*)\]\s*:(.*)")
_JUNCTION = 3


@dataclass(frozen=True)
class _LoggedRun:
    key: Key | None  # None where the line cannot be read
    red_light: int | None
    duration_s: float | None


def import_sessions(folder: PathLike, out: PathLike | None = None) -> pd.DataFrame:
    """Join `TECHNIQUE/NAME_N.csv` tables, and take `red_light` and `duration_s` from logs where there are any."""
    root, space = Path(folder).expanduser(), load_space("driving")
    tables_root = _find_tables(root)
    files = _session_files(tables_root)
    frames = []
    for technique, paths in files.items():
        tables = {session: read_table(path, space).frame for session, path in sorted(paths.items())}
        logs = {path: _read_log(path, space) for path in _log_files(tables_root, technique)}
        paired = _pair(list(tables.values()), logs, space)
        for (session, frame), path in zip(tables.items(), paired, strict=True):
            timed = _joined(frame, logs.pop(path) if path else [], space, paths[session])
            frames.append(timed.assign(technique=technique, session=session))
        for path, runs in logs.items():
            if runs:
                log.warning("%s is left out: no table shares its %s.", path, counted(len(runs), "run"))
    joined = pd.concat(frames, ignore_index=True)
    status = ["status"] if "status" in joined else []
    joined = joined.reindex(
        columns=[*space.names, *space.measures, "duration_s", *status, "technique", "session"]
    )
    joined["red_light"] = joined["red_light"].astype("Int64")
    if unlogged := int(joined["duration_s"].isna().sum()):
        log.warning(
            "%s: no log gives the duration of %s, so it is left empty.", root, counted(unlogged, "row")
        )
    if out is not None:
        with guarded_file(out, "import", root) as path:
            write_csv(joined, path)
    return joined


def _find_tables(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder. Name the folder that holds the sessions.")
    return (
        root
        if root.name == "_csv"
        else min(root.rglob("_csv"), key=lambda path: (len(path.parts), path), default=root)
    )


def _session_files(tables_root: Path) -> dict[str, dict[int, Path]]:
    """Files that lie directly in the folder, such as the authors' file of all sessions together, are not sessions."""
    files: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in sorted(tables_root.glob("*/*")):
        if (named := _SESSION_FILE.fullmatch(path.name)) and not path.name.startswith("."):
            if earlier := files[path.parent.name].get(int(named[1])):
                raise InputError(f"{path}: has the same session number as {earlier.name}. Rename one.")
            files[path.parent.name][int(named[1])] = path
        elif path.suffix.lower() == ".csv" and not path.name.startswith("."):
            log.warning("%s is left out: its name ends in no session number.", path)
    if not files:
        raise InputError(
            f"{tables_root}: holds no session. Each is a file TECHNIQUE/NAME_N.csv, N being its number."
        )
    return files


def _log_files(tables_root: Path, technique: str) -> list[Path]:
    homes = [tables_root, tables_root.resolve().parent] if tables_root.name == "_csv" else [tables_root]
    folders = [
        path for home in homes for path in home.iterdir() if column_key(path.name) == column_key(technique)
    ]
    return sorted(path for folder in folders if folder.is_dir() for path in folder.rglob("*.log"))


def _key(values: list[float], space: Space) -> Key:
    """A scenario as both tables and logs would write it: logs may give tens of km/h, and a task anywhere."""
    named = dict(zip(space.names, values, strict=True))
    if named["vehicle_target_speed"] < 10:
        named["vehicle_target_speed"] *= 10
    if named["road_type"] != _JUNCTION:
        named["driving_task"] = 0
    return tuple(named.values())


def _keys(frame: pd.DataFrame, space: Space) -> list[Key]:
    return [_key(row, space) for row in frame[list(space.names)].to_numpy(float).tolist()]


def _read_log(path: Path, space: Space) -> list[_LoggedRun]:
    """A run lasted from the line before it."""
    runs, previous = [], None
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (stamped := _LOG_LINE.match(line)):
            continue
        duration_s = None
        try:
            moment = datetime.fromisoformat(stamped[1].replace(",", "."))
            before, previous = previous, moment
            if before and moment >= before:
                duration_s = round((moment - before).total_seconds(), 1)
            if result := _RESULT.search(stamped[2]):
                key = _key([float(text) for text in result[1].split(",")], space)
                stopped_at_red = float(result[2].strip(" []").split(",")[-1])
                runs.append(_LoggedRun(key, int(stopped_at_red == 0), duration_s))
        except ValueError:
            log.warning("%s, line %d: is not a time, 16 variables and the results.", path, number)
            runs.append(_LoggedRun(None, None, duration_s))
    return runs


def _pair(tables: list[pd.DataFrame], logs: dict[Path, list[_LoggedRun]], space: Space) -> list[Path | None]:
    """Each table's log. Names don't tell, so it is the one that shares most of its scenarios."""
    paths = [path for path, runs in logs.items() if any(run.key for run in runs)]
    logged = [Counter(run.key for run in logs[path] if run.key) for path in paths]
    tabled = [Counter(_keys(frame, space)) for frame in tables]
    shared = np.array([[(own & other).total() for other in logged] for own in tabled]).reshape(
        len(tables), len(paths)
    )
    pairs = dict(zip(*linear_sum_assignment(shared, maximize=True), strict=True))
    # A few common scenarios are chance: a table whose own log is lost must not borrow another's times.
    return [
        paths[pairs[row]]
        if row in pairs and 2 * shared[row, pairs[row]] >= min(len(frame), logged[pairs[row]].total())
        else None
        for row, frame in enumerate(tables)
    ]


def _joined(frame: pd.DataFrame, runs: list[_LoggedRun], space: Space, path: Path) -> pd.DataFrame:
    """A logged run that has no row still took its time. Like a retry's, that goes to the next row, or the last."""
    waiting: dict[Key | None, deque[int]] = defaultdict(deque)
    for row, key in enumerate(_keys(frame, space)):
        waiting[key].append(row)
    red_light, own_s = np.full((2, len(frame)), np.nan)
    added_s, rowless, carried_s, row = np.zeros(len(frame)), 0, 0.0, 0
    for run in runs:
        if waiting[run.key]:
            row = waiting[run.key].popleft()
            red_light[row], own_s[row] = run.red_light, run.duration_s
            added_s[row], carried_s = carried_s, 0.0
        else:
            rowless, carried_s = rowless + 1, carried_s + (run.duration_s or 0.0)
    added_s[row] += carried_s
    if rowless:
        log.warning(
            "%s: has no row for %s. The time, %.0f s, is added to the next row or the last.",
            *(path, counted(rowless, "logged run"), added_s.sum()),
        )
    logged = pd.DataFrame({"red_light": red_light, "duration_s": own_s}, frame.index)
    filled = frame.reindex(columns=logged.columns).fillna(logged)
    return frame.assign(red_light=filled["red_light"], duration_s=(filled["duration_s"] + added_s).round(6))
