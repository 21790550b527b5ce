"""A trace as all that there is to draw, so that the page and the GIF only paint it, and paint the same."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from ....scenarios.requirements import Requirement
from ....scenarios.trace import Trace, Track
from ....scenarios.variables import Floats
from . import shapes
from .shapes import Shape

#: Width over height of the picture that the camera frames.
ASPECT = 2.4
_MOST_FRAMES = 400
_NARROWEST_M, _MARGIN_M = 44.0, (22.0, 12.0)
_IN_VIEW_M, _OUT_OF_VIEW_M = 70.0, 110.0
_CAMERA_LAG_S = 0.6
_FARTHEST_GAP_M = 200.0
_KMH = 3.6
_EVENTS = {
    "collision": "Collision",
    "left_road": "Left the road",
    "ran_red_light": "Ran a red light",
    "arrived": "Arrived",
}
_MOST_EVENTS = 6


class Moment(NamedTuple):
    time_s: float
    text: str
    violation: bool = False


class Sprite(NamedTuple):
    """Shapes that move. It is hidden where `x` is NaN."""

    name: str
    shapes: list[Shape]
    x: Floats
    y: Floats
    heading: Floats


class Strip(NamedTuple):
    """A signal to plot, and what the driver took it to be."""

    name: str
    unit: str
    values: Floats
    perceived: Floats | None = None


@dataclass(frozen=True)
class Film:
    time_s: Floats
    scenery: list[Shape]
    sprites: list[Sprite]
    camera: Floats  # a row per frame: the middle's x and y, and the width in view
    turn: float  # the heading that points to the right in the picture
    strips: list[Strip]
    moments: list[Moment]
    conditions: str

    @property
    def violation(self) -> Moment | None:
        return next((moment for moment in self.moments if moment.violation), None)

    def to_json(self) -> dict[str, Any]:
        return {
            "time": _series(self.time_s, 3),
            "scenery": _shapes_json(self.scenery),
            "sprites": [
                {"name": s.name, "shapes": _shapes_json(s.shapes), "x": _series(s.x), "y": _series(s.y)}
                | {"heading": _series(s.heading, 3)}
                for s in self.sprites
            ],
            "camera": [_series(series) for series in self.camera.T],
            "turn": self.turn,
            "strips": [
                {"name": s.name, "unit": s.unit, "values": _series(s.values)}
                | {"perceived": None if s.perceived is None else _series(s.perceived)}
                for s in self.strips
            ],
            "moments": [moment._asdict() for moment in self.moments],
            "conditions": self.conditions,
        }


def film_of(trace: Trace, broken: Sequence[Requirement]) -> Film:
    moments = _moments(trace, broken)
    count = len(trace.time_s)
    marked = np.searchsorted(trace.time_s, [moment.time_s for moment in moments]).clip(max=count - 1)
    kept = np.union1d(np.linspace(0, count - 1, min(count, _MOST_FRAMES)).round(), marked).astype(np.intp)
    has_road = bool(trace.road.segments)
    turn = trace.road.segments[0].heading if has_road else _way_ahead(trace.ego)
    scenery = shapes.paving_shapes(trace.paving) + (shapes.road_shapes(trace.road) if has_road else [])
    scenery += [shape for landmark in trace.landmarks for shape in shapes.landmark_shapes(landmark)]
    return Film(
        trace.time_s[kept],
        scenery,
        [Sprite(s.name, s.shapes, s.x[kept], s.y[kept], s.heading[kept]) for s in _sprites(trace, moments)],
        _camera(trace, turn)[kept],
        float(turn),
        list(_strips(trace, kept)),
        moments,
        ", ".join(_condition(name, value) for name, value in trace.conditions.items()),
    )


def _way_ahead(ego: Track) -> float:
    return float(next(iter(ego.heading[np.isfinite(ego.heading)]), 0.0))


def _condition(name: str, value: float | str) -> str:
    return value if isinstance(value, str) else f"{name} {value:.3g}"


def _sprites(trace: Trace, moments: Sequence[Moment]) -> Iterator[Sprite]:
    still = np.zeros(len(trace.time_s))
    for light in trace.lights:
        for colour in shapes.LAMPS:
            if (lit := np.array(light.colours) == colour).any():
                signal = list(shapes.light_shapes(light, trace.road, colour))
                yield Sprite(f"{colour} light", signal, np.where(lit, 0.0, np.nan), still, still)
    for track in (*trace.actors, trace.ego):
        body = shapes.body_shapes(track, "ego" if track is trace.ego else "other")
        yield Sprite(track.name, body, track.x, track.y, _unwound(track))
    for track in trace.actors:
        if track.perceived_x is not None and track.perceived_y is not None:
            outline = shapes.outline_shapes(track)
            yield Sprite(
                f"{track.name}, as perceived", outline, track.perceived_x, track.perceived_y, _unwound(track)
            )
    if first := next((moment for moment in moments if moment.violation), None):
        frame = min(int(np.searchsorted(trace.time_s, first.time_s)), len(still) - 1)
        x = np.where(np.arange(len(still)) >= frame, trace.ego.x[frame], np.nan)
        yield Sprite("violation", shapes.alarm_shapes(), x, still + trace.ego.y[frame], still)


def _unwound(track: Track) -> Floats:
    """Between frames a heading is interpolated, so it must not jump by a whole turn."""
    return np.unwrap(np.nan_to_num(track.heading))


def _camera(trace: Trace, turn: float) -> Floats:
    """Follows the ego, and keeps in view the body that it hits, or else the one that it stays nearest to."""
    ego = np.nan_to_num(np.column_stack([trace.ego.x, trace.ego.y]))
    apart = np.zeros_like(ego)
    if trace.actors:
        hit = {event.other for event in trace.events}
        other = min(
            trace.actors, key=lambda track: (track.name not in hit, np.median(_distance_to(trace, track)))
        )
        weight = np.interp(_distance_to(trace, other), [_IN_VIEW_M, _OUT_OF_VIEW_M], [1.0, 0.0])
        apart = np.nan_to_num(np.column_stack([other.x, other.y]) - ego) * weight[:, np.newaxis]
    needed = (np.abs(shapes.placed(apart, 0, 0, -turn)) + _MARGIN_M) * (1, ASPECT)
    wanted = np.column_stack([apart / 2, np.maximum(needed.max(axis=1), _NARROWEST_M)])
    step_s = np.ptp(trace.time_s) / len(ego) or 1.0
    camera = gaussian_filter1d(wanted, _CAMERA_LAG_S / step_s, axis=0, mode="nearest")
    camera[:, :2] += ego
    return camera


def _strips(trace: Trace, kept: NDArray[np.intp]) -> Iterator[Strip]:
    signals = {name: np.asarray(values, dtype=float)[kept] for name, values in trace.signals.items()}
    yield Strip("Speed", "km/h", trace.ego.speed_mps[kept] * _KMH)
    if "gap_m" in signals:
        gap, perceived = (
            None if values is None else np.where(np.abs(values) < _FARTHEST_GAP_M, values, np.nan)
            for values in (signals["gap_m"], signals.get("perceived_gap_m"))
        )
        if gap is not None and np.isfinite(gap).any():
            yield Strip("Gap", "m", gap, perceived)
    if "braking_mps2" in signals:
        yield Strip("Braking", "m/s²", signals["braking_mps2"])
    if np.abs(np.nan_to_num(signals.get("lane_offset_m", 0.0))).max() > 1.0:
        yield Strip("Off lane", "m", signals["lane_offset_m"])


def _series(values: Floats, decimals: int = 2) -> list[float | None]:
    rounded = np.round(np.asarray(values, dtype=float), decimals) + 0.0
    known = np.isfinite(rounded)
    return list(
        (rounded if known.all() else np.where(known, rounded.astype(object), np.array(None))).tolist()
    )


def _shapes_json(drawn: Sequence[Shape]) -> list[dict[str, Any]]:
    return [
        {"paint": shape.paint, "polygons": [_series(polygon.ravel()) for polygon in shape.polygons]}
        for shape in drawn
        if shape.polygons
    ]


# When in a run something happened, and when each broken requirement broke


def _distance_to(trace: Trace, other: Track) -> Floats:
    """Between the middles; infinite while the other is absent."""
    return np.nan_to_num(np.hypot(other.x - trace.ego.x, other.y - trace.ego.y), nan=np.inf, posinf=np.inf)


def _moments(trace: Trace, broken: Sequence[Requirement]) -> list[Moment]:
    """In the order of time. An event at which a requirement broke is listed once."""
    breaches: dict[Moment, list[str]] = {}
    for requirement in broken:
        found = _FINDERS.get(requirement.measure, _any_mishap)(trace, requirement) or _at(
            trace, -1, "End of the run"
        )
        breaches.setdefault(found, []).append(requirement.name)
    violations = [
        Moment(at.time_s, f"{at.text}: breaks {', '.join(names)}", True) for at, names in breaches.items()
    ]
    others = [moment for moment in _events(trace, *_EVENTS) if moment not in breaches]
    return sorted(violations + others[:_MOST_EVENTS], key=lambda moment: moment.time_s)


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


def _any_mishap(trace: Trace, _: Requirement) -> Moment | None:
    return _first(trace, "collision", "left_road", "ran_red_light")


def _encounter(trace: Trace, _: Requirement) -> Moment | None:
    hit = [event for event in trace.events if event.kind == "collision" and event.other]
    if hit:
        return Moment(hit[0].time_s, f"{_EVENTS['collision']} with {hit[0].other}")
    return _first(trace, "collision") or _closest(
        [_distance_to(trace, other) for other in trace.actors], trace
    )


def _closest(distances: list[Floats], trace: Trace) -> Moment | None:
    return _at(trace, np.min(distances, axis=0).argmin(), "Closest approach") if distances else None


def _passing(kind: str, *events: str) -> Callable[[Trace, Requirement], Moment | None]:
    def find(trace: Trace, _: Requirement) -> Moment | None:
        marks = [mark for mark in trace.landmarks if mark.kind == kind]
        distances = [np.hypot(mark.x - trace.ego.x, mark.y - trace.ego.y) for mark in marks]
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
    gap = trace.signals.get("gap_m")
    if gap is not None and len(gap) > 1:
        closing = -np.gradient(gap, trace.time_s)
        short = (gap > 0) & (gap <= requirement.threshold * closing)
        if short.any():
            return _at(trace, short.argmax(), "Too little time left")
    return _encounter(trace, requirement)


# The measures of the built-in backends. One of a plug-in's is placed at the run's first mishap.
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
