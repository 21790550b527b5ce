"""The temporal operators on series with uneven steps, by Reelay's monitors. A value holds until the next step.

Reelay looks back in time, so to look ahead it is given the series backwards.
"""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np
import reelay

from ..variables import Flags, Floats

_TICKS_PER_S = 1e6
#: A step that misses a window's end by rounding alone still counts.
_SLACK_TICKS, _SHORTEST_STEP_TICKS = 200, 4
_EXACT_TICKS = 1e15


class Timeline:
    """`ahead` says whether a window lies after each step, or before it."""

    def __init__(self, time_s: Floats) -> None:
        least = _SHORTEST_STEP_TICKS * np.arange(len(time_s))
        self._ticks = least + np.maximum.accumulate(np.round((time_s - time_s[0]) * _TICKS_PER_S) - least)
        self._slack = float(np.diff(self._ticks).min(initial=4 * _SLACK_TICKS) // 4) + 0.5

    def step_at(self, away_s: float, ahead: bool) -> Any:
        """For each step, the one that holds so far away from it; the first or last where that is outside."""
        wanted = self._ticks + self._slack + (away_s if ahead else -away_s) * _TICKS_PER_S
        return np.maximum(np.searchsorted(self._ticks, wanted, side="right") - 1, 0)

    def ends_within(self, span_s: float) -> Flags:
        return self._ticks + span_s * _TICKS_PER_S > self._ticks[-1] + self._slack

    def greatest(self, values: Floats, first_s: float, last_s: float, ahead: bool) -> Floats:
        """Within each step's window; -inf where all of that lies outside the trace."""
        starts, end, asked = self._axes[ahead]
        values, width = values[::-1] if ahead else values, (last_s - first_s) * _TICKS_PER_S
        if width >= end:
            values = np.maximum.accumulate(values)
        elif width >= 1:
            starts, values = _monitored(
                f"once[0:{round(width)}] {{y > 0}}", starts, end, values, values, width
            )
        return _held(starts, values, asked - first_s * _TICKS_PER_S)

    def until(self, kept: Floats, awaited: Floats, first_s: float, last_s: float, ahead: bool) -> Floats:
        """`awaited` comes within the window, and `kept` holds up to then. Looking back, this is `since`."""
        starts, end, asked = self._axes[ahead]
        pair = (kept[::-1], awaited[::-1]) if ahead else (kept, awaited)
        unbounded = _monitored("{x > 0} since {y > 0}", starts, end, *pair, 0.0)
        # Reelay's own bounded form overlooks `kept` within one step, so the window is put together from its parts.
        values = _held(*unbounded, asked - first_s * _TICKS_PER_S)
        if math.isfinite(last_s):
            values = np.minimum(values, self.greatest(awaited, first_s, last_s, ahead))
        if first_s:
            # Short of the step that holds at the window's start, which lies a little after its own time.
            margin_s = 2 * self._slack / _TICKS_PER_S
            values = np.minimum(values, -self.greatest(-kept, 0.0, max(first_s - margin_s, 0.0), ahead))
        return values

    @cached_property
    def _axes(self) -> dict[bool, tuple[Floats, float, Floats]]:
        """On a monitor's clock: when each value begins, when the last ends, and where each step is read off."""
        end, asked = float(self._ticks[-1] + 2 * self._slack), self._ticks + self._slack
        backwards = end - np.append(self._ticks[1:], end)[::-1]
        return {False: (self._ticks, end, asked), True: (backwards, end, end - asked)}


def _held(starts: Floats, values: Floats, asked: Floats) -> Floats:
    return np.where(asked >= 0, values[np.searchsorted(starts, asked, side="right") - 1], -np.inf)


class _Monitors(threading.local):
    """Making one takes as long as thirty traces do, so each is used again, further on in its time."""

    def __init__(self) -> None:
        self.idle: dict[str, tuple[Any, float]] = {}


_MONITORS = _Monitors()


def _monitored(
    pattern: str, starts: Floats, end: float, x: Floats, y: Floats, memory: float
) -> tuple[Floats, Floats]:
    """When the pattern's robustness changes, and to what. `memory` is how long its window is."""
    monitor, now = _MONITORS.idle.pop(pattern, (None, math.inf))
    if now > _EXACT_TICKS:
        monitor, now = reelay.dense_timed_monitor(pattern=pattern, semantics="robustness"), 0.0
    # A stretch in which nothing holds makes it forget the trace before.
    origin = now + 2 * math.ceil(memory) + 2
    changes = []
    for time, one, other in zip(
        [now, *(origin + starts).tolist(), origin + end],
        [-math.inf, *x.tolist(), -math.inf],
        [-math.inf, *y.tolist(), -math.inf],
        strict=True,
    ):
        changes += monitor.update({"time": time, "x": one, "y": other})
    _MONITORS.idle[pattern] = monitor, origin + end + 1
    times, values = np.array([(change["time"], change["value"]) for change in changes]).reshape(-1, 2).T
    return np.append(-np.inf, times - origin), np.append(-np.inf, values)
