"""A session's time: simulated where the backend states durations, the wall's otherwise."""

import time

from ...scenarios.errors import BackendUnusableError
from ...scenarios.outcome import VERDICTS
from ...scenarios.plugin import ClockKind
from ..store.log import SessionLog, Tell
from .attempt import Attempt

# A rig may return early from a crash, so it takes several violations without a duration to show that it states none.
_MOST_UNSTATED = 5
# After so many, a budget in time would evidently never end.
_MOST_RUNS_IN_NO_TIME = 100


class Clock:
    def __init__(self, kind: ClockKind | None, log: SessionLog, limit_s: float | None) -> None:
        self.kind = log.clock or kind
        self._limit_s = limit_s
        self._last_end_s = 0.0
        self._stated_s, self._stated_runs, self._runs = 0.0, 0, 0
        self._unstated = 0  # violations that came before the kind was known
        for tell in log.tells:
            self.advance(tell)
        self._wall_offset_s = max(log.elapsed_s, self._last_end_s, *(ask.started_s for ask in log.asks[-1:]))
        self.start()

    def start(self) -> None:
        """Time runs from here, so what lay between a kill and its resume is not charged."""
        self._wall_zero = time.monotonic() - self._wall_offset_s

    def stop(self) -> None:
        if self.kind is None and self._unstated:
            self.kind = "wall"

    @property
    def now(self) -> float:
        return self._last_end_s if self.kind == "simulated" else time.monotonic() - self._wall_zero

    @property
    def spent(self) -> bool:
        return not self.has_time_at(self.now)

    @property
    def has_run_out(self) -> bool:
        """On the wall clock. That also ends a session whose runs are all errors, and never show the kind."""
        is_wall = self.kind == "wall" or (self.kind is None and self._runs >= _MOST_RUNS_IN_NO_TIME)
        return is_wall and self.spent

    def has_time_at(self, start_s: float) -> bool:
        return self._limit_s is None or start_s < self._limit_s

    def start_time(self, free_since_s: float | None) -> float:
        """When a rig's next test starts. Should the clock prove simulated, wall time must not have crept in."""
        if self.kind == "wall":
            return self.now
        return self._last_end_s if free_since_s is None else free_since_s

    def is_late(self, ended_s: float) -> bool:
        # Durations that add up to the budget exactly must not miss it by a rounding error.
        return self._limit_s is not None and ended_s > self._limit_s * (1 + 1e-12)

    def charge(self, attempt: Attempt) -> tuple[float | None, float]:
        """A test's duration, and when it ended. The first result that shows the kind of the clock sets it."""
        stated_s, start_s = attempt.run.duration_s, attempt.ask.started_s
        if self.kind is None and stated_s is not None:
            self.kind, start_s = "simulated", start_s + self._unstated * stated_s
        elif self.kind is None and (attempt.status == "pass" or self._unstated >= _MOST_UNSTATED):
            self.kind = "wall"
        if self.kind == "wall":
            return attempt.wall_s, self.now
        if stated_s is not None:
            return stated_s, start_s + stated_s
        # Whole seconds keep a seeded session repeatable, and the cost of a typical run keeps a crash from being free.
        charged_s = max(self._stated_s / (self._stated_runs or 1), float(round(attempt.wall_s)))
        return None if self.kind is None and attempt.status in VERDICTS else charged_s, start_s + charged_s

    def pass_time(self, until_s: float) -> float:
        """For a run that is no test. The wall clock has seen it by itself."""
        if self.kind == "simulated":
            self._last_end_s = max(self._last_end_s, until_s)
        return until_s

    def advance(self, tell: Tell) -> None:
        self._last_end_s, self._runs = max(self._last_end_s, tell.ended_s), self._runs + 1
        if tell.error is None and tell.duration_s is None:
            self._unstated += 1
        elif tell.error is None and tell.duration_s is not None:
            self._stated_s += tell.duration_s
            self._stated_runs += 1

    def refuse_to_stand_still(self) -> None:
        if self._limit_s and self._stated_s == 0 and self._stated_runs >= _MOST_RUNS_IN_NO_TIME:
            raise BackendUnusableError(
                f"{self._stated_runs} runs have stated no duration_s above zero, so the budget would never end. "
                "State each run's duration, or set the budget with --tests."
            )
