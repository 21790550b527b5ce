"""What is measured at every step, as the paper's rig defines it: metres between the origins of actors."""

import json
import math
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import carla

from .route import StagingError, neighbours
from .scene import Cast, oncoming

#: A line [FRAME, STEP or KIND OF EVENT] as each happens, so that a collision outlasts the death of the rig.
JOURNAL = "journal.jsonl"
NO_ACTOR = 1000.0
VEHICLE_ALLOWANCE_M, PEDESTRIAN_ALLOWANCE_M, ARRIVAL_RADIUS_M = 3.32, 1.2, 10.8
_SOLID = ("Solid", "SolidSolid", "BrokenSolid")
_COLOURS = {"Red": "red", "Yellow": "amber"}
_STOP_LINE_OFF_ROUTE_M = 5.5


class Meter:
    def __init__(self, world: Any, cast: Cast, order: Dict[str, Any], folder: Path) -> None:
        self._journal = (folder / JOURNAL).open("ab", buffering=0)
        self._cast, self._order = cast, order
        self._hero = hero = cast.vehicles["hero"]
        self._goal = carla.Location(*order["goal"])
        actors = world.get_actors()
        self._fixtures = [a.get_location() for kind in ("static.*", "traffic.*") for a in actors.filter(kind)]
        self._lights = self._lights_on_route(actors.filter("traffic.traffic_light*"))
        self._everyone = list(cast.vehicles.items()) + [("pedestrian", actor) for actor in cast.pedestrians]
        self._names = {actor.id: role for role, actor in self._everyone}
        self._steps: List[List[float]] = []
        self._frames: List[List[Any]] = []
        self._times: Dict[int, float] = {}
        self._sensed: List[Tuple[int, str, Optional[str]]] = []
        self._nose_m = -math.inf
        self.started_s = self.time_s = 0.0
        self.arrived = False
        self.sensors: List[Any] = []
        for kind, callback in (("collision", self._on_collision), ("lane_invasion", self._on_lane)):
            blueprint = world.get_blueprint_library().find("sensor.other." + kind)
            self.sensors.append(world.spawn_actor(blueprint, carla.Transform(), hero))
            cast.spawned.append(self.sensors[-1].id)
            self.sensors[-1].listen(callback)

    @property
    def steps(self) -> int:
        return len(self._steps)

    @property
    def ending(self) -> Optional[str]:
        if self.arrived:
            return "arrived"
        return "time" if self.time_s >= self._order["drive_s"] else None

    def record(self, snapshot: Any) -> None:
        states = [snapshot.find(actor.id) for _, actor in self._everyone]
        ego = snapshot.find(self._hero.id)
        if ego is None:
            if self._steps:
                raise StagingError("The hero vehicle has vanished from the world.")
            return  # a frame from before it was spawned
        if not self._steps:
            self.started_s = snapshot.timestamp.elapsed_seconds
        self._times[snapshot.frame] = self.time_s = snapshot.timestamp.elapsed_seconds - self.started_s
        at = ego.get_transform().location

        def nearest(wanted: str) -> float:
            present = [state for (role, _), state in zip(self._everyone, states) if role == wanted and state]
            return min([at.distance(state.get_transform().location) for state in present] or [math.inf])

        centre = self._cast.town.get_waypoint(at).transform.location
        front = nearest("front")
        step = [
            math.hypot(at.x - centre.x, at.y - centre.y),
            NO_ACTOR if math.isinf(front) else front - VEHICLE_ALLOWANCE_M,
            min(nearest("pedestrian"), NO_ACTOR) - PEDESTRIAN_ALLOWANCE_M,
            min([NO_ACTOR] + [at.distance(fixture) for fixture in self._fixtures]),
            at.distance(self._goal) - ARRIVAL_RADIUS_M,
        ]
        self.arrived = step[-1] < 0
        colours = [_COLOURS.get(str(light.state), "green") for _, light in self._lights]
        nose_m = self._cast.route.place(at.x, at.y).along + self._hero.bounding_box.extent.x
        for (line_m, _), colour in zip(self._lights, colours):
            if colour == "red" and self._steps and self._nose_m < line_m <= nose_m:
                self._sense(snapshot.frame, "red_light")
        self._nose_m = nose_m
        self._steps.append([round(value, 4) for value in step])
        self._note(snapshot.frame, self._steps[-1])
        self._frames.append([round(self.time_s, 4), [_pose(state) for state in states], colours])

    def next_light(self) -> Tuple[str, float]:
        """Its colour, and the distance from the front bumper to its stop line."""
        for (line_m, _), colour in zip(self._lights, self._frames[-1][2]):
            if line_m >= self._nose_m:
                return colour, line_m - self._nose_m
        return "none", math.inf

    def result(self, ending: str, stack_failure: Optional[str] = None) -> Dict[str, Any]:
        route, start = self._cast.route, self._cast.route.waypoints[0]
        lanes = [(lane, False) for lane in [start, *neighbours(start)]] + [(oncoming(start), True)]
        return {
            "ending": ending,
            "stack_failure": stack_failure,
            "notes": self._cast.notes,
            "started_s": self.started_s,
            "steps": self._steps,
            "events": [
                [self._times[f], kind, other] for f, kind, other in list(self._sensed) if f in self._times
            ],
            "frames": self._frames,
            "actors": [[role, kind_of(actor), *size_of(actor)] for role, actor in self._everyone],
            "route": route.points,
            "lanes": [
                [
                    route.place(lane.transform.location.x, lane.transform.location.y).left,
                    lane.lane_width,
                    against,
                ]
                for lane, against in lanes
                if lane is not None
            ],
            "stop_lines": [line_m for line_m, _ in self._lights],
        }

    def _lights_on_route(self, lights: Any) -> List[Tuple[float, Any]]:
        found = {}
        for light in lights:
            # Where CARLA is too old to tell, red lights are taken from Pylot's own log.
            for stop in light.get_stop_waypoints() if hasattr(light, "get_stop_waypoints") else ():
                place = self._cast.route.place(stop.transform.location.x, stop.transform.location.y)
                same_way = math.cos(math.radians(stop.transform.rotation.yaw) - place.heading) > 0.9
                on_route = 0 < place.along < self._cast.route.length_m
                if same_way and on_route and abs(place.left) < _STOP_LINE_OFF_ROUTE_M:
                    found[light.id] = (place.along, light)
        return sorted(found.values(), key=lambda entry: entry[0])

    def _sense(self, frame: int, kind: str, other: Optional[str] = None) -> None:
        self._sensed.append((frame, kind, other))
        self._note(frame, kind)

    def _note(self, frame: int, what: Any) -> None:
        self._journal.write(json.dumps([frame, what]).encode() + b"\n")

    def _on_collision(self, event: Any) -> None:
        other = event.other_actor
        self._sense(event.frame, other.type_id.partition(".")[0], self._names.get(other.id))

    def _on_lane(self, event: Any) -> None:
        """The sensor reports legal crossings too."""
        if any(str(m.type) in _SOLID or str(m.color) == "Yellow" for m in event.crossed_lane_markings):
            self._sense(event.frame, "lane")


def kind_of(actor: Any) -> str:
    if actor.type_id.startswith("walker"):
        return "pedestrian"
    return "two_wheeler" if actor.attributes.get("number_of_wheels") == "2" else "car"


def size_of(actor: Any) -> Tuple[float, float]:
    """Some versions give a two-wheeler no width."""
    extent = actor.bounding_box.extent
    return round(max(2 * extent.x, 0.4), 3), round(max(2 * extent.y, 0.4), 3)


def _pose(state: Any) -> Optional[List[float]]:
    if state is None:  # the Traffic Manager removes a vehicle that is stuck for long
        return None
    at, velocity = state.get_transform(), state.get_velocity()
    pose = (at.location.x, at.location.y, at.rotation.yaw, math.hypot(velocity.x, velocity.y))
    return [round(value, 3) for value in pose]
