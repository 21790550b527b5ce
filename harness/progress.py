"""Progress of a long step, on stderr: a bar on a terminal, else a line now and then."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from ..selectors.images.pool import Ids

log = logging.getLogger(__name__)

_bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done. Steps may nest."""
    task, line = _bar.add_task(title, total=1), Occasionally()
    shown = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)

    def advance(share: float) -> None:
        _bar.update(task, completed=share)
        if not shown and line.is_due():
            log.info("%s: %.0f%%", title, 100 * share)

    if shown:
        _bar.start()
    try:
        yield advance
    finally:
        _bar.remove_task(task)
        if shown and not _bar.tasks:
            _bar.stop()


def in_batches(ids: Ids, size: int, title: str) -> Iterator[tuple[slice, Ids]]:
    """Each batch with its place among the `ids`."""
    with progress(title) as advance:
        for start in range(0, len(ids), size):
            yield slice(start, start + size), ids[start : start + size]
            advance(min(start + size, len(ids)) / len(ids))


SECONDS_BETWEEN_LOG_LINES = 15.0


class Occasionally:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        """True at most once in each interval."""
        if (now := time.monotonic()) - self._last < SECONDS_BETWEEN_LOG_LINES:
            return False
        self._last = now
        return True
