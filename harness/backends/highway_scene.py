"""One run on highway-env. Its road, vehicles, drivers and collisions are highway-env's; the script is ours."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.controller import ControlledVehicle
from highway_env.vehicle.kinematics import Vehicle

from ...scenarios import trace as traces
from ..simulator.dawdling import dawdling_step, speed_behind

_STEP_S, _STEPS = 0.1, 80
_START_M, _LANE_WIDTH_M = 100.0, 4.0
_NEVER_S = 10.0
#: For the variables that a narrower space leaves out.
_DEFAULTS: dict[str, Any] = {
    "lanes": 3,
    "ego_speed_kmh": 100.0,
    "lead_gap_m": 50.0,
    "lead_slower_kmh": 0.0,
    "lead_braking_mps2": 0.0,
    "lead_brakes_at_s": 2.0,
    "neighbour": "none",
    "neighbour_ahead_m": 15.0,
    "neighbour_slower_kmh": 0.0,
    "cuts_in_at_s": 2.0,
    "traffic": 0,
}


class _Traffic:
    """The ego starts in the rightmost lane, behind the lead."""

    def __init__(self, scenario: Mapping[str, Any], seed: int) -> None:
        self.values = values = _DEFAULTS | dict(scenario)
        rng = np.random.default_rng(seed)
        self.lanes = int(values["lanes"])
        self.road = Road(RoadNetwork.straight_road_network(self.lanes, speed_limit=40), np_random=rng)
        self.cars: dict[str, Any] = {}
        speed, right = values["ego_speed_kmh"] / 3.6, self.lanes - 1
        self.ego = self._add("ego", IDMVehicle, right, 0.0, speed)
        lead_m = values["lead_gap_m"] + Vehicle.LENGTH
        self._add("lead", Vehicle, right, lead_m, speed - values["lead_slower_kmh"] / 3.6)
        if values["neighbour"] != "none":
            its_speed = speed - values["neighbour_slower_kmh"] / 3.6
            self._add("neighbour", ControlledVehicle, right - 1, values["neighbour_ahead_m"], its_speed)
        for number in range(int(values["traffic"])):
            ahead_m = (rng.uniform(-70, -40), rng.uniform(70, 110))[number % 2]
            lane, its_speed = int(rng.integers(right)), speed * rng.uniform(0.85, 1.1)
            self._add(f"traffic {number + 1}", IDMVehicle, lane, ahead_m, its_speed).randomize_behavior()

    def _add(self, name: str, kind: Any, lane: int, ahead_m: float, speed: float) -> Any:
        self.cars[name] = car = kind.make_on_lane(self.road, ("0", "1", lane), _START_M + ahead_m, speed)
        self.road.vehicles.append(car)
        return car

    def steps(self) -> Iterator[float]:
        """Yields the time, at the start and after each step. A run ends with the ego's crash."""
        values, lead = self.values, self.cars["lead"]
        yield 0.0
        for step in range(_STEPS):
            if step * _STEP_S >= values["lead_brakes_at_s"]:
                braking = min(values["lead_braking_mps2"], lead.speed / _STEP_S)
                lead.act({"steering": 0.0, "acceleration": -braking})
            if values["neighbour"] == "cuts in" and step * _STEP_S >= values["cuts_in_at_s"]:
                self.cars["neighbour"].target_lane_index = ("0", "1", self.lanes - 1)
            self.road.act()
            self.road.step(_STEP_S)
            yield (step + 1) * _STEP_S
            if self.ego.crashed:
                return

    def gaps(self) -> Iterator[tuple[str, float, float]]:
        """Each other car's name, and the room between the two along and across the road."""
        (x, y), (length, width) = self.ego.position.tolist(), _extent(self.ego)
        for name, car in self.cars.items():
            if car is not self.ego:
                (its_x, its_y), (its_length, its_width) = car.position.tolist(), _extent(car)
                yield name, abs(its_x - x) - length - its_length, abs(its_y - y) - width - its_width

    def nearest(self) -> tuple[float, str]:
        return min((math.hypot(max(along, 0), max(across, 0)), name) for name, along, across in self.gaps())

    def time_to_collision(self) -> float:
        soonest = _NEVER_S
        for name, along, across in self.gaps():
            car = self.cars[name]
            closing = (self.ego.speed - car.speed) * math.copysign(1, car.position[0] - self.ego.position[0])
            if across < 0 and closing > 0:
                soonest = min(soonest, max(along, 0) / closing)
        return soonest

    def allowed_speed(self) -> float:
        """A car in the next lane may cut in, so it counts as in the way."""
        speeds = [self.values["ego_speed_kmh"] / 3.6]
        for name, along, across in self.gaps():
            if across < _LANE_WIDTH_M and (car := self.cars[name]).position[0] > self.ego.position[0]:
                speeds.append(float(speed_behind(along, car.speed)))
        return min(speeds)


def _extent(car: Any) -> tuple[float, float]:
    """Half of what the car takes up along and across the road."""
    along, across = abs(math.cos(car.heading)), abs(math.sin(car.heading))
    return (car.LENGTH * along + car.WIDTH * across) / 2, (car.LENGTH * across + car.WIDTH * along) / 2


def measure(scenario: Mapping[str, Any], seed: int) -> dict[str, Any]:
    scene = _Traffic(scenario, seed)
    distance, time_to_collision = math.inf, _NEVER_S
    expected, dawdling = scene.ego.speed, 0.0
    for _ in scene.steps():
        expected, dawdled = dawdling_step(scene.ego.speed, expected, scene.allowed_speed())
        dawdling += float(dawdled)
        distance = min(distance, scene.nearest()[0])
        time_to_collision = min(time_to_collision, scene.time_to_collision())
    distance, impact, signature = max(distance, 0.01), 0.0, None
    if scene.ego.crashed:  # highway-env alone decides what is a collision
        distance = time_to_collision = 0.0
        _, other = scene.nearest()
        impact = float(np.linalg.norm(scene.ego.velocity - scene.cars[other].velocity))
        signature = f"hit the {other.partition(' ')[0]}"  # the traffic's numbers mean nothing
    return {
        "min_distance_m": distance,
        "min_ttc_s": time_to_collision,
        "impact_speed_kmh": 3.6 * impact,
        "dawdling_s": round(dawdling, 1),
        "signature": signature,
    }


def trace(scenario: Mapping[str, Any], seed: int, ghost: bool = False) -> traces.Trace:
    """A `ghost` ego touches nothing, so the run goes on to its end."""
    scene = _Traffic(scenario, seed)
    scene.ego.collidable = not ghost
    times, states, gaps = [], [], []
    for time_s in scene.steps():
        times.append(time_s)
        states.append([(*car.position, car.heading, car.speed) for car in scene.cars.values()])
        gaps.append(scene.nearest()[0])
    x, y, heading, speed = np.array(states).T
    y = (scene.lanes - 1) * _LANE_WIDTH_M - y  # highway-env's y axis points to the right
    ego, *others = (
        traces.Track(name, "car", Vehicle.LENGTH, Vehicle.WIDTH, x[n], y[n], -heading[n], speed[n])
        for n, name in enumerate(scene.cars)
    )
    road = traces.Road(
        (traces.Segment(0.0, 0.0, 0.0, float(x.max()) + 20),),
        tuple(traces.Lane(lane * _LANE_WIDTH_M, _LANE_WIDTH_M) for lane in range(scene.lanes)),
    )
    events = (traces.Event(times[-1], "collision", scene.nearest()[1]),) if scene.ego.crashed else ()
    braking = np.maximum(-np.diff(speed[0], prepend=speed[0, 0]) / _STEP_S, 0)
    signals = {"speed_mps": speed[0], "braking_mps2": braking, "gap_m": np.array(gaps)}
    return traces.Trace(np.array(times), road, ego, tuple(others), events=events, signals=signals)
