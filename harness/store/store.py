"""One SQLite file per output folder: the plan, and an append-only log of every session."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from ...scenarios.plugin import ClockKind
from . import schema
from .database import FILE_NAME as FILE_NAME
from .database import Database, DiskError, explaining
from .log import Ask, Asked, Ended, Ending, Entry, SessionKey, SessionLog, Tell, Timed, Told, Try

# A result that took longer is forced to disk, and into the file itself.
_COSTLY_S = 1.0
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


class Store(Database):
    def __init__(self, folder: Path, writing: bool, blank_allowed: bool = False) -> None:
        super().__init__(folder, writing, blank_allowed)
        self.unsaved_results = 0
        self._ids: dict[SessionKey, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    def sessions(self, only: SessionKey | None = None) -> list[SessionRow]:
        where = "WHERE (role, generator, repetition) = (?, ?, ?)" if only else ""
        last_end = "SELECT ended_s FROM tells WHERE session = id ORDER BY position DESC LIMIT 1"
        elapsed = f"MAX(elapsed_s, IFNULL(({last_end}), 0))"
        columns = f"id, role, generator, repetition, number_base, clock, {elapsed}, ending"
        key = (only.role, only.generator, only.repetition) if only else ()
        found = self._query(f"SELECT {columns} FROM sessions {where} ORDER BY number_base, id", *key)
        return [SessionRow(row[0], SessionKey(*row[1:4]), *row[4:]) for row in found]

    def clock(self) -> ClockKind | None:
        found = self._query("SELECT clock FROM sessions WHERE clock IS NOT NULL LIMIT 1")
        return found[0][0] if found else None

    def result_counts(self) -> Counter[str]:
        """Of the tests that the backend has run, by status."""
        return Counter(dict(self._query(f"SELECT status, COUNT(*) {_RUN_ON_THE_BACKEND} GROUP BY status")))

    def latest(self, status: str | None, most: int, after: int = 0) -> list[tuple[Ask, Tell]]:
        """The last tests that the backend ran after its first so many, or the last with this status; newest first."""
        ran = f"SELECT session, position, status, arrival {_RUN_ON_THE_BACKEND} ORDER BY arrival LIMIT -1 OFFSET ?3"
        query = f"SELECT session, position FROM ({ran}) WHERE ?1 IS NULL OR status = ?1 ORDER BY arrival DESC LIMIT ?2"
        return [test for place in self._query(query, status, most, after) for test in self._finished(*place)]

    def log(self, key: SessionKey) -> SessionLog:
        """Empty for a session that has not begun."""
        if not (found := self.sessions(key)):
            return SessionLog()
        (session,) = found
        # Tells first: while a session runs, an ask may lack its tell, but never the other way round.
        tells = self._query(
            f"SELECT {schema.TELL_COLUMNS} FROM tells WHERE session = ? ORDER BY arrival", session.id
        )
        tries = self.tries(session)
        asks = self._query(
            f"SELECT {schema.ASK_COLUMNS} FROM asks WHERE session = ? ORDER BY position", session.id
        )
        with explaining(self.path):
            log = SessionLog(
                [*map(schema.ask_from, asks)],
                [*map(schema.tell_from, tells)],
                tries,
                session.clock,
                session.elapsed_s,
            )
            if (asks and log.asks[-1].position != len(asks)) or any(
                t.position > len(asks) for t in log.tells
            ):
                raise schema.DamageError("a session lacks some of its tests")
        return log

    def tries(self, session: SessionRow) -> list[Try]:
        found = self._query(
            f"SELECT {schema.TRY_COLUMNS} FROM tries WHERE session = ? ORDER BY arrival", session.id
        )
        with explaining(self.path):
            return [*map(schema.try_from, found)]

    def finished_tests(self, session: SessionRow, position: int | None = None) -> Iterator[tuple[Ask, Tell]]:
        """By position, without holding them all in memory."""
        return self._finished(session.id, position)

    def _finished(self, session: int, position: int | None) -> Iterator[tuple[Ask, Tell]]:
        query = f"""SELECT {schema.ASK_COLUMNS}, {schema.TELL_COLUMNS} FROM asks JOIN tells USING (session, position)
            WHERE session = ?1 AND position BETWEEN ?2 AND ?3 ORDER BY position"""
        split = len(Ask.__struct_fields__) + 1
        with self._threads, explaining(self.path):
            for row in self._db.execute(query, (session, position or 0, position or 2**62)):
                yield schema.ask_from(row[:split]), schema.tell_from(row[split:])

    # Writing

    def add_session(self, key: SessionKey, number_base: int | None = None) -> None:
        """Unless it is there already."""
        statement = (
            "INSERT OR IGNORE INTO sessions (role, generator, repetition, number_base) VALUES (?, ?, ?, ?)"
        )
        self._write(statement, [(key.role, key.generator, key.repetition, number_base)])

    def write(self, key: SessionKey, entry: Entry) -> None:
        """The journal of this folder."""
        if key not in self._ids:
            self.add_session(key)
            self._ids[key] = self.sessions(key)[0].id
        session = self._ids[key]
        match entry:
            case Asked():
                self._refuse_on_a_full_disk()
                self._write(schema.INSERT_ASK, [(session, *schema.ask_row(ask)) for ask in entry.asks])
                self._refuse_on_a_full_disk()
            case Told():
                self._write_tells(session, entry.tells)
            case Try():
                self._write(schema.INSERT_TRY, [(session, *schema.try_row(entry))], entry.wall_s > _COSTLY_S)
            case Timed():
                statement = "UPDATE sessions SET clock = ?1, elapsed_s = ?2 WHERE id = ?3"
                if self.disk_error:  # the last of the space is for results, not for a heartbeat
                    statement += " AND clock IS NOT ?1"
                self._write(statement, [(entry.clock, entry.elapsed_s, session)])
            case Ended():
                self._write("UPDATE sessions SET ending = ? WHERE id = ?", [(entry.ending, session)])

    def _write_tells(self, session: int, tells: list[Tell]) -> None:
        rows = [(session, *schema.tell_row(tell), time.time()) for tell in tells]
        try:
            self._write(schema.INSERT_TELL, rows, tells[0].wall_s * len(tells) > _COSTLY_S)
        except DiskError:
            self.unsaved_results += len(tells)
            raise

    def _refuse_on_a_full_disk(self) -> None:
        if self.disk_error:
            raise DiskError(str(self.disk_error))
