"""A trace, from copies of a block taken after every step of its first world."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...scenarios.trace import Event, Landmark, Lane, Light, Road, Segment, Trace, Track
from ...scenarios.variables import Floats
from .arithmetic import FAR
from .geometry import light_at
from .layout import (
    ACTORS,
    ARRIVAL_RADIUS,
    BYSTANDER_SPACING,
    COLOURS,
    DT,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    FOCUS,
    KINDS,
    LANE_WIDTH,
    ONCOMING,
    STEP_S,
    Blocks,
)
from .scene import ABSENT, GRAVITY, Scene

_ROAD_BEYOND_M = 20.0
_WIDTH = float(LANE_WIDTH)


class _History:
    """The first world's fields, each as a series over the steps."""

    def __init__(self, snapshots: Blocks) -> None:
        self.snapshots = snapshots
        self.time = np.array([round(step * STEP_S, 6) for step in range(len(snapshots))])

    def __call__(self, name: str, slot: int | None = None) -> Floats:
        series = self.snapshots[name][..., 0].astype(float)
        return series if slot is None else series[:, slot]

    def fixed(self, name: str, slot: int | None = None) -> float:
        return float(self(name, slot)[0])


def build_trace(snapshots: Blocks, scene: Scene, conditions: Mapping[str, float | str]) -> Trace:
    past = _History(snapshots)
    names = (scene.focus_name, "adjacent", "oncoming")
    slots = [a for a in range(ACTORS) if past.fixed("actor_s", a) < ABSENT]
    road = _road(past, slots, scene.encounter)
    x, y, heading = _pose(road, past("s"), past("d"))
    heading = heading + np.arctan2(past("yaw_sin"), past("yaw_cos"))
    ego = Track("ego", "car", _whole(EGO_HALF_LENGTH), _whole(EGO_HALF_WIDTH), x, y, heading, past("speed"))
    return Trace(
        past.time,
        road,
        ego,
        tuple(_track(past, road, a, names[a]) for a in slots),
        () if scene.encounter else tuple(_landmarks(past)),
        tuple(_lights(past, road)),
        tuple(sorted(_events(past, names), key=lambda event: event.time_s)),
        _signals(past, FOCUS in slots),
        {"friction": round(past.fixed("grip") / GRAVITY, 4), **conditions},
    )


def _pose(road: Road, s: Floats, d: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
    return road.pose(s - road.segments[0].x, d)


def _whole(half: Any) -> float:
    return round(2 * float(half), 4)


def _road(past: _History, slots: list[int], encounter: bool) -> Road:
    """Long enough for everything on it, so it starts behind the ego."""
    visited = np.concatenate([past("s"), *(past("actor_s", a) for a in slots)])
    marked = [] if encounter else [past.fixed("goal_s"), past.fixed("stop_line")]
    first, last = float(visited.min()) - _ROAD_BEYOND_M, max([float(visited.max()), *marked]) + _ROAD_BEYOND_M
    start, bend = past.fixed("bend_start"), past.fixed("bend_length")
    segments = [Segment(first, 0.0, 0.0, (start if bend else last) - first)]
    if bend:
        segments.append(Segment(start, 0.0, 0.0, bend, past.fixed("curvature")))
        x, y, heading = _pose(Road(tuple(segments), ()), np.array([start + bend]))
        segments.append(Segment(x.item(), y.item(), heading.item(), max(last - start - bend, _ROAD_BEYOND_M)))
    if encounter:
        return Road(tuple(segments), tuple(Lane(side * _WIDTH, _WIDTH) for side in (-1, 0, 1)))
    own = round(past.fixed("actor_d", ONCOMING) / _WIDTH)
    return Road(tuple(segments), tuple(Lane(n * _WIDTH, _WIDTH, oncoming=n == own) for n in range(own + 1)))


def _track(past: _History, road: Road, a: int, name: str) -> Track:
    kind: Any = KINDS[int(past.fixed("kind", a))]
    x, y, heading = _pose(road, past("actor_s", a), past("actor_d", a))
    speed = past("actor_speed", a)
    if a == ONCOMING:
        heading = heading + np.pi
    if kind == "pedestrian":
        heading = heading + np.copysign(np.pi / 2, past.fixed("cross_to") - past.fixed("actor_d", a))
        speed = np.abs(past("drift"))
    seen_x, seen_y, _ = _pose(road, past("s") + _seen_ahead(past, a), past("seen_d", a))
    length, width = _whole(past.fixed("half_length", a)), _whole(past.fixed("half_width", a))
    return Track(name, kind, length, width, x, y, heading, speed, seen_x, seen_y)


def _seen_ahead(past: _History, a: int) -> Floats:
    return np.where(past("seen_ahead", a) < FAR, past("seen_ahead", a), np.nan)


def _landmarks(past: _History) -> Iterator[Landmark]:
    yield Landmark("goal", past.fixed("goal_x"), past.fixed("goal_y"))
    yield Landmark("sign", past.fixed("sign_x"), past.fixed("sign_y"))
    if past.fixed("bystanders_y") > -ABSENT:
        for x in np.arange(0, past.fixed("last_bystander_x") + 1, float(BYSTANDER_SPACING)).tolist():
            yield Landmark("pedestrian", x, past.fixed("bystanders_y"))


def _lights(past: _History, road: Road) -> Iterator[Light]:
    if past.fixed("stop_line") < FAR:
        x, y, heading = _pose(road, past("stop_line")[:1])
        block = past.snapshots.view(np.recarray)[0]
        colours: Any = tuple(COLOURS[light_at(block, 0, np.float32(n) * DT)] for n in range(len(past.time)))
        yield Light(x.item(), y.item(), heading.item(), colours)


def _events(past: _History, names: tuple[str, ...]) -> Iterator[Event]:
    def rises(series: Any) -> list[int]:
        return np.flatnonzero(np.diff(series, prepend=0) > 0).tolist()

    # One collision lasts for as long as the ego keeps pushing.
    for step in rises(np.diff(past("contacts"), prepend=0)):
        yield Event(float(past.time[step]), "collision", names[int(past("last_hit")[step])])
    for step in rises(past("left_road")):
        yield Event(float(past.time[step]), "left_road")
    for step in rises(past("ran_red")):
        yield Event(float(past.time[step]), "ran_red_light")
    for step in rises(past("goal_nearest2") < ARRIVAL_RADIUS * ARRIVAL_RADIUS):
        yield Event(float(past.time[step]), "arrived")


def _signals(past: _History, has_focus: bool) -> dict[str, Floats]:
    signals = {
        "speed_mps": past("speed"),
        "acceleration_mps2": past("acceleration"),
        "braking_mps2": np.maximum(-past("acceleration"), 0),
        "lane_offset_m": past("d"),
    }
    if has_focus:
        lengths = float(EGO_HALF_LENGTH) + past.fixed("half_length", FOCUS)
        signals["gap_m"] = past("actor_s", FOCUS) - past("s") - lengths
        signals["perceived_gap_m"] = _seen_ahead(past, FOCUS) - lengths
        signals["other_sideways_mps"] = past("drift")
    return signals
