"""A simulation as the plain lists of a trace."""

from __future__ import annotations

import math
import re
from numbers import Real
from typing import Any, Iterable, Iterator, Mapping

import numpy as np
from scenic.core.vectors import Vector
from scenic.syntax import veneer

_KINDS = {"Pedestrian": "pedestrian", "Bicycle": "two_wheeler", "Motorcycle": "two_wheeler"}
_SERIES = ("x", "y", "heading", "speed")
#: What reaches less far into the ego's height lies above or below it, as its floor does.
_SAME_LEVEL_M = 0.05


class Recorder:
    """`names` are the program's own for the objects of the scene, in their order."""

    def __init__(self, names: list[str | None], is_flat: bool) -> None:
        self._names, self._is_flat = list(names), is_flat
        self._simulation: Any = None
        self._ego: Any = None
        self._steps: list[list[tuple[float, ...]]] = []

    def note(self, simulation: Any) -> None:
        self._simulation = simulation
        if self._ego is None:  # a scenario may create it as it runs
            egos = (simulation.scene.egoObject, *(scenario._ego for scenario in veneer.runningScenarios))
            self._ego = next((ego for ego in egos if ego is not None), None)
        if created := simulation.objects[len(self._names) :]:
            self._names += object_names(created, map(vars, veneer.runningScenarios))
        self._steps.append([_state(thing) for thing in simulation.objects])

    def trace(self) -> dict[str, Any] | None:
        steps = self._steps
        if not steps or not steps[-1]:
            return None
        things = self._simulation.objects[: len(steps[-1])]
        ego = next((place for place, thing in enumerate(things) if thing is self._ego), 0)
        actors = {}
        for place, (name, thing) in enumerate(zip(self._names_of(things, ego), things)):
            states = [step[place] if self._is_beside(step, place, ego) else (None,) * 4 for step in steps]
            kinds = (_KINDS[base.__name__] for base in type(thing).__mro__ if base.__name__ in _KINDS)
            actors[name] = {
                **{key: list(series) for key, series in zip(_SERIES, zip(*states))},
                "length": max(float(thing.length), 0.01),
                "width": max(float(thing.width), 0.01),
                "kind": next(kinds, "car"),
            }
        signals: dict[str, list[float | None]] = {}
        for name, recorded in self._records():
            for step, value in recorded if _is_series(recorded) else ():
                for part, number in _numbers(name, value) if step < len(steps) else ():
                    signals.setdefault(part, [None] * len(steps))[step] = number
        time_s = [step * self._simulation.timestep for step in range(len(steps))]
        return {**signals, "time_s": time_s, "actors": actors}

    def single_values(self) -> dict[str, float]:
        """Those of `record initial` and `record final`."""
        return {part: number for name, value in self._records() for part, number in _numbers(name, value)}

    def _records(self) -> Iterator[tuple[str, Any]]:
        for written, recorded in self._simulation.records.items():
            name = re.sub(r"\W+", "_", str(written)).strip("_")
            yield f"recorded_{name}" if name in ("time_s", "actors", "ego", "road") else name, recorded

    def _is_beside(self, step: list[tuple[float, ...]], place: int, ego: int) -> bool:
        if place >= len(step):
            return False
        if self._is_flat or place == ego or ego >= len(step):
            return True
        (*_, z, height), (*_, egos_z, egos_height) = step[place], step[ego]
        return abs(z - egos_z) < (height + egos_height) / 2 - min(_SAME_LEVEL_M, height / 2, egos_height / 2)

    def _names_of(self, things: list[Any], ego: int) -> list[str]:
        names: list[str] = []
        for place, thing in enumerate(things):
            name = "ego" if place == ego else self._names[place] or type(thing).__name__.lower()
            numbered = (f"{name}_{number}" for number in range(2, len(things) + 2))
            is_taken = name in names or (name == "ego" and place != ego)
            names.append(next(free for free in numbered if free not in names) if is_taken else name)
        return names


def object_names(things: Iterable[Any], namespaces: Iterable[Mapping[str, Any]]) -> list[str | None]:
    """What the program calls each object."""
    names: dict[int, str] = {}
    for namespace in namespaces:
        for name, value in namespace.items():
            if not name.startswith("_"):
                names.setdefault(id(value), name)
    return [names.get(id(thing)) for thing in things]


def _state(thing: Any) -> tuple[float, ...]:
    """Scenic's headings start from north."""
    (x, y, z), heading = thing.position, math.remainder(thing.heading + math.pi / 2, math.tau)
    return tuple(map(float, (x, y, heading, thing.velocity.norm(), z, thing.height)))


def _is_series(recorded: Any) -> bool:
    return isinstance(recorded, list) and all(
        isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], int) for pair in recorded
    )


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, (Real, np.bool_)):
        yield name, float(value)
    elif isinstance(value, Vector):
        yield from ((f"{name}_x", float(value.x)), (f"{name}_y", float(value.y)))
