"""A trace from the plain lists that a function or command returns.

What only spoils the picture is left out, and noted. What could change a verdict, as a missing actor would, refuses
the whole trace.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from .. import limits
from ..errors import InputError, suggestion
from ..io.text import read_json
from ..trace import ActorKind, Paving, Trace, Track
from ..variables import Floats
from .motion import heading_of, velocity_of
from .opendrive import paving_near
from .paving import along_polyline, bounds_of, in_sight

_SIZES_M: dict[str, tuple[float, float]] = {
    "car": (4.5, 1.8),
    "two_wheeler": (2.0, 0.8),
    "pedestrian": (0.5, 0.5),
}
_KINDS = {
    **{kind: kind for kind in get_args(ActorKind)},
    **dict.fromkeys(("vehicle", "van", "truck", "bus"), "car"),
    **dict.fromkeys(("bicycle", "cyclist", "motorbike", "motorcycle"), "two_wheeler"),
}
_ACTOR_KEYS = ("x", "y", "heading", "speed", "length", "width", "kind")
_SAME_KEYS = {
    "length_m": "length",
    "width_m": "width",
    "speed_mps": "speed",
    "yaw": "heading",
    "type": "kind",
}
_ROAD_KEYS = ("x", "y", "points", "lanes", "width")
_LANE_M, _MOST_LANES = 3.5, 50
_MOVING_MPS = 1.0


def read_trace(given: object, directory: Path) -> tuple[Trace, list[str]]:
    """With a note on each part that is of no use. Paths start from `directory`. Raises `InputError`."""
    if isinstance(given, str) and given.casefold().endswith(".json"):
        try:
            given = read_json(directory / given)
        except InputError as error:
            raise InputError(f"trace: {error}") from None
    if not isinstance(given, Mapping):
        raise InputError(
            f"trace: is {given!r:.40}. It must be a dict of lists, or the path of a .json file with one."
        )
    if isinstance(given.get("ego"), Mapping) and "landmarks" in given:
        return _as_it_was(given), []
    time_s, notes = _times(given), list[str]()
    signals = {}
    for name, values in given.items():
        if name not in ("time_s", "actors", "ego", "road"):
            try:
                signals[name] = _series(values, len(time_s), f"trace.{name}")
            except InputError as error:
                notes.append(str(error))
    tracks = _tracks(given, time_s, notes)
    if not tracks:
        notes += ["trace.road: is drawn only around actors. Add those."] * ("road" in given)
        return Trace(time_s, signals=signals), notes
    ego, paving = tracks[0], tuple[Paving, ...]()
    try:
        paving = _paving(given.get("road"), directory, np.column_stack([ego.x, ego.y]))
    except InputError as error:
        notes.append(f"trace.road: {error}")
    return Trace(time_s, ego=ego, actors=tuple(tracks[1:]), signals=signals, paving=paving), notes


def _as_it_was(given: Mapping[str, Any]) -> Trace:
    """The fields of a `Trace`, which a function may return too."""
    try:
        return msgspec.convert(given, Trace, dec_hook=lambda _, values: np.array(values, dtype=float))
    except msgspec.ValidationError as error:
        raise InputError(f"trace: is no sound Trace ({error}).") from None


def _times(given: Mapping[str, Any]) -> Floats:
    if not isinstance(times := given.get("time_s"), list) or not times:
        raise InputError("trace: needs `time_s`, a list with the time of each step in seconds.")
    limits.check_count(len(times), limits.TRACE_STEPS, "steps", "trace", "Record less often.")
    time_s = _series(times, len(times), "trace.time_s")
    _check_times(time_s)
    return time_s


def check_trace(trace: Trace) -> None:
    """Of one that was built by hand."""
    steps = trace.time_s.shape
    if len(steps) != 1 or not trace.time_s.size:
        raise InputError("trace.time_s: must be a list with the time of each step in seconds.")
    _check_times(trace.time_s)
    series = dict(trace.signals)
    for track in (trace.ego, *trace.actors) if trace.has_ego or trace.actors else ():
        series |= {
            f"actors.{track.name}.{part}": getattr(track, part) for part in ("x", "y", "heading", "speed_mps")
        }
    for name, values in series.items():
        if np.shape(values) != steps:
            raise InputError(
                f"trace.{name}: has {np.size(values):,} values for {steps[0]:,} steps. Give one for each."
            )


def _check_times(time_s: Floats) -> None:
    if not (sound := np.isfinite(time_s) & (np.diff(time_s, prepend=-np.inf) > 0)).all():
        step = int(sound.argmin())
        found = f"{time_s[step]:g}" + (f" after {time_s[step - 1]:g}" if step else "")
        raise InputError(
            f"trace.time_s: step {step} is {found}. Each time must be later than the one before."
        )


def _series(values: object, count: int, place: str) -> Floats:
    """True is 1, false is 0 and null is NaN. One number holds for the whole run."""
    if isinstance(values, int | float):
        values = [values] * count
    if not isinstance(values, list):
        raise InputError(f"{place}: is {values!r:.40}. It must be a list of numbers.")
    if len(values) != count:
        raise InputError(
            f"{place}: has {len(values):,} values for {count:,} steps. Give one for each, or null."
        )
    if odd := set(map(type, values)) - {int, float, bool, type(None)}:
        raise InputError(
            f"{place}: holds {next(v for v in values if type(v) in odd)!r:.40}, which is no number."
        )
    try:
        return np.array(values, dtype=float)
    except OverflowError:
        raise InputError(f"{place}: holds a number that is too large to compute with.") from None


def _tracks(given: Mapping[str, Any], time_s: Floats, notes: list[str]) -> list[Track]:
    """The ego comes first: the one that `ego` names, or the one called so, or else the first."""
    actors = given.get("actors") or {}
    if not isinstance(actors, Mapping) or not all(isinstance(actor, Mapping) for actor in actors.values()):
        raise InputError('trace.actors: must give each actor by name, as {"ego": {"x": [...], "y": [...]}}.')
    limits.check_count(
        len(actors) * len(time_s), limits.TRACE_POSES, "positions of actors", "trace", "Record less often."
    )
    ego = given.get("ego", next((name for name in actors if name.casefold() in ("ego", "hero")), None))
    if "ego" in given and (not isinstance(ego, str | int) or str(ego) not in actors):
        raise InputError(
            f"trace.ego: must be the name of one of `actors`. {suggestion(str(ego)[:40], actors)}"
        )
    names = sorted(actors, key=lambda name: name != str(ego))
    if ego is None and len(names) > 1:
        notes.append(
            f"trace.actors: none is called ego, so the first, {names[0]}, is taken. Name one in trace.ego."
        )
    return [_track(name, actors[name], time_s, notes) for name in names]


def _track(name: str, written: Mapping[str, Any], time_s: Floats, notes: list[str]) -> Track:
    place = f"trace.actors.{name}"
    given = {_SAME_KEYS.get(key, key): value for key, value in written.items() if value is not None}
    for key in given.keys() - _ACTOR_KEYS:
        if meant := get_close_matches(key.casefold(), [k for k in _ACTOR_KEYS if k not in given], 1, 0.7):
            raise InputError(f"{place}: has the unknown key '{key}'. Did you mean '{meant[0]}'?")
        notes.append(f"{place}.{key}: is not read. An actor has {', '.join(_ACTOR_KEYS)}.")
    if missing := {"x", "y"} - given.keys():
        raise InputError(f"{place}: has no {min(missing)}. Give the middle of its box, in metres.")
    series = {
        key: _series(given[key], len(time_s), f"{place}.{key}") for key in _ACTOR_KEYS[:4] if key in given
    }
    if any(np.isinf(values).any() for values in series.values()):
        raise InputError(f"{place}: holds an infinite number. While it is absent, give null.")
    absent = np.isnan(series["x"] + series["y"])
    x, y = (np.where(absent, np.nan, series[axis]) for axis in "xy")
    velocity = velocity_of(time_s, x, y)
    heading = series.get("heading")
    if heading is None:
        heading = np.where(absent, np.nan, heading_of(velocity))
    elif (np.isnan(heading) & ~absent).any():
        raise InputError(f"{place}.heading: has no value at a step that has a position. Give one.")
    elif _is_in_degrees(heading, velocity):
        raise InputError(
            f"{place}.heading: seems to be in degrees. Give radians, anticlockwise from the x axis."
        )
    if (kind := _KINDS.get(str(given.get("kind", "car")).casefold())) is None:
        notes.append(
            f"{place}.kind: {given['kind']!r:.40} is drawn as a car. Choose from: {', '.join(_SIZES_M)}."
        )
    sizes = dict(zip(("length", "width"), _SIZES_M[kind or "car"], strict=True))
    if assumed := [f"{key} {size:g} m" for key, size in sizes.items() if key not in given]:
        notes.append(f"{place}: is taken to have the {' and the '.join(assumed)}. Give its own.")
    length, width = (_size(given.get(key, size), f"{place}.{key}") for key, size in sizes.items())
    speed: Floats = series["speed"] if "speed" in series else np.hypot(velocity[:, 0], velocity[:, 1])
    drawn: Any = kind or "car"
    return Track(name, drawn, length, width, x, y, heading, speed)


def _is_in_degrees(heading: Floats, velocity: Floats) -> bool:
    """Beyond a whole turn, which a heading that is never wrapped can also be. But that one follows the motion."""
    moving = np.hypot(*velocity.T) > _MOVING_MPS
    if not (np.abs(heading) > 2 * np.pi + 0.1).any():
        return False
    course = np.arctan2(velocity[moving, 1], velocity[moving, 0])
    return not moving.any() or bool(np.median(np.abs(np.cos(heading[moving] - course))) < 0.98)


def _size(value: object, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e4:
        raise InputError(f"{place}: is {value!r:.40}. It must be one number of metres, above 0.")
    return float(value)


def _paving(road: object, directory: Path, route: Floats) -> tuple[Paving, ...]:
    if road is None:
        return ()
    if isinstance(road, str):
        paving = paving_near(directory / road, route)
    else:
        is_several = isinstance(road, list) and all(isinstance(part, Mapping) for part in road)
        pieces, bounds = _paved(tuple(_polylines(road if isinstance(road, list) and is_several else [road])))
        paving = tuple(pieces[number] for number in np.flatnonzero(in_sight(bounds, route)))
    if not paving:
        raise InputError("lies nowhere near the ego. Give both in the same coordinates.")
    return paving


@lru_cache(maxsize=4)
def _paved(roads: tuple[tuple[bytes, int, float], ...]) -> tuple[list[Paving], Floats]:
    """With their bounds. Most tests come with the road of the test before."""
    pieces = [
        p
        for points, lanes, width_m in roads
        for p in along_polyline(np.frombuffer(points).reshape(-1, 2), lanes, width_m)
    ]
    return pieces, bounds_of([piece.outline for piece in pieces])


def _polylines(roads: Sequence[Any]) -> Iterator[tuple[bytes, int, float]]:
    """Each one's points, lanes and width."""
    length_m = 0.0
    for road in roads:
        given = road if isinstance(road, Mapping) else {"points": road}
        if unknown := given.keys() - _ROAD_KEYS:
            raise InputError(f"has the unknown key '{min(unknown)}'. {suggestion(min(unknown), _ROAD_KEYS)}")
        points, lanes = _points(given), given.get("lanes", 1)
        if not isinstance(lanes, int) or not 1 <= lanes <= _MOST_LANES:
            raise InputError(f"has lanes = {lanes!r:.40}. It must be a whole number from 1 to {_MOST_LANES}.")
        length_m += np.hypot(*np.diff(points, axis=0).T).sum()
        limits.check_count(
            math.floor(length_m / 1000), limits.ROAD_KM, "km", "the line", "Give a part of it."
        )
        yield points.tobytes(), lanes, _size(given.get("width", lanes * _LANE_M), "width")


def _points(given: Mapping[str, Any]) -> Floats:
    try:
        listed = given["points"] if "points" in given else list(zip(given["x"], given["y"], strict=True))
        points = np.array(listed, dtype=float)[:, [0, 1]]
        points = points[np.diff(points, axis=0, prepend=np.inf).any(axis=1)]
        if len(points) > 1 and (np.abs(points) < 1e9).all():
            return points
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):
        pass
    raise InputError("must be the path of an .xodr file, or two or more points, as [[0, 0], [200, 0]].")
