"""When in a run something happened, and when each broken requirement broke."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.requirements import Requirement
from ....scenarios.trace import Event, Trace, Track
from ....scenarios.traces.robustness import Breach, breach
from ....scenarios.traces.signals import Signals
from ....scenarios.variables import Floats

_EVENTS = {
    "collision": "Collision",
    "left_road": "Left the road",
    "ran_red_light": "Ran a red light",
    "arrived": "Arrived",
}
_MOST_EVENTS, _MOST_VALUES = 60, 2
_OF_NEARNESS = re.compile("gap|dist|clear|colli|crash|ttc", re.IGNORECASE)


class Moment(NamedTuple):
    time_s: float
    text: str
    violation: bool = False
    is_mishap: bool = False


def distance_to(trace: Trace, other: Track) -> Floats:
    """Between the middles; infinite while the other is absent."""
    return np.nan_to_num(np.hypot(other.x - trace.ego.x, other.y - trace.ego.y), nan=np.inf, posinf=np.inf)


def with_collisions(trace: Trace) -> Trace:
    """A simulator that reports no events has still shown where boxes met."""
    if trace.events or trace.road.segments:
        return trace
    signals = Signals(trace)
    touching = {other.name: signals.distance_to(other) <= 0 for other in trace.actors}
    events = [
        Event(float(time_s), "collision", name)
        for name, met in touching.items()
        for time_s in trace.time_s[met > np.append(False, met[:-1])]
    ]
    return replace(trace, events=tuple(sorted(events, key=lambda event: event.time_s)))


def moments_of(trace: Trace, broken: Sequence[Requirement]) -> list[Moment]:
    """In the order of time. An event at which a requirement broke is listed once."""
    breaches: dict[Moment, list[str]] = {}
    triggers = []
    for requirement in broken:
        if requirement.formula is None:
            found = _FINDERS.get(requirement.measure, _own_measure)(trace, requirement)
        elif (at := _breach_of(trace, requirement)) is None:
            found = None
        elif at.trigger in (None, at.step):
            signals, names = Signals(trace), requirement.formula.signals[:_MOST_VALUES]
            found = _at(trace, at.step, ", ".join(f"{n} is {signals.find(n)[at.step]:.3g}" for n in names))
        else:
            triggers.append(_at(trace, at.trigger or 0, f"Trigger of {requirement.name}"))
            found = _at(
                trace, at.step, f"{trace.time_s[at.step] - triggers[-1].time_s:.3g} s after its trigger"
            )
        breaches.setdefault(found or _at(trace, -1, "End of the run"), []).append(requirement.name)
    violations = [
        Moment(at.time_s, f"{at.text}: breaks {', '.join(names)}", True) for at, names in breaches.items()
    ]
    harmless = _events(trace, "arrived")
    others = [
        moment._replace(is_mishap=moment not in harmless)
        for moment in _events(trace, *_EVENTS)
        if moment not in breaches
    ]
    if rest := others[_MOST_EVENTS + 1 :]:
        last = others[_MOST_EVENTS]
        others[_MOST_EVENTS:] = [last._replace(text=f"{last.text}, then {len(rest):,} more")]
    # Of those at one time, the last is announced.
    return sorted(triggers + others + violations, key=lambda moment: moment.time_s)


def _events(trace: Trace, *kinds: str) -> list[Moment]:
    return [
        Moment(event.time_s, _EVENTS[event.kind] + (f" with {event.other}" if event.other else ""))
        for event in trace.events
        if event.kind in kinds
    ]


def _first(trace: Trace, *kinds: str) -> Moment | None:
    return next(iter(_events(trace, *kinds)), None)


def _at(trace: Trace, frame: int | np.integer, text: str) -> Moment:
    return Moment(float(trace.time_s[frame]), text)


def _breach_of(trace: Trace, requirement: Requirement) -> Breach | None:
    with suppress(InputError):  # a kept trace may be of an earlier try
        return breach(requirement.formula, Signals(trace)) if requirement.formula else None
    return None


def _own_measure(trace: Trace, requirement: Requirement) -> Moment | None:
    """Where the signal of its name crosses the threshold, as gap_m does for min_gap_m. Or else the first mishap."""
    for name in (requirement.measure, re.sub("^(min|max)_", "", requirement.measure)):
        if (beyond := requirement.margin(np.asarray(trace.signals.get(name, []), dtype=float)) <= 0).any():
            return _at(trace, beyond.argmax(), f"{name} is {trace.signals[name][beyond.argmax()]:.3g}")
    mishap = _first(trace, "collision", "left_road", "ran_red_light")
    return mishap or (_encounter(trace, requirement) if _OF_NEARNESS.search(requirement.measure) else None)


def _encounter(trace: Trace, _: Requirement) -> Moment | None:
    hit = [event for event in trace.events if event.kind == "collision" and event.other]
    if hit:
        return Moment(hit[0].time_s, f"{_EVENTS['collision']} with {hit[0].other}")
    return _first(trace, "collision") or _closest(
        [distance_to(trace, other) for other in trace.actors], trace
    )


def _closest(distances: list[Floats], trace: Trace) -> Moment | None:
    return _at(trace, np.min(distances, axis=0).argmin(), "Closest approach") if distances else None


def _passing(kind: str, *events: str) -> Callable[[Trace, Requirement], Moment | None]:
    def find(trace: Trace, _: Requirement) -> Moment | None:
        marks = [mark for mark in trace.landmarks if mark.kind == kind]
        distances = [np.hypot(mark.x - trace.ego.x, mark.y - trace.ego.y) for mark in marks if trace.has_ego]
        return _first(trace, *events) or _closest(distances, trace)

    return find


def _straying(trace: Trace, requirement: Requirement) -> Moment | None:
    offsets = np.nan_to_num(np.abs(trace.signals.get("lane_offset_m", np.zeros(1))))
    beyond = requirement.margin(offsets) <= 0
    if not offsets.any():
        return None
    return _at(trace, beyond.argmax() if beyond.any() else offsets.argmax(), "Off the lane's middle")


def _closing(trace: Trace, requirement: Requirement) -> Moment | None:
    """The first frame from which the gap would close within the threshold."""
    if trace.has_ego and not trace.road.segments:
        short = Signals(trace).find("ttc_s") <= requirement.threshold
        return (
            _at(trace, short.argmax(), "Too little time left")
            if short.any()
            else _encounter(trace, requirement)
        )
    gap = np.asarray(trace.signals.get("gap_m", []), dtype=float)
    if len(gap) > 1:
        closing = -np.gradient(gap, trace.time_s)
        short = (gap > 0) & (gap <= requirement.threshold * closing)
        if short.any():
            return _at(trace, short.argmax(), "Too little time left")
    return _encounter(trace, requirement)


# The measures of the built-in backends.
_FINDERS: dict[str, Callable[[Trace, Requirement], Moment | None]] = {
    "min_dist_with_other_vehicles": _encounter,
    "min_distance_m": _encounter,
    "impact_speed_kmh": _encounter,
    "impact_speed_mps": _encounter,
    "min_ttc_s": _closing,
    "min_dist_with_pedestrians": _passing("pedestrian"),
    "min_dist_static_obstacles": _passing("sign", "left_road"),
    "max_dist_center_of_the_lane": _straying,
    "max_lane_offset_m": _straying,
    "red_light": lambda trace, _: _first(trace, "ran_red_light"),
    "dist_traveled": lambda trace, _: None,
}
