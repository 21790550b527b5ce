"""A writer's hold on an output folder: nobody else writes there, and some disk space is set aside."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...scenarios.errors import InputError
from ...scenarios.io.text import unwritable

# A result adds some 12 kB to the write-ahead log, so this holds those of well over a hundred rigs.
_RESERVE_BYTES = 2**21


class FolderLock:
    """The system drops the lock when its process ends, so a kill leaves nothing to clear away."""

    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
        self._reserve = folder / ".reserve"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"{folder}: another Hairpin is writing there. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise unwritable(folder, error) from None

    def set_space_aside(self) -> None:
        """As much as there is. Random bytes, because a file system may compress zeros away."""
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))

    def free_space(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def release(self) -> None:
        if self._lock.is_locked:
            self.free_space()
            self._lock.release()


def refuse_busy(folder: Path) -> None:
    """Before any rig starts, since it would get in the way of those that the other process runs."""
    if (folder / ".lock").exists():
        FolderLock(folder).release()
