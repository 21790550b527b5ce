"""How often long work says how far it has come."""

import time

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
