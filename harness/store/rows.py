"""Format 1 of the store: its tables, and a session's log as their rows."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from .log import Ask, Tell

FORMAT_VERSION = 1
APPLICATION_ID = 0x4850494E  # "HPIN"

SCHEMA = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER NOT NULL)",
    """CREATE TABLE sessions (
        id INTEGER PRIMARY KEY, role TEXT NOT NULL, generator TEXT NOT NULL, repetition INTEGER NOT NULL,
        number_base INTEGER, clock TEXT, elapsed_s REAL NOT NULL DEFAULT 0, ending TEXT,
        UNIQUE (role, generator, repetition))""",
    # These rows change, so they have no checksum. SQLite's own check compares them with this second copy.
    "CREATE INDEX session_states ON sessions (number_base, clock, elapsed_s, ending)",
    """CREATE TABLE asks (
        session INTEGER NOT NULL REFERENCES sessions, position INTEGER NOT NULL, scenario TEXT NOT NULL,
        seed INTEGER NOT NULL, rig INTEGER NOT NULL, started_s REAL NOT NULL, generation_s REAL NOT NULL,
        batch INTEGER NOT NULL, wanted INTEGER NOT NULL, heard INTEGER NOT NULL, role TEXT NOT NULL,
        checksum INTEGER NOT NULL, PRIMARY KEY (session, position))""",
    """CREATE TABLE tells (
        arrival INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, position INTEGER NOT NULL,
        status TEXT NOT NULL, measures TEXT NOT NULL, duration_s REAL, error TEXT, attempts INTEGER NOT NULL,
        ended_s REAL NOT NULL, wall_s REAL NOT NULL, late INTEGER NOT NULL, checksum INTEGER NOT NULL,
        unix_time REAL NOT NULL, UNIQUE (session, position))""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
ASK_COLUMNS = ", ".join(f"asks.{name}" for name in (*Ask._fields, "checksum"))
TELL_COLUMNS = ", ".join(f"tells.{name}" for name in (*Tell._fields, "checksum"))

Row = tuple[Any, ...]


class DamageError(Exception):
    """What was read is not what was written."""


def sealed(*values: Any) -> Row:
    """The values and their checksum. SQLite has none, and would pass a changed digit for a result."""
    return *values, zlib.crc32(ascii(values).encode())


def unsealed(row: Row, what: str) -> Row:
    values = row[:-1]
    if zlib.crc32(ascii(values).encode()) != row[-1]:
        raise DamageError(f"{what} has changed since it was written")
    return values


def ask_row(ask: Ask) -> Row:
    times = _real(ask.started_s), _real(ask.generation_s)
    return sealed(ask.position, json.dumps(ask.scenario), int(ask.seed), ask.rig, *times, *ask[6:])


def tell_row(tell: Tell) -> Row:
    duration_s = None if tell.duration_s is None else _real(tell.duration_s)
    result = str(tell.status), json.dumps(tell.measures), duration_s, tell.error and str(tell.error)
    return sealed(
        tell.position, *result, tell.attempts, _real(tell.ended_s), _real(tell.wall_s), int(tell.late)
    )


def ask_from(row: Row) -> Ask:
    position, scenario, *rest = unsealed(row, "a scenario")
    return Ask(position, json.loads(scenario), *rest)


def tell_from(row: Row) -> Tell:
    position, status, measures, *rest, late = unsealed(row, "a result")
    return Tell._make((position, status, json.loads(measures), *rest, bool(late)))


def check_whole(asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
    if (asks and asks[-1].position != len(asks)) or any(tell.position > len(asks) for tell in tells):
        raise DamageError("a session lacks some of its tests")


def _real(number: float) -> float:
    """As SQLite gives it back: a float, and never -0.0."""
    return float(number) + 0.0
