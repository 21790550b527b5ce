"""A session's time: simulated where the backend states durations, the wall's otherwise."""

import time
from dataclasses import replace

from ...scenarios.plugin import ClockKind, Run
from ..store.log import Ask, SessionLog, Tell
from .attempts import Attempt

# After so many, a budget in time would evidently never end.
_MOST_RUNS_IN_NO_TIME = 100


class Clock:
    def __init__(self, kind: ClockKind | None, log: SessionLog, limit_s: float | None) -> None:
        self.kind = log.clock or kind
        self._limit_s = limit_s
        self._last_end_s = 0.0
        self._stated_s, self._stated_runs = 0.0, 0
        for tell in log.tells:
            self.advance(tell)
        self._wall_offset_s = max(log.elapsed_s, self._last_end_s, *(ask.started_s for ask in log.asks[-1:]))
        self.start()

    def start(self) -> None:
        """Time runs from here, so what lay between a kill and its resume is not charged."""
        self._wall_zero = time.monotonic() - self._wall_offset_s

    @property
    def now(self) -> float:
        return self._last_end_s if self.kind == "simulated" else time.monotonic() - self._wall_zero

    @property
    def spent(self) -> bool:
        return not self.has_time_at(self.now)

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

    def charge(self, ask: Ask, attempt: Attempt) -> tuple[Run, float]:
        """The run with the duration that it is charged, and when it ended. The first result sets the kind."""
        run = attempt.run
        if self.kind is None and (run.error is None or run.duration_s is not None):
            self.kind = "wall" if run.duration_s is None else "simulated"
        if self.kind == "wall":
            return replace(run, duration_s=attempt.wall_s), self.now
        standing_still = self._stated_s == 0 and self._stated_runs >= _MOST_RUNS_IN_NO_TIME and self._limit_s
        if run.duration_s is None or (run.duration_s == 0 and standing_still):
            # A crash states nothing. Whole seconds keep a seeded session repeatable, and the cost of
            # a typical run keeps errors from being free.
            typical_s = self._stated_s / self._stated_runs if self._stated_runs else 0.0
            error = run.error or "stated no duration_s above zero, which the simulated clock needs"
            run = Run({}, max(typical_s, float(round(attempt.wall_s))), error)
        return run, ask.started_s + (run.duration_s or 0.0)

    def advance(self, tell: Tell) -> None:
        self._last_end_s = max(self._last_end_s, tell.ended_s)
        if tell.error is None and tell.duration_s is not None:
            self._stated_s += tell.duration_s
            self._stated_runs += 1
