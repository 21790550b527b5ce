"""One SQLite file per output folder: the plan, and an append-only log of every session."""

import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

from ...scenarios.errors import InputError
from ...scenarios.plugin import ClockKind
from ..engine.plan import Plan
from . import rows
from .database import DiskError, connect, explaining
from .folder_lock import Claim
from .log import Ask, Ending, SessionKey, SessionLog, Tell

FILE_NAME = "results.sqlite"
_FORCED_TO_DISK_AFTER_S = 1.0
_RUN_ON_THE_BACKEND = """FROM tells JOIN sessions ON session = id
    WHERE role = 'test' OR (role, generator) = ('prior', 'random')"""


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
        #: Set once a write has failed. From then on results are still tried, but no test may begin.
        self.disk_error: DiskError | None = None
        self.unsaved_results = 0
        if not (writing and blank_allowed) and not self.path.is_file():
            cause = "holds no Hairpin results" if folder.exists() else "no such folder"
            raise InputError(f"{folder}: {cause}. Name the --out folder of an earlier run or comparison.")
        self._claim = Claim(folder) if writing else None
        try:
            with explaining(self.path):
                self._db = connect(self.path, writing)
                self.blank = self._check_format(blank_allowed)
                if writing or not blank_allowed:
                    self._check_pages()
                if writing:
                    self._db.execute("PRAGMA journal_mode = WAL")
                    self._db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._threads:
            if self._claim:
                self._claim.free_space()  # closing moves the write-ahead log into the file
            if hasattr(self, "_db"):
                self._db.close()
            if self._claim:
                self._claim.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    # Reading

    def setting(self, key: str) -> Any:
        found = self._query("SELECT value, checksum FROM settings WHERE key = ?", key)
        with explaining(self.path):
            return json.loads(rows.unsealed(found[0], f"the entry '{key}'")[0]) if found else None

    def plan(self) -> Plan:
        with explaining(self.path):
            return Plan.model_validate(self.setting("plan"))

    def sessions(self, only: SessionKey | None = None) -> list[SessionRow]:
        where = "WHERE (role, generator, repetition) = (?, ?, ?)" if only else ""
        last_end = "SELECT ended_s FROM tells WHERE session = id ORDER BY position DESC LIMIT 1"
        elapsed = f"MAX(elapsed_s, IFNULL(({last_end}), 0))"
        columns = f"id, role, generator, repetition, number_base, clock, {elapsed}, ending"
        found = self._query(f"SELECT {columns} FROM sessions {where} ORDER BY number_base, id", *only or ())
        return [SessionRow(row[0], SessionKey(*row[1:4]), *row[4:]) for row in found]

    def clock(self) -> ClockKind | None:
        found = self._query("SELECT clock FROM sessions WHERE clock IS NOT NULL LIMIT 1")
        return found[0][0] if found else None

    def result_counts(self) -> Counter[str]:
        """Of the tests that the backend has run, by status."""
        return Counter(dict(self._query(f"SELECT status, COUNT(*) {_RUN_ON_THE_BACKEND} GROUP BY status")))

    def last_status(self) -> str | None:
        found = self._query(f"SELECT status {_RUN_ON_THE_BACKEND} ORDER BY arrival DESC LIMIT 1")
        return found[0][0] if found else None

    def log(self, session: SessionRow) -> SessionLog:
        # Tells first: while a session runs, an ask may lack its tell, but never the other way round.
        tells = self._query(
            f"SELECT {rows.TELL_COLUMNS} FROM tells WHERE session = ? ORDER BY arrival", session.id
        )
        asks = self._query(
            f"SELECT {rows.ASK_COLUMNS} FROM asks WHERE session = ? ORDER BY position", session.id
        )
        with explaining(self.path):
            log = SessionLog(
                [*map(rows.ask_from, asks)], [*map(rows.tell_from, tells)], session.clock, session.elapsed_s
            )
            rows.check_whole(log.asks, log.tells)
        return log

    def finished_tests(self, session: SessionRow, position: int | None = None) -> Iterator[tuple[Ask, Tell]]:
        """By position, without holding them all in memory."""
        query = f"""SELECT {rows.ASK_COLUMNS}, {rows.TELL_COLUMNS} FROM asks JOIN tells USING (session, position)
            WHERE session = ?1 AND (?2 IS NULL OR position = ?2) ORDER BY position"""
        split = len(Ask._fields) + 1
        with self._threads, explaining(self.path):
            for row in self._db.execute(query, (session.id, position)):
                yield rows.ask_from(row[:split]), rows.tell_from(row[split:])

    # Writing

    @contextmanager
    def transaction(self, forced_to_disk: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. The first one also creates the tables; one inside another joins it."""
        with self._threads, explaining(self.path):
            if self._db.in_transaction:
                yield self._db
                return
            if forced_to_disk:
                self._db.execute("PRAGMA synchronous = FULL")
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    for statement in rows.SCHEMA if self.blank else ():
                        self._db.execute(statement)
                    yield self._db
                self.blank = False
            finally:
                if forced_to_disk:
                    self._db.execute("PRAGMA synchronous = NORMAL")

    def set(self, key: str, value: Any) -> None:
        with self.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO settings VALUES (?, ?, ?)", (key, *rows.sealed(json.dumps(value)))
            )

    def set_space_aside(self) -> None:
        """For the results of the tests that are running when the disk fills up."""
        if self._claim:
            self._claim.set_space_aside()

    def write(self, statement: str, entries: Sequence[rows.Row], forced_to_disk: bool = False) -> None:
        """All or nothing. Where the disk is full, the space that was set aside is used."""
        with self._threads:
            is_part_of_more = self._db.in_transaction
            try:
                self._write(statement, entries, forced_to_disk)
            except DiskError as error:
                if is_part_of_more or self._claim is None:
                    raise
                self.disk_error = error
                self._claim.free_space()
                self._write(statement, entries, forced_to_disk)

    def journal(self, key: SessionKey, number_base: int | None = None) -> "StoredJournal":
        """The session's journal. The session is entered if it is new."""
        with self.transaction() as db:
            columns = "role, generator, repetition, number_base"
            db.execute(f"INSERT OR IGNORE INTO sessions ({columns}) VALUES (?, ?, ?, ?)", (*key, number_base))
            found = db.execute("SELECT id FROM sessions WHERE (role, generator, repetition) = (?, ?, ?)", key)
            return StoredJournal(self, key, found.fetchone()[0])

    def _write(self, statement: str, entries: Sequence[rows.Row], forced_to_disk: bool) -> None:
        if len(entries) > 1 or forced_to_disk:
            with self.transaction(forced_to_disk) as db:
                db.executemany(statement, entries)
        elif entries:  # one statement is a transaction by itself, at half the cost
            with explaining(self.path):
                self._db.execute(statement, entries[0])

    def _check_format(self, blank_allowed: bool) -> bool:
        if not self._query("SELECT 1 FROM sqlite_master LIMIT 1"):
            if not blank_allowed:
                raise InputError(f"{self.folder}: was stopped before it stored anything. Start it again.")
            return True
        if self._query("PRAGMA application_id")[0][0] != rows.APPLICATION_ID:
            raise InputError(f"{self.path}: is not a Hairpin store. Name another folder.")
        if (version := self._query("PRAGMA user_version")[0][0]) > rows.FORMAT_VERSION:
            raise InputError(
                f"{self.path}: has format {version}, and this Hairpin reads up to {rows.FORMAT_VERSION}. "
                "Upgrade Hairpin."
            )
        return False

    def _check_pages(self) -> None:
        if (verdict := self._query("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise rows.DamageError(verdict.splitlines()[-1])

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._threads, explaining(self.path):
            return self._db.execute(statement, values).fetchall()


@dataclass(frozen=True)
class StoredJournal:
    store: Store
    key: SessionKey
    session: int

    def asked(self, asks: Sequence[Ask]) -> None:
        self._refuse_on_a_full_disk()
        entries = [(self.session, *rows.ask_row(ask)) for ask in asks]
        self.store.write("INSERT INTO asks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", entries)
        self._refuse_on_a_full_disk()

    def told(self, tell: Tell) -> None:
        try:
            self._write_tells([tell], forced_to_disk=tell.wall_s > _FORCED_TO_DISK_AFTER_S)
        except DiskError:
            self.store.unsaved_results += 1
            raise

    def entered(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        """Runs that are over already, many at once."""
        with self.store.transaction():
            self.asked(asks)
            self._write_tells(tells)

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        with self.store.transaction():
            aside = self.store.journal(self.key.rehearsal)
            aside.entered(asks, tells)
            aside.ended("generator")  # it is never left unfinished

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None:
        statement = "UPDATE sessions SET clock = ?1, elapsed_s = ?2 WHERE id = ?3"
        if self.store.disk_error:  # the last of the space is for results, not for a heartbeat
            statement += " AND clock IS NOT ?1"
        self.store.write(statement, [(clock, elapsed_s, self.session)])

    def ended(self, ending: Ending) -> None:
        self.store.write("UPDATE sessions SET ending = ? WHERE id = ?", [(ending, self.session)])

    def _write_tells(self, tells: Sequence[Tell], forced_to_disk: bool = False) -> None:
        entries = [(self.session, *rows.tell_row(tell), time.time()) for tell in tells]
        statement = "INSERT INTO tells VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.store.write(statement, entries, forced_to_disk)

    def _refuse_on_a_full_disk(self) -> None:
        if self.store.disk_error:
            raise DiskError(str(self.store.disk_error))
