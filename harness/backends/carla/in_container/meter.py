"""What is measured at every step, as the paper's rig defines it: metres between the origins of actors."""

import gzip
import json
import math
from pathlib import Path
from typing import Any, Dict, List, Optional, Set, Tuple

import carla

from .bodies import Body
from .lights import Lights
from .route import StagingError, neighbours
from .scene import Cast, oncoming
from .server import Reporter

#: A line [FRAME, STEP or KIND OF EVENT] as each happens, so that a collision outlasts the death of the rig.
JOURNAL, TOWN = "journal.jsonl", "town.xodr.gz"
NO_ACTOR = 1000.0
VEHICLE_ALLOWANCE_M, PEDESTRIAN_ALLOWANCE_M, ARRIVAL_RADIUS_M = 3.32, 1.2, 10.8
_SOLID = ("Solid", "SolidSolid", "BrokenSolid")
_COLOURS = {"Red": "red", "Yellow": "amber"}
_IN_VIEW_M, _TAKEN_IN_S = 50.0, 2.0  # Pylot predicts the vehicles within this range
_WAITS_WITHIN_M, _IN_THE_WAY_M = 25.0, 2.5


class Meter:
    def __init__(
        self, world: Any, cast: Cast, order: Dict[str, Any], folder: Path, reporter: Reporter
    ) -> None:
        (folder / TOWN).write_bytes(gzip.compress(cast.town.to_opendrive().encode(), 3))
        self._journal = (folder / JOURNAL).open("ab", buffering=0)
        self._world, self._cast, self._order, self._reporter = world, cast, order, reporter
        self._goal = carla.Location(*order["goal"])
        actors = world.get_actors()
        self._fixtures = [a.get_location() for kind in ("static.*", "traffic.*") for a in actors.filter(kind)]
        self.hero = Body("hero", cast.vehicles["hero"])
        self.others = [Body(role, actor) for role, actor in cast.vehicles.items() if role != "hero"]
        self.others += [Body("pedestrian", actor) for actor in cast.pedestrians]
        self._names = {body.id: body.role for body in self.others}
        self._all_lights = Lights(
            list(actors.filter("traffic.traffic_light*")), cast.town, self.hero.length / 2
        )
        self._lights = self._all_lights.along(cast.route)
        self._steps: List[List[float]] = []
        self._frames: List[List[Any]] = []
        self._times: Dict[int, float] = {}
        self._sensed: List[Tuple[int, str, Optional[str]]] = []
        self._felt: Set[str] = set()
        self._nose_m, self._in_view_since_s = -math.inf, math.inf
        self.started_s = self.time_s = self.off_route_m = 0.0
        self.arrived = False
        self.sensors: List[Any] = []

    def attach_sensors(self) -> None:
        for kind, callback in (("collision", self._on_collision), ("lane_invasion", self._on_lane)):
            blueprint = self._world.get_blueprint_library().find("sensor.other." + kind)
            self.sensors.append(
                self._world.spawn_actor(blueprint, carla.Transform(), self._cast.vehicles["hero"])
            )
            self._cast.spawned.append(self.sensors[-1].id)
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
        ego = snapshot.find(self.hero.id)
        if ego is None:
            if self._steps:
                raise StagingError("The hero vehicle has vanished from the world.")
            return  # a frame from before it was spawned
        if not self._steps:
            self.started_s = snapshot.timestamp.elapsed_seconds
        self._times[snapshot.frame] = self.time_s = snapshot.timestamp.elapsed_seconds - self.started_s
        at = ego.get_transform().location

        def nearest(*roles: str) -> float:
            states = [snapshot.find(body.id) for body in self.others if body.role in roles]
            return min(
                [at.distance(state.get_transform().location) for state in states if state] or [math.inf]
            )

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
        place = self._cast.route.place(at.x, at.y)
        self._nose_m, self.off_route_m = place.along + self.hero.length / 2, abs(place.left)
        self._steps.append([round(value, 4) for value in step])
        self._note(snapshot.frame, self._steps[-1])
        own, poses = self.hero.pose(snapshot), [body.pose(snapshot) for body in self.others]
        colours = [_COLOURS.get(str(light.state), "green") for _, light in self._lights]
        self._frames.append([round(self.time_s, 4), [own, *poses], colours])

        if self._all_lights.is_run(ego.get_transform()):
            self._sense(snapshot.frame, "red_light")
        for body, pose in zip(self.others, poses):
            if own and pose and self.hero.hits(own, body, pose):
                self._sense(snapshot.frame, body.model.partition(".")[0], body.role)
        if nearest(*self._order["traffic"]) < _IN_VIEW_M:
            self._in_view_since_s = min(self._in_view_since_s, self.time_s)
        if self.time_s - self._in_view_since_s >= _TAKEN_IN_S:
            self._reporter.reach("first vehicle seen")

    def next_light(self) -> Tuple[str, float]:
        """Its colour, and the distance from the front bumper to its stop line."""
        for (line_m, _), colour in zip(self._lights, self._frames[-1][2]):
            if line_m >= self._nose_m:
                return colour, line_m - self._nose_m
        return "none", math.inf

    def has_cause_to_wait(self) -> bool:
        """Whether a light, a vehicle or a pedestrian holds the ego up."""
        colour, to_line_m = self.next_light()
        places = [self._cast.route.place(*pose[:2]) for pose in self._frames[-1][1][1:] if pose]
        return (colour != "green" and to_line_m < _WAITS_WITHIN_M) or any(
            0 < place.along - self._nose_m < _WAITS_WITHIN_M and abs(place.left) < _IN_THE_WAY_M
            for place in places
        )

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
            "felt": sorted(self._felt),  # the kinds of collision that the sensor reported
            "frames": self._frames,
            "actors": [[b.role, b.kind, b.length, b.width, b.model] for b in [self.hero, *self.others]],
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
            "light_ids": [light.get_opendrive_id() for _, light in self._lights],
        }

    def _sense(self, frame: int, kind: str, other: Optional[str] = None) -> None:
        self._sensed.append((frame, kind, other))
        self._note(frame, kind)

    def _note(self, frame: int, what: Any) -> None:
        self._journal.write(json.dumps([frame, what]).encode() + b"\n")

    def _on_collision(self, event: Any) -> None:
        kind = event.other_actor.type_id.partition(".")[0]
        self._felt.add(kind)
        self._sense(event.frame, kind, self._names.get(event.other_actor.id))

    def _on_lane(self, event: Any) -> None:
        """The sensor reports legal crossings too."""
        if any(str(m.type) in _SOLID or str(m.color) == "Yellow" for m in event.crossed_lane_markings):
            self._sense(event.frame, "lane")
