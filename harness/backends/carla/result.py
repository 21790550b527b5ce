"""What a run in a town leaves, as the paper's six measures and as a trace."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....scenarios.trace import Event, Landmark, Lane, Light, Road, Segment, Trace, Track
from ...process.watch import SpoiltRunError

_JOURNAL = "journal.jsonl"  # the meter's, which cannot be imported without carla
#: In the order of a step's distances: each measure, and the event that settles it at the value beside it.
_DISTANCES = {
    "max_dist_center_of_the_lane": ("lane", 1.5),
    "min_dist_with_other_vehicles": ("vehicle", 0.0),
    "min_dist_with_pedestrians": ("walker", 0.0),
    "min_dist_static_obstacles": ("static", 0.0),
}
_COLLISIONS = {
    "vehicle": "a vehicle",
    "walker": "a pedestrian",
    "static": "an obstacle",
    "traffic": "an obstacle",
}
_SAME_CONTACT_S = 1.0
_DRIVEN_M = 1.0

#: A step holds the distances from the lane's middle, the lead, a pedestrian, a fixture and the goal.
Steps = Sequence[Sequence[float]]


def six_measures(steps: Steps, events: Collection[str]) -> dict[str, float]:
    if not steps:
        raise SpoiltRunError("the run logged no step")
    *distances, red_light = measures_so_far(steps, events).items()
    nearest, farthest = min(step[-1] for step in steps), max(step[-1] for step in steps)
    travelled = (farthest - max(nearest, 0.0)) / farthest if farthest > 0 else 1.0
    return dict([*distances, ("dist_traveled", travelled), red_light])


def measures_so_far(steps: Steps, events: Collection[str]) -> dict[str, float]:
    """All but the share of the way, which says nothing of a run that the rig cut short."""
    events = {"static" if kind == "traffic" else kind for kind in events}  # a light's pole is an obstacle too
    measures = {}
    for place, (name, (event, value)) in enumerate(_DISTANCES.items()):
        if event in events:
            measures[name] = value
        elif steps:
            measures[name] = (max if name.startswith("max") else min)(step[place] for step in steps)
    if steps or "red_light" in events:
        measures["red_light"] = float("red_light" in events)
    return measures


def has_driven(steps: Steps) -> bool:
    to_goal = [step[-1] for step in steps]
    return bool(steps) and max(to_goal) - min(to_goal) >= _DRIVEN_M


def signature_of(result: Mapping[str, Any]) -> str | None:
    """What was hit first. What follows that blow is chance, and the same failure."""
    kinds = {role: f"a {kind.replace('_', '-')}" for role, kind, *_ in result.get("actors", ())}
    for _, kind, role in sorted(result["events"], key=lambda event: event[0]):
        if kind in _COLLISIONS:
            return f"hit {kinds.get(role, _COLLISIONS[kind])}"
    # The rig also counts it as a collision when the middles come too near, without a touch.
    if min(step[1] for step in result["steps"]) <= 0:
        return f"hit {kinds.get('front', _COLLISIONS['vehicle'])}"
    return result.get("crash") or None


def read_journal(folder: Path) -> tuple[Steps, set[str]]:
    """The steps, and the kinds of event from the first step on. A kill may have cut the last line short."""
    entries = []
    with suppress(OSError, ValueError):
        for line in (folder / _JOURNAL).read_bytes().splitlines():
            entries.append(json.loads(line))
    steps = [(frame, what) for frame, what in entries if isinstance(what, list)]
    events = {what for frame, what in entries if isinstance(what, str) and steps and frame >= steps[0][0]}
    return [step for _, step in steps], events


def trace_of(result: Mapping[str, Any], order: Mapping[str, Any]) -> Trace:
    """CARLA's y axis and its headings run the other way."""
    times = np.array([frame[0] for frame in result["frames"]])
    poses = np.array([[(pose or [np.nan] * 4)[:4] for pose in frame[1]] for frame in result["frames"]])
    tracks = {}
    landmarks = [Landmark("goal", order["goal"][0], -order["goal"][1])]
    for (role, kind, length, width, *_), (x, y, yaw, speed) in zip(
        result["actors"], poses.transpose(1, 2, 0), strict=True
    ):
        if kind == "pedestrian":
            landmarks.append(Landmark("pedestrian", float(x[0]), -float(y[0])))
        else:
            name = "ego" if role == "hero" else role
            tracks[name] = Track(name, kind, length, width, x, -y, -np.radians(yaw), speed)
    ego, road = tracks.pop("ego"), _road(result)
    lights = []
    for number, along in enumerate(result["stop_lines"]):
        x, y, heading = (value.item() for value in road.pose(np.array([along])))
        lights.append(Light(x, y, heading, tuple(frame[2][number] for frame in result["frames"])))
    steps = np.array(result.get("watched_steps", result["steps"]))
    acceleration = np.diff(ego.speed_mps, prepend=ego.speed_mps[0]) / np.diff(times, prepend=-1.0)
    signals = {
        "speed_mps": ego.speed_mps,
        "braking_mps2": np.maximum(-acceleration, 0),
        "lane_offset_m": steps[:, 0],
    }
    if lead := tracks.get("front"):  # from bumper to bumper, as on the other backends
        signals["gap_m"] = np.hypot(lead.x - ego.x, lead.y - ego.y) - (lead.length_m + ego.length_m) / 2
    conditions = {"town": order["town"], "weather": order["weather"]}
    conditions["time_of_day"] = (
        "night" if order["night"] else "noon" if "Noon" in order["weather"] else "sunset"
    )
    events = tuple(_events(result, float(times[-1])))
    return Trace(
        times, road, ego, tuple(tracks.values()), tuple(landmarks), tuple(lights), events, signals, conditions
    )


def _road(result: Mapping[str, Any]) -> Road:
    points = np.array(result["route"]) * (1, -1)
    dx, dy = np.diff(points, axis=0).T
    pieces = np.column_stack([points[:-1], np.unwrap(np.arctan2(dy, dx)), np.hypot(dx, dy)])
    lanes = sorted(result["lanes"])
    return Road(tuple(Segment(*piece) for piece in pieces.tolist()), tuple(Lane(*lane) for lane in lanes))


def _events(result: Mapping[str, Any], end_s: float) -> Iterator[Event]:
    last_contact: dict[str, float] = {}
    for time_s, kind, other in sorted(result["events"], key=lambda event: event[0]):
        if kind == "red_light":
            yield Event(time_s, "ran_red_light")
        elif kind in _COLLISIONS:  # the sensor reports every frame of a contact
            if time_s - last_contact.get(other or kind, -np.inf) > _SAME_CONTACT_S:
                yield Event(time_s, "collision", other if kind == "vehicle" else None)
            last_contact[other or kind] = time_s
    if result["ending"] == "arrived":
        yield Event(end_s, "arrived")
