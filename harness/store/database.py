"""Opening a store's SQLite file, and saying what is wrong where it cannot be read or written."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from ...scenarios.errors import InputError
from .rows import DamageError


class DiskError(InputError):
    """The store cannot be written, most often because the disk is full."""


def connect(path: Path, writing: bool) -> sqlite3.Connection:
    try:
        return _connect(path, "mode=rwc" if writing else "mode=rw")
    except sqlite3.OperationalError:
        # A write-ahead log needs a second file even to be read, which a read-only or full disk forbids.
        pending = Path(f"{path}-wal")
        if writing or (pending.exists() and pending.stat().st_size):
            raise
        return _connect(path, "immutable=1")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?{mode}"
    db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    try:
        db.execute("PRAGMA user_version")
    except sqlite3.Error:
        db.close()
        raise
    return db


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, DamageError, UnicodeDecodeError, ValidationError) as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise DiskError(f"{path}: {error}. Check the disk's free space and your rights.") from error
        if kind.startswith("SQLITE_BUSY"):
            raise DiskError(f"{path}: another program has locked it. Close that program.") from error
        cause = str(error).splitlines()[0][:200]
        raise InputError(
            f"{path}: is damaged ({cause}). Restore it from a copy. Without one, "
            "the .recover command of sqlite3 prints the tests that can still be read."
        ) from error
