"""How far a command's sessions have come: the budget that is left, tests, violations and errors."""

import logging
import time
from collections import Counter
from collections.abc import Iterable

from ..budget import Budget, counted, format_duration
from ..store.log import Ask, Asked, Ended, Entry, SessionKey, SessionLog, Tell, Timed, Told

log = logging.getLogger(__name__)

# The first results show how long a number of tests will take. A short wait is not worth a notice.
_PACE_SHOWS_AFTER_S, _WORTH_SAYING_S = 10.0, 120.0


class _Count:
    def __init__(self, name: str, budget: Budget, past: SessionLog, is_counted: bool) -> None:
        self.name, self.budget, self.elapsed_s = name, budget, past.elapsed_s
        self.statuses: Counter[str] = Counter()
        self._repeats: set[int] = set()
        self.asked(past.asks if is_counted else ())
        self.told(past.tells)

    def asked(self, asks: Iterable[Ask]) -> None:
        self._repeats.update(ask.position for ask in asks if ask.role == "verification")

    def told(self, tells: Iterable[Tell]) -> None:
        for tell in tells:
            self.elapsed_s = max(self.elapsed_s, tell.ended_s)
            if not tell.late and tell.position not in self._repeats:
                self.statuses[tell.status] += 1

    def __str__(self) -> str:
        tests = self.statuses.total()
        if self.budget.seconds is not None:
            left = format_duration(round(max(self.budget.seconds - self.elapsed_s, 0)))
        else:
            left = counted(max((self.budget.tests or 0) - tests, 0), "test")
        found = ", ".join(counted(self.statuses[status], status) for status in ("violation", "error"))
        return f"{self.name}: {left} left, {counted(tests, 'test')}, {found}"


class SessionProgress:
    """Is shown each entry of the sessions' logs. Its text is what the progress display says."""

    def __init__(self) -> None:
        self.sessions, self.done = 1, 0
        self._running: dict[SessionKey, _Count] = {}
        self._tests_to_come, self._tests_seen, self._since = 0, 0, 0.0

    def expect(self, tests: int) -> None:
        """Say once how long so many tests will take, when the first have shown the pace."""
        self._tests_to_come, self._tests_seen, self._since = tests, 0, time.monotonic()

    def watch(self, key: SessionKey, budget: Budget, past: SessionLog) -> None:
        name = f"{'prior' if key.role == 'prior' else key.generator} #{key.repetition}"
        self._running[key] = _Count(
            name if key.role in ("test", "prior") else key.role, budget, past, key.role == "test"
        )

    def see(self, key: SessionKey, entry: Entry) -> None:
        if (count := self._running.get(key)) is None:
            return
        match entry:
            case Asked() if key.role == "test":
                count.asked(entry.asks)
            case Told():
                count.told(entry.tells)
                self._note_pace(len(entry.tells))
            case Timed():
                count.elapsed_s = entry.elapsed_s
            case Ended():
                del self._running[key]
                self.done += key.role == "test"

    def __str__(self) -> str:
        overall = [f"{self.done} of {self.sessions} sessions done"] if self.sessions > 1 else []
        return "\n".join(
            overall + [str(count) for count in list(self._running.values())]
        )  # other threads add to it

    def _note_pace(self, tests: int) -> None:
        self._tests_seen += tests
        if self._tests_to_come and (spent_s := time.monotonic() - self._since) > _PACE_SHOWS_AFTER_S:
            left, self._tests_to_come = self._tests_to_come - self._tests_seen, 0
            if (left_s := left * spent_s / self._tests_seen) > _WORTH_SAYING_S:
                log.info(
                    "At this pace, the other %s take about %s.",
                    counted(left, "test"),
                    format_duration(left_s),
                )
