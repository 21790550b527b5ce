"""One SQLite file per output folder: the plan, and an append-only log of every session."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ...scenarios.backend import ClockKind
from ...scenarios.errors import InputError
from ...scenarios.files import unwritable
from .log import Ask, Ending, SessionKey, SessionLog, Tell
from .plan import Plan

FILE_NAME = "results.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = 0x4850494E  # "HPIN"
_FORCED_TO_DISK_AFTER_S = 1.0

_SCHEMA = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE sessions (
        id INTEGER PRIMARY KEY, role TEXT NOT NULL, generator TEXT NOT NULL, repetition INTEGER NOT NULL,
        number_base INTEGER, clock TEXT, elapsed_s REAL NOT NULL DEFAULT 0, ending TEXT,
        UNIQUE (role, generator, repetition))""",
    """CREATE TABLE asks (
        session INTEGER NOT NULL REFERENCES sessions, position INTEGER NOT NULL, scenario TEXT NOT NULL,
        seed INTEGER NOT NULL, rig INTEGER NOT NULL, started_s REAL NOT NULL, generation_s REAL NOT NULL,
        batch INTEGER NOT NULL, wanted INTEGER NOT NULL, heard INTEGER NOT NULL, role TEXT NOT NULL,
        PRIMARY KEY (session, position))""",
    """CREATE TABLE tells (
        arrival INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, position INTEGER NOT NULL,
        status TEXT NOT NULL, measures TEXT NOT NULL, duration_s REAL, error TEXT, attempts INTEGER NOT NULL,
        ended_s REAL NOT NULL, wall_s REAL NOT NULL, late INTEGER NOT NULL, unix_time REAL NOT NULL,
        UNIQUE (session, position))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_ASK_COLUMNS = ", ".join(f"asks.{name}" for name in Ask._fields)
_TELL_COLUMNS = ", ".join(f"tells.{name}" for name in Tell._fields)


class SessionRow(NamedTuple):
    id: int
    key: SessionKey
    number_base: int | None  # a test's number is this plus its position
    clock: ClockKind | None
    elapsed_s: float
    ending: Ending | None


def holds_results(folder: Path) -> bool:
    """False also for the empty file that a kill during the very first write leaves."""
    if not (folder / FILE_NAME).is_file():
        return False
    with Store(folder, writing=False, blank_allowed=True) as store:
        return not store.blank


class Store:
    """Open for reading at any time; open for writing by one process at a time."""

    def __init__(self, folder: Path, writing: bool, blank_allowed: bool = False) -> None:
        self.folder, self.path = folder, folder / FILE_NAME
        self._threads = threading.RLock()
        self._lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
        if not (writing and blank_allowed) and not self.path.is_file():
            cause = "holds no Hairpin results" if folder.exists() else "no such folder"
            raise InputError(f"{folder}: {cause}. Name the --out folder of an earlier run or comparison.")
        if writing:
            self._take_lock()
        try:
            with self._explaining():
                self._db = self._connect(writing)
                self.blank = self._check_format(blank_allowed)
                if writing:
                    self._db.execute("PRAGMA journal_mode = WAL")
                    self._db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._threads:
            if hasattr(self, "_db"):
                self._db.close()
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    # Reading

    def setting(self, key: str) -> Any:
        rows = self._query("SELECT value FROM settings WHERE key = ?", key)
        with self._explaining():
            return json.loads(rows[0][0]) if rows else None

    def plan(self) -> Plan:
        with self._explaining():
            return Plan.model_validate(self.setting("plan"))

    def sessions(self) -> list[SessionRow]:
        last_end = "SELECT ended_s FROM tells WHERE session = id ORDER BY position DESC LIMIT 1"
        elapsed = f"MAX(elapsed_s, IFNULL(({last_end}), 0))"
        columns = f"id, role, generator, repetition, number_base, clock, {elapsed}, ending"
        rows = self._query(f"SELECT {columns} FROM sessions ORDER BY number_base, id")
        return [SessionRow(row[0], SessionKey(*row[1:4]), *row[4:]) for row in rows]

    def clock(self) -> ClockKind | None:
        rows = self._query("SELECT clock FROM sessions WHERE clock IS NOT NULL LIMIT 1")
        return rows[0][0] if rows else None

    def log(self, session: SessionRow) -> SessionLog:
        # Tells first: while a session runs, an ask may lack its tell, but never the other way round.
        tells = self._query(
            f"SELECT {_TELL_COLUMNS} FROM tells WHERE session = ? ORDER BY arrival", session.id
        )
        asks = self._query(f"SELECT {_ASK_COLUMNS} FROM asks WHERE session = ? ORDER BY position", session.id)
        with self._explaining():
            return SessionLog([*map(_ask, asks)], [*map(_tell, tells)], session.clock, session.elapsed_s)

    def finished_tests(self, session: SessionRow, position: int | None = None) -> Iterator[tuple[Ask, Tell]]:
        """By position, without holding them all in memory."""
        query = f"""SELECT {_ASK_COLUMNS}, {_TELL_COLUMNS} FROM asks JOIN tells USING (session, position)
            WHERE session = ?1 AND (?2 IS NULL OR position = ?2) ORDER BY position"""
        with self._threads, self._explaining():
            for row in self._db.execute(query, (session.id, position)):
                yield _ask(row[: len(Ask._fields)]), _tell(row[len(Ask._fields) :])

    # Writing

    @contextmanager
    def transaction(self, forced_to_disk: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. The first one also creates the tables; one inside another joins it."""
        with self._threads, self._explaining():
            if self._db.in_transaction:
                yield self._db
                return
            if forced_to_disk:
                self._db.execute("PRAGMA synchronous = FULL")
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    for statement in _SCHEMA if self.blank else ():
                        self._db.execute(statement)
                    yield self._db
                self.blank = False
            finally:
                if forced_to_disk:
                    self._db.execute("PRAGMA synchronous = NORMAL")

    def set(self, key: str, value: Any) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))

    def journal(self, key: SessionKey, number_base: int | None = None) -> "StoredJournal":
        """The session's journal. The session is entered if it is new."""
        with self.transaction() as db:
            columns = "role, generator, repetition, number_base"
            db.execute(f"INSERT OR IGNORE INTO sessions ({columns}) VALUES (?, ?, ?, ?)", (*key, number_base))
            found = db.execute("SELECT id FROM sessions WHERE (role, generator, repetition) = (?, ?, ?)", key)
            return StoredJournal(self, key, found.fetchone()[0])

    def _take_lock(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.folder}: another Hairpin is writing there. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def _connect(self, writing: bool) -> sqlite3.Connection:
        def connect(mode: str) -> sqlite3.Connection:
            address = f"{self.path.resolve().as_uri()}?{mode}"
            db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
            try:
                db.execute("PRAGMA user_version")
            except sqlite3.Error:
                db.close()
                raise
            return db

        try:
            return connect("mode=rwc" if writing else "mode=rw")
        except sqlite3.OperationalError:
            # A write-ahead log needs a helper file even to be read, which a read-only folder forbids.
            if writing or Path(f"{self.path}-wal").exists():
                raise
            return connect("immutable=1")

    def _check_format(self, blank_allowed: bool) -> bool:
        if not self._query("SELECT 1 FROM sqlite_master LIMIT 1"):
            if not blank_allowed:
                raise InputError(f"{self.folder}: was stopped before it stored anything. Start it again.")
            return True
        if self._query("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise InputError(f"{self.path}: is not a Hairpin store. Name another folder.")
        if (version := self._query("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise InputError(
                f"{self.path}: has format {version}, and this Hairpin reads up to {FORMAT_VERSION}. Upgrade Hairpin."
            )
        return False

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._threads, self._explaining():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, json.JSONDecodeError, ValidationError) as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind.startswith(
                ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")
            ):
                raise InputError(
                    f"{self.path}: {error}. Check the disk's free space and your rights."
                ) from error
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.path}: is damaged ({cause}). Restore it from a copy.") from error


@dataclass(frozen=True)
class StoredJournal:
    store: Store
    key: SessionKey
    session: int

    def asked(self, asks: Sequence[Ask]) -> None:
        rows = [(self.session, ask.position, json.dumps(ask.scenario), *ask[2:]) for ask in asks]
        with self.store.transaction() as db:
            db.executemany("INSERT INTO asks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def told(self, tell: Tell) -> None:
        self._write_tells([tell], forced_to_disk=tell.wall_s > _FORCED_TO_DISK_AFTER_S)

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        with self.store.transaction():
            aside = self.store.journal(self.key.rehearsal)
            aside.asked(asks)
            aside._write_tells(tells)
            aside.ended("generator")  # it is never left unfinished

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None:
        with self.store.transaction() as db:
            db.execute(
                "UPDATE sessions SET clock = ?, elapsed_s = ? WHERE id = ?", (clock, elapsed_s, self.session)
            )

    def ended(self, ending: Ending) -> None:
        with self.store.transaction() as db:
            db.execute("UPDATE sessions SET ending = ? WHERE id = ?", (ending, self.session))

    def _write_tells(self, tells: Sequence[Tell], forced_to_disk: bool = False) -> None:
        now = time.time()
        rows = [(self.session, *tell[:2], json.dumps(tell.measures), *tell[3:], now) for tell in tells]
        with self.store.transaction(forced_to_disk) as db:
            db.executemany("INSERT INTO tells VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _ask(row: Sequence[Any]) -> Ask:
    return Ask(row[0], json.loads(row[1]), *row[2:])


def _tell(row: Sequence[Any]) -> Tell:
    return Tell._make((*row[:2], json.loads(row[2]), *row[3:-1], bool(row[-1])))
