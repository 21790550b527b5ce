"""The time limit and the watchdog of one run."""

import threading
import time
from collections.abc import Callable, Mapping

_LOOK_EVERY_S = 0.05


class SpoiltRunError(Exception):
    """The rig spoilt this run. The message says how, and `measures` are those that were certain by then."""

    def __init__(self, message: str, measures: Mapping[str, float] | None = None) -> None:
        super().__init__(message)
        self.measures = measures or {}


class OverdueError(SpoiltRunError):
    """The run hangs: it is past its time limit, or has stalled."""


class Watch:
    """Every wait of a run goes through its watch, so none outlasts the limit or the closing of the rig."""

    def __init__(
        self,
        limit_s: float | None,
        stall_s: float | None = None,
        cancelled: threading.Event | None = None,
        failure: str = "gave no result",
    ) -> None:
        self._limit_s, self._stall_s, self._cancelled, self._failure = limit_s, stall_s, cancelled, failure
        self._started = self._last_progress = time.monotonic()

    def progress(self) -> None:
        self._last_progress = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if self._cancelled is not None and self._cancelled.is_set():
            raise SpoiltRunError("was stopped")
        if self._limit_s is not None and now - self._started > self._limit_s:
            raise OverdueError(f"{self._failure} within the time limit of {_spoken(self._limit_s)}")
        if self._stall_s is not None and now - self._last_progress > self._stall_s:
            raise OverdueError(f"stalled: no sign of life for {_spoken(self._stall_s)}")

    def until(self, condition: Callable[[], object], news: threading.Event | None = None) -> None:
        """Wait for the condition. `news` is set whenever it is worth another look."""
        news = news or threading.Event()
        while True:
            news.clear()
            if condition():
                return
            self.check()
            news.wait(_LOOK_EVERY_S)


def _spoken(seconds: float) -> str:
    from ..budget import format_duration  # brings pydantic, which would double the start of each CARLA run

    return format_duration(seconds)
