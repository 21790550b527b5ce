"""The store's tables, the steps from each earlier format to the next, and a session's log as rows."""

import json
import sqlite3
import zlib
from typing import Any

from msgspec.json import Encoder
from msgspec.structs import replace

from ...scenarios.outcome import Draw
from .log import Ask, Tell, Try

APPLICATION_ID = 0x4850494E  # "HPIN"

#: Entry n turns format n into n + 1, and a new store takes them all. Never edit one that has been released.
MIGRATIONS = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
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
    ),
    (
        "ALTER TABLE tells ADD COLUMN trouble TEXT",
        "ALTER TABLE tells ADD COLUMN signature TEXT",
        "ALTER TABLE asks ADD COLUMN draw TEXT",
        """CREATE TABLE tries (
            arrival INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, position INTEGER NOT NULL,
            error TEXT NOT NULL, measures TEXT NOT NULL, duration_s REAL, wall_s REAL NOT NULL,
            lost INTEGER NOT NULL, checksum INTEGER NOT NULL)""",
        "CREATE INDEX tries_of_tests ON tries (session, position)",
    ),
)
FORMAT = len(MIGRATIONS)

Row = tuple[Any, ...]
# Many times quicker with floats than `json`, which measures need for their infinities. The hook is for NumPy's floats.
_scenario_json = Encoder(enc_hook=lambda value: value.item()).encode


class DamageError(Exception):
    """What was read is not what was written."""


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Within the caller's transaction."""
    for statements in MIGRATIONS[version:]:
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _checksum(values: Row) -> int:
    """Empty fields at the end do not count, so a field that is added there leaves every older row valid."""
    while values[-1] is None:
        values = values[:-1]
    return zlib.crc32(ascii(values).encode())


def sealed(*values: Any) -> Row:
    """The values and their checksum. SQLite has none, and would pass a changed digit for a result."""
    return *values, _checksum(values)


def unsealed(row: Row, what: str) -> Row:
    if row[0] is None or _checksum(values := row[:-1]) != row[-1]:
        raise DamageError(f"{what} has changed since it was written")
    return values


def _columns(table: str, kind: type[Ask | Try | Tell]) -> str:
    return ", ".join(f"{table}.{name}" for name in (*kind.__struct_fields__, "checksum"))


def _insert(table: str, kind: type[Ask | Try | Tell], *more: str) -> str:
    names = ("session", *kind.__struct_fields__, "checksum", *more)
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"


ASK_COLUMNS, INSERT_ASK = _columns("asks", Ask), _insert("asks", Ask)
TRY_COLUMNS, INSERT_TRY = _columns("tries", Try), _insert("tries", Try)
TELL_COLUMNS, INSERT_TELL = _columns("tells", Tell), _insert("tells", Tell, "unix_time")


def ask_row(ask: Ask) -> Row:
    times = _real(ask.started_s), _real(ask.generation_s)
    call = ask.batch, ask.wanted, ask.heard, ask.role, ask.draw and json.dumps(ask.draw)
    return sealed(ask.position, _scenario_json(ask.scenario).decode(), int(ask.seed), ask.rig, *times, *call)


def try_row(spoilt: Try) -> Row:
    times = _real(spoilt.duration_s), _real(spoilt.wall_s)
    return sealed(spoilt.position, spoilt.error, json.dumps(spoilt.measures), *times, int(spoilt.lost))


def tell_row(tell: Tell) -> Row:
    result = tell.status, json.dumps(tell.measures), _real(tell.duration_s), tell.error, tell.attempts
    times = _real(tell.ended_s), _real(tell.wall_s), int(tell.late)
    return sealed(tell.position, *result, *times, tell.trouble, tell.signature)


def ask_from(row: Row) -> Ask:
    position, scenario, *rest, draw = unsealed(row, "a scenario")
    rest.append(draw and Draw(*json.loads(draw)))
    return Ask(position, json.loads(scenario), *rest)


def try_from(row: Row) -> Try:
    position, error, measures, duration_s, wall_s, lost = unsealed(row, "a try")
    return Try(position, error, json.loads(measures), duration_s, wall_s, bool(lost))


def tell_from(row: Row) -> Tell:
    position, status, measures, *rest = unsealed(row, "a result")
    tell = Tell(position, status, json.loads(measures), *rest)
    return replace(tell, late=bool(tell.late))


def _real(number: float | None) -> float | None:
    """As SQLite gives it back: a float, and never -0.0."""
    return None if number is None else float(number) + 0.0
