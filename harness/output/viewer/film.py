"""A trace as all that there is to draw, so that the page and the GIF only paint it, and paint the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ....scenarios.formula import Formula
from ....scenarios.requirements import Requirement
from ....scenarios.trace import Paving, Trace, Track
from ....scenarios.variables import Floats
from . import shapes
from .moments import Moment, distance_to, moments_of, with_collisions
from .shapes import Shape
from .strips import Strip, strips_of

#: Width over height of the picture that the camera frames.
ASPECT = 2.4
_MOST_FRAMES = 400
_NARROWEST_M, _MARGIN_M = 44.0, (22.0, 12.0)
_IN_VIEW_M, _OUT_OF_VIEW_M = 70.0, 110.0
_ROOM_FOR_CAPTION = 1.4
_CAMERA_LAG_S = 0.6
_MOST_ACTORS = 40
_FAR_FROM_ORIGIN_M = 10_000.0


class Sprite(NamedTuple):
    """Shapes that move. It is hidden where `x` is NaN."""

    name: str
    shapes: list[Shape]
    x: Floats
    y: Floats
    heading: Floats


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
    has_ticks: bool = False  # beside its road

    @property
    def has_view(self) -> bool:
        return bool(self.sprites)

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
                {
                    "name": s.name,
                    "unit": s.unit,
                    "values": _series(s.values, _decimals(s.values)),
                    "levels": s.levels,
                }
                | {"perceived": None if s.perceived is None else _series(s.perceived)}
                for s in self.strips
            ],
            "moments": [moment._asdict() for moment in self.moments],
            "conditions": self.conditions,
            "ticks": self.has_ticks,
        }


def film_of(trace: Trace, broken: Sequence[Requirement], formulas: Sequence[Formula] = ()) -> Film:
    """The signals of the `formulas` are plotted. A trace without an ego has nothing but its plots."""
    trace = with_collisions(trace)
    moments, strips = moments_of(trace, broken), strips_of(trace, formulas)
    # The film's clock starts at 0, unless the trace's own nearly does.
    start_s = 0.0 if 0 <= trace.time_s[0] <= np.ptp(trace.time_s) / 10 else float(trace.time_s[0])
    moments = [moment._replace(time_s=moment.time_s - start_s) for moment in moments]
    trace = _near_the_ego(replace(trace, time_s=trace.time_s - start_s))
    count = len(trace.time_s)
    marked = np.searchsorted(trace.time_s, [moment.time_s for moment in moments]).clip(max=count - 1)
    kept = np.union1d(np.linspace(0, count - 1, min(count, _MOST_FRAMES)).round(), marked).astype(np.intp)
    strips = [
        s._replace(values=s.values[kept], perceived=None if s.perceived is None else s.perceived[kept])
        for s in strips
    ]
    conditions = ", ".join(_condition(name, value) for name, value in trace.conditions.items())
    if not np.isfinite(trace.ego.x).any():
        return Film(trace.time_s[kept], [], [], np.empty((0, 3)), 0.0, strips, moments, conditions)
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
        strips,
        moments,
        conditions,
        has_road,
    )


def _near_the_ego(trace: Trace) -> Trace:
    """Of a whole town's traffic, the nearest. A browser cannot draw in map coordinates of millions of metres."""
    if len(trace.actors) > _MOST_ACTORS:
        nearest = sorted(trace.actors, key=lambda other: distance_to(trace, other).min())
        trace = replace(trace, actors=tuple(nearest[:_MOST_ACTORS]))
    x, y = (next(iter(series[np.isfinite(series)]), 0.0) for series in (trace.ego.x, trace.ego.y))
    if np.hypot(x, y) < _FAR_FROM_ORIGIN_M or trace.road.segments or trace.landmarks or trace.lights:
        return trace
    ego, *actors = (replace(track, x=track.x - x, y=track.y - y) for track in (trace.ego, *trace.actors))
    paving = tuple(Paving(piece.kind, piece.outline - (x, y)) for piece in trace.paving)
    return replace(trace, ego=ego, actors=tuple(actors), paving=paving)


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
    present = np.isfinite(trace.ego.x + trace.ego.y)
    ego = np.column_stack(
        [np.interp(trace.time_s, trace.time_s[present], s[present]) for s in (trace.ego.x, trace.ego.y)]
    )
    apart = np.zeros_like(ego)
    if trace.actors:
        hit = {event.other for event in trace.events}
        other = min(
            trace.actors, key=lambda track: (track.name not in hit, np.median(distance_to(trace, track)))
        )
        weight = np.interp(distance_to(trace, other), [_IN_VIEW_M, _OUT_OF_VIEW_M], [1.0, 0.0])
        apart = np.nan_to_num(np.column_stack([other.x, other.y]) - ego) * weight[:, np.newaxis]
    needed = (np.abs(shapes.placed(apart, 0, 0, -turn)) * (1, _ROOM_FOR_CAPTION) + _MARGIN_M) * (1, ASPECT)
    wanted = np.column_stack([apart / 2, np.maximum(needed.max(axis=1), _NARROWEST_M)])
    step_s = np.ptp(trace.time_s) / len(ego) or 1.0
    camera = gaussian_filter1d(wanted, min(_CAMERA_LAG_S / step_s, _MOST_FRAMES), axis=0, mode="nearest")
    camera[:, :2] += ego
    return camera


def _decimals(values: Floats) -> int:
    """Enough for three digits of the largest."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0.0) or 1.0
    return int(np.clip(2 - np.floor(np.log10(largest)), 2, 8))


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
