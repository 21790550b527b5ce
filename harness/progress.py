"""The one display of progress, on stderr: redrawn in place on a terminal, and in a log a line now and then."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray
from rich.console import Console
from rich.live import Live
from rich.text import Text

log = logging.getLogger(__name__)

_FIRST_LINE_AFTER_S, _SECONDS_BETWEEN_LINES = 1.0, 15.0
_steps: list[Callable[[], str]] = []


@contextmanager
def showing(describe: Callable[[], str], first_after_s: float = _FIRST_LINE_AFTER_S) -> Iterator[None]:
    """Shows whatever `describe` says at the time. Steps may nest."""
    with ExitStack() as held:
        _steps.append(describe)
        held.callback(_steps.remove, describe)
        if len(_steps) == 1 and (console := Console(stderr=True)).is_terminal:
            live = Live(
                get_renderable=lambda: Text(_text()), console=console, transient=True, redirect_stdout=False
            )
            held.enter_context(live)
        elif len(_steps) == 1:
            held.callback((over := threading.Event()).set)
            threading.Thread(target=_print_lines, args=(console, first_after_s, over), daemon=True).start()
        yield


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done. Shown where Hairpin's log would show a notice."""
    done = [0.0]
    with ExitStack() as held:
        if log.isEnabledFor(logging.INFO):
            held.enter_context(showing(lambda: f"{title}: {done[0]:.0%}", _SECONDS_BETWEEN_LINES))
        yield lambda share: done.__setitem__(0, share)


def in_batches(ids: NDArray[Any], size: int, title: str) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Each batch with its place among the `ids`."""
    with progress(title) as advance:
        for start in range(0, len(ids), size):
            yield slice(start, start + size), ids[start : start + size]
            advance(min(start + size, len(ids)) / len(ids))


def _text() -> str:
    return "\n".join(filter(None, (describe() for describe in list(_steps))))


def _print_lines(console: Console, wait_s: float, over: threading.Event) -> None:
    while not over.wait(wait_s):
        if lines := _text().splitlines():
            console.out(f"{time.strftime('%H:%M:%S')} {'; '.join(lines)}", highlight=False)
            wait_s = _SECONDS_BETWEEN_LINES
