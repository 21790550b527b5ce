"""A store's SQLite file: opening it in any format and from any disk, and writing so that nothing is lost."""

import json
import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...scenarios.errors import InputError
from . import schema
from .folder_lock import FolderLock

log = logging.getLogger(__name__)

FILE_NAME = "results.sqlite"
_MERGE_AFTER_S, _MERGE_AFTER_WRITES = 1.0, 2000
# Each ask and result rewrites whole pages, so small ones are quicker. Only a new file takes that size.
_FOR_WRITING = ("page_size = 1024", "journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 0")
# Only the file itself ever has this setting: it is merged in, then deleted in the write-ahead log.
_LOG_GOES_ON = "log goes on"


class DiskError(InputError):
    """The store cannot be written, most often because the disk is full."""


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, schema.DamageError, UnicodeDecodeError) as error:
        raise explained(path, error) from error


def explained(path: Path, error: Exception) -> InputError:
    kind = getattr(error, "sqlite_errorname", "")
    if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
        return DiskError(f"{path}: {error}. Check the disk's free space and your rights.")
    if kind.startswith("SQLITE_BUSY"):
        return DiskError(f"{path}: another program has locked it. Close that program.")
    return InputError(
        f"{path}: is damaged ({str(error).splitlines()[0][:200]}). Restore it from a copy. Without one, "
        "the .recover command of sqlite3 prints the tests that can still be read."
    )


class Database:
    """Open for reading at any time; open for writing by one process at a time."""

    def __init__(self, folder: Path, writing: bool, blank_allowed: bool = False) -> None:
        self.folder, self.path = folder, folder / FILE_NAME
        self._threads = threading.RLock()
        self.blank = True  # until the first transaction has made the tables
        #: Set once a write has failed. From then on results are still tried, but no test may begin.
        self.disk_error: DiskError | None = None
        self._unmerged, self._merged_at = 0, -_MERGE_AFTER_S
        if not (writing and blank_allowed) and not self.path.is_file():
            cause = "holds no Hairpin results" if folder.exists() else "no such folder"
            raise InputError(f"{folder}: {cause}. Name the --out folder of an earlier run or comparison.")
        self._lock = FolderLock(folder) if writing else None
        try:
            with explaining(self.path):
                self._open(writing, blank_allowed)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._threads:
            if self._lock:
                self._lock.free_space()  # closing merges the write-ahead log into the file
            if hasattr(self, "_db"):
                self._db.close()
            if self._lock:
                self._lock.release()

    def set_space_aside(self) -> None:
        """For the results of the tests that are running when the disk fills up."""
        if self._lock:
            self._lock.set_space_aside()

    def setting(self, key: str) -> Any:
        found = self._query("SELECT value, checksum FROM settings WHERE key = ?", key)
        with explaining(self.path):
            return json.loads(schema.unsealed(found[0], f"the entry '{key}'")[0]) if found else None

    def set(self, key: str, value: Any) -> None:
        with self.transaction():
            self._set(key, value)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and safe from a power cut. The first also creates the tables; one inside another joins it."""
        with self._threads, explaining(self.path):
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if self.blank:
                    schema.migrate(self._db, 0)
                yield
            self.blank = False
            self._merge()

    def _write(self, statement: str, rows: Sequence[schema.Row], is_costly: bool = False) -> None:
        """All or nothing. Where the disk is full, the space that was set aside is used."""
        with self._threads:
            is_part_of_more = self._db.in_transaction
            try:
                self._execute(statement, rows)
            except DiskError as error:
                if is_part_of_more or self._lock is None:
                    raise
                self.disk_error = error
                self._lock.free_space()
                self._execute(statement, rows)
            self._unmerged += 1
            is_due = (
                self._unmerged > _MERGE_AFTER_WRITES or time.monotonic() - self._merged_at > _MERGE_AFTER_S
            )
            if (is_costly or is_due) and not is_part_of_more:
                self._merge()

    def _execute(self, statement: str, rows: Sequence[schema.Row]) -> None:
        try:
            if len(rows) == 1 or self._db.in_transaction:  # one statement is a transaction by itself
                self._db.executemany(statement, rows)
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany(statement, rows)
        except sqlite3.Error as error:
            raise explained(self.path, error) from error

    def _merge(self) -> None:
        """Force the write-ahead log to disk and into the file, which then says that more may follow in the log."""
        self._unmerged, self._merged_at = 0, time.monotonic()
        if self.disk_error:  # the last of the space is for results
            return
        try:
            self._set(_LOG_GOES_ON, time.strftime("%Y-%m-%d %H:%M:%S"))
            try:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            finally:
                self._db.execute("DELETE FROM settings WHERE key = ?", (_LOG_GOES_ON,))
        except sqlite3.Error as error:  # the log has it all, so nothing is lost yet
            self.disk_error = DiskError(str(explained(self.path, error)))

    def _set(self, key: str, value: Any) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO settings VALUES (?, ?, ?)", (key, *schema.sealed(json.dumps(value)))
        )

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._threads, explaining(self.path):
            return self._db.execute(statement, values).fetchall()

    def _open(self, writing: bool, blank_allowed: bool) -> None:
        pending = Path(f"{self.path}-wal")
        has_log = pending.exists() and pending.stat().st_size > 0
        self._db = _connect(self.path, "mode=rwc") if writing else _connect_to_read(self.path, has_log)
        version = self._format(blank_allowed)
        self.blank = version == 0
        is_only_a_look = blank_allowed and not writing
        if not is_only_a_look and (verdict := self._query("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise schema.DamageError(verdict.splitlines()[-1])
        if writing:
            for pragma in _FOR_WRITING:
                self._db.execute(f"PRAGMA {pragma}")
        if self.blank or is_only_a_look:
            return
        if version < schema.FORMAT:
            self._db = self._db if writing else _private_copy(self._db)
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                schema.migrate(self._db, version)
        if not has_log and (since := self.setting(_LOG_GOES_ON)):
            log.warning(
                "%s: was copied without its %s, and lacks any results that came after %s. They are in that file, "
                "beside the original: copy both.",
                self.path,
                pending.name,
                since,
            )

    def _format(self, blank_allowed: bool) -> int:
        if not self._query("SELECT 1 FROM sqlite_master LIMIT 1"):
            if not blank_allowed:
                raise InputError(
                    f"{self.folder}: was stopped before it stored anything. Start it again. If this is a copy, "
                    f"its results may be in the original's {FILE_NAME}-wal: copy that too."
                )
            return 0
        if self._query("PRAGMA application_id")[0][0] != schema.APPLICATION_ID:
            raise InputError(f"{self.path}: is not a Hairpin store. Name another folder.")
        if (version := int(self._query("PRAGMA user_version")[0][0])) > schema.FORMAT:
            raise InputError(
                f"{self.path}: has format {version}, and this Hairpin reads up to {schema.FORMAT}. Upgrade Hairpin."
            )
        if version < 1:
            raise schema.DamageError("it names no format")
        return version


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?{mode}"
    db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    try:
        db.execute("PRAGMA user_version")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _connect_to_read(path: Path, has_log: bool) -> sqlite3.Connection:
    try:
        return _connect(path, "mode=rw")
    except sqlite3.OperationalError:
        # A write-ahead log needs a further file even to be read, which a read-only or full disk forbids.
        if not has_log:
            return _connect(path, "immutable=1")
    with TemporaryDirectory(prefix="hairpin-") as scratch:
        for name in (path.name, f"{path.name}-wal"):
            shutil.copyfile(path.with_name(name), Path(scratch, name))
        return _private_copy(_connect(Path(scratch, path.name), "mode=rw"))


def _private_copy(original: sqlite3.Connection) -> sqlite3.Connection:
    """In a nameless temporary file, so that a reader changes nothing."""
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    with closing(original):
        original.backup(copy)
    return copy
