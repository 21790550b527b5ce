"""Live progress on stderr: the budget that is left, tests, violations and errors."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...scenarios.plugin import ClockKind
from ..budget import Budget, counted, format_duration
from ..progress import SECONDS_BETWEEN_LOG_LINES
from ..store.log import Ask, Ending, Journal, SessionKey, SessionLog, Tell


class WatchedJournal:
    """Passes a session's log on, and keeps count."""

    def __init__(self, journal: Journal, key: SessionKey, budget: Budget, past: SessionLog) -> None:
        self._journal, self._key, self._budget = journal, key, budget
        self._tests = self._violations = self._errors = 0
        self._elapsed_s = past.elapsed_s
        self.over = False
        self._repeats: set[int] = set()
        self._note_repeats(past.asks)
        for tell in past.tells:
            self._count(tell)

    def asked(self, asks: Sequence[Ask]) -> None:
        self._journal.asked(asks)
        self._note_repeats(asks)

    def told(self, tell: Tell) -> None:
        self._journal.told(tell)
        self._count(tell)

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        self._journal.rehearsed(asks, tells)

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None:
        self._journal.timed(clock, elapsed_s)
        self._elapsed_s = elapsed_s

    def ended(self, ending: Ending) -> None:
        self._journal.ended(ending)
        self.over = True

    def __str__(self) -> str:
        if self._budget.seconds is not None:
            left = format_duration(round(max(self._budget.seconds - self._elapsed_s, 0)))
        else:
            left = counted(max((self._budget.tests or 0) - self._tests, 0), "test")
        name = "prior" if self._key.role == "prior" else self._key.generator
        counts = (self._tests, "test"), (self._violations, "violation"), (self._errors, "error")
        return (
            f"{name} #{self._key.repetition}: {left} left, {', '.join(counted(*count) for count in counts)}"
        )

    def _note_repeats(self, asks: Sequence[Ask]) -> None:
        self._repeats.update(ask.position for ask in asks if ask.role == "verification")

    def _count(self, tell: Tell) -> None:
        self._elapsed_s = max(self._elapsed_s, tell.ended_s)
        if not tell.late and tell.position not in self._repeats:
            self._tests += 1
            self._violations += tell.status == "violation"
            self._errors += tell.status == "error"


class Progress:
    def __init__(self, sessions: int, done: int) -> None:
        self._sessions, self._done_before = sessions, done
        self._watched: dict[SessionKey, WatchedJournal] = {}

    def watch(self, journal: Journal, key: SessionKey, budget: Budget, past: SessionLog) -> Journal:
        self._watched[key] = WatchedJournal(journal, key, budget, past)
        return self._watched[key]

    def lines(self) -> list[str]:
        sessions = list(self._watched.items())  # other threads add to it
        done = self._done_before + sum(key.role == "test" and watched.over for key, watched in sessions)
        overall = [f"{done} of {self._sessions} sessions done"] if self._sessions > 1 else []
        return overall + [str(watched) for _, watched in sessions if not watched.over]

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Redrawn in place on a terminal; in a log file, a line now and then."""
        console = Console(stderr=True)
        if console.is_terminal:
            with Live(get_renderable=lambda: Text("\n".join(self.lines())), console=console, transient=True):
                yield
            return
        stop = threading.Event()
        threading.Thread(target=self._print_lines, args=(console, stop), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _print_lines(self, console: Console, stop: threading.Event) -> None:
        wait_s = 1.0
        while not stop.wait(wait_s):
            if lines := self.lines():
                console.out(f"{time.strftime('%H:%M:%S')} {'; '.join(lines)}", highlight=False)
                wait_s = SECONDS_BETWEEN_LOG_LINES
