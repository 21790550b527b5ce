"""What roads and bodies look like from above, as filled polygons in metres."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from ....scenarios.trace import Landmark, Light, LightColour, Paving, PavingKind, Road, Track
from ....scenarios.variables import Floats

# Okabe and Ito's colours where they carry meaning. A light is also read by which lamp is lit.
PAINT = {
    "ground": "#dfe6da",
    "verge": "#c3cabf",
    "shoulder": "#6b747e",
    "road": "#414a55",
    "marking": "#e9edf1",
    "centre": "#f0e442",
    "dark": "#1c2530",
    "ego": "#56b4e9",
    "other": "#e69f00",
    "perceived": "#ffffff",
    "violation": "#d55e00",
    "goal": "#009e73",
    "green": "#2bd9a4",
    "amber": "#f0e442",
    "red": "#ff4d2e",
}
LAMPS: tuple[LightColour, ...] = ("green", "amber", "red")
_PAINT_OF_PAVING = {"sidewalk": "verge", "white_line": "marking", "yellow_line": "centre"}
TICK_EVERY_M = 10.0
_RUN_OUT_M = 60.0  # so that the road does not end within the picture
_ARC_STEP_M = 1.0
_DASH_M, _DASH_EVERY_M, _LINE_M = 3.0, 9.0, 0.16
_VERGE_M = 1.2
_SMALLEST_OUTLINE_M = 1.2


class Shape(NamedTuple):
    paint: str
    polygons: list[Floats]  # each with a row (x, y) per corner


def box(x: float, y: float, length: float, width: float) -> Floats:
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length / 2, width / 2) + (x, y)


def disc(x: float, y: float, radius: float, corners: int = 12) -> Floats:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def ring(outer: Floats, inner: Floats) -> Floats:
    """One polygon, joined by a cut of no width."""
    return np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])


def placed(polygon: Floats, x: float, y: float, heading: float) -> Floats:
    cos, sin = np.cos(heading), np.sin(heading)
    return polygon @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


def road_edges(road: Road) -> tuple[float, float]:
    """The offsets of its right and left edge."""
    sides = [lane.offset_m + side * lane.width_m / 2 for lane in road.lanes for side in (-1, 1)]
    return min(sides, default=0.0), max(sides, default=0.0)


def road_shapes(road: Road) -> list[Shape]:
    ends = np.cumsum([0.0, *(segment.length_m for segment in road.segments)])
    arcs = [
        np.arange(*span, _ARC_STEP_M)
        for s, span in zip(road.segments, pairwise(ends), strict=True)
        if s.curvature
    ]
    first = 0.0 if road.segments[0].curvature else -_RUN_OUT_M
    last = ends[-1] + (0.0 if road.segments[-1].curvature else _RUN_OUT_M)
    along = np.unique(np.concatenate([[first, last], ends, *arcs]))

    def strip(at: Floats, middle: float, width: float) -> Floats:
        right, left = (np.column_stack(road.pose(at, middle + side * width / 2)[:2]) for side in (-1, 1))
        return np.concatenate([right, left[::-1]])

    def pieces(every: float, length: float, middle: float, width: float) -> list[Floats]:
        starts = np.arange(first, last - length, every)
        corners = strip(np.column_stack([starts, starts + length]).ravel(), middle, width)
        right, left = corners.reshape(2, -1, 2, 2)
        return list(np.concatenate([right, left[::-1]], axis=1))

    right, left = road_edges(road)
    middle, width = (right + left) / 2, left - right
    markings, centre = [strip(along, edge, _LINE_M) for edge in (right + _LINE_M, left - _LINE_M)], []
    for near, far in pairwise(sorted(road.lanes, key=lambda lane: lane.offset_m)):
        between = near.offset_m + near.width_m / 2
        if near.oncoming == far.oncoming:
            markings += pieces(_DASH_EVERY_M, _DASH_M, between, _LINE_M)
        else:
            centre.append(strip(along, between, _LINE_M))
    return [
        Shape("verge", [strip(along, middle, width + 2 * _VERGE_M)]),
        Shape(
            "road",
            [strip(along, middle, width), *pieces(TICK_EVERY_M, _LINE_M, right - _VERGE_M / 2, _VERGE_M)],
        ),
        Shape("marking", markings),
        Shape("centre", centre),
    ]


def paving_shapes(paving: Sequence[Paving]) -> list[Shape]:
    return [
        Shape(_PAINT_OF_PAVING.get(kind, kind), [piece.outline for piece in paving if piece.kind == kind])
        for kind in get_args(PavingKind)
    ]


def landmark_shapes(landmark: Landmark) -> list[Shape]:
    x, y = landmark.x, landmark.y
    if landmark.kind == "goal":
        return [Shape("goal", [ring(disc(x, y, 1.3), disc(x, y, 0.95)), disc(x, y, 0.45)])]
    if landmark.kind == "sign":
        return [Shape("dark", [box(x, y, 0.7, 0.7)]), Shape("marking", [box(x, y, 0.4, 0.4)])]
    return [Shape("dark", [disc(x, y, 0.42, 8)]), Shape("other", [disc(x, y, 0.3, 8)])]


def light_shapes(light: Light, road: Road, colour: LightColour) -> Iterator[Shape]:
    """The stop line and the signal beside the road, as they look while this lamp is lit."""
    own = [lane for lane in road.lanes if not lane.oncoming]
    right, left = road_edges(Road(road.segments, tuple(own)))
    beside = road_edges(road)[0] - _VERGE_M - 1.0

    def put(polygon: Floats) -> Floats:
        return placed(polygon, light.x, light.y, light.heading)

    lamps = {lamp: put(disc(1.1 * (place - 1), beside, 0.45)) for place, lamp in enumerate(LAMPS)}
    yield Shape("dark", [put(box(0, beside, 3.5, 1.3))])
    yield Shape("road", list(lamps.values()))
    yield Shape(colour, [lamps[colour], put(box(0, (right + left) / 2, 0.45, left - right))])


def body_shapes(track: Track, paint: str) -> list[Shape]:
    """Around its middle, nose along x. The first polygon fills the body's own box."""
    length, width = track.length_m, track.width_m
    if track.kind == "pedestrian":
        radius = max(length, width) / 2
        # To scale it is a speck, so it gets a halo.
        return [Shape(paint, [disc(0, 0, radius), ring(disc(0, 0, radius + 0.75), disc(0, 0, radius + 0.6))])]
    half = np.array([(-0.5, 0.36), (-0.46, 0.5), (0.42, 0.5), (0.5, 0.3)])
    hull = np.concatenate([half, half[::-1] * (1, -1)]) * (length, width)
    if track.kind == "two_wheeler":
        return [
            Shape(paint, [hull]),
            Shape("dark", [disc(0, 0, 0.3 * width, 8), box(0.28 * length, 0, 0.1, width)]),
        ]
    screen = np.array([(0.08, 0.34), (0.24, 0.4), (0.24, -0.4), (0.08, -0.34)]) * (length, width)
    return [Shape(paint, [hull]), Shape("dark", [screen, box(-0.33 * length, 0, 0.08 * length, 0.7 * width)])]


def outline_shapes(track: Track) -> list[Shape]:
    """Where the driver took the body to be."""
    length, width = (max(size + 0.3, _SMALLEST_OUTLINE_M) for size in (track.length_m, track.width_m))
    return [Shape("perceived", [ring(box(0, 0, length + 0.28, width + 0.28), box(0, 0, length, width))])]


def alarm_shapes() -> list[Shape]:
    return [Shape("violation", [ring(disc(0, 0, 4.4, 32), disc(0, 0, 4.0, 32))])]
