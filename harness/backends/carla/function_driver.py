"""`--driver python:` on CARLA: what the function sees, and how its answer reaches pedals and wheel."""

import math
from contextlib import ExitStack, closing
from typing import Any

import carla

from ...drivers.command import StackFailedError
from ...drivers.hosted import HostedDriver
from ...simulator.observation import PATH_POINTS, PATH_SPACING_M
from .in_container.meter import Meter
from .in_container.route import StackSetUpError
from .in_container.scene import Cast
from .stage import Stage

_DECISION_S = 0.1  # as on `sim`
# The Lincoln's answer to full throttle and full brake, roughly; what that misses is learnt as it drives.
_FULL_THROTTLE_MPS2, _FULL_BRAKE_MPS2, _LEARNING_PER_S = 4.0, 8.0, 2.0
_STANDING_MPS = 0.1
_RANGE_M = 100.0
_WHEELBASE_M = 2.85  # the Lincoln MKZ's


class FunctionDriver:
    """Turns the function's acceleration and steering angle into pedals and wheel."""

    def __init__(self, stage: Stage, meter: Meter, tidy: ExitStack) -> None:
        self._stage, self._meter = stage, meter
        wheels = stage.hero.get_physics_control().wheels
        self._lock = math.radians(wheels[0].max_steer_angle)
        self._perception = Perception(stage.cast, meter, stage.order)
        self._every = max(round(_DECISION_S / stage.order["step_s"]), 1)
        self._wanted = (0.0, 0.0)
        self._speed, self._shortfall = 0.0, 0.0
        self._function = tidy.enter_context(
            closing(HostedDriver(stage.order["function"], stage.order["python"]))
        )
        try:
            self._function.begin(stage.order["seed"], stage.order["startup_s"])
        except StackFailedError as failed:
            raise StackSetUpError(str(failed)) from None

    def step(self, snapshot: Any) -> None:
        if (self._meter.steps - 1) % self._every == 0:
            self._wanted = self._function.ask(
                self._perception.observe(snapshot), self._stage.order["stack_stall_s"]
            )
        acceleration, steering = self._wanted
        velocity = snapshot.find(self._stage.hero.id).get_velocity()
        speed, step_s = math.hypot(velocity.x, velocity.y), self._stage.order["step_s"]
        acceleration = min(max(acceleration, -_FULL_BRAKE_MPS2), _FULL_THROTTLE_MPS2)
        holding = speed < _STANDING_MPS and acceleration <= 0
        missed = acceleration - (speed - self._speed) / step_s
        self._shortfall = (
            0.0 if holding else min(max(self._shortfall + _LEARNING_PER_S * step_s * missed, -2), 2)
        )
        self._speed, effort = speed, acceleration + self._shortfall
        throttle = min(max(effort / _FULL_THROTTLE_MPS2, 0.0), 1.0)
        brake = 1.0 if holding else min(max(-effort / _FULL_BRAKE_MPS2, 0.0), 1.0)
        steer = min(max(-steering / self._lock, -1.0), 1.0)  # CARLA's is positive to the right
        self._stage.hero.apply_control(carla.VehicleControl(throttle, steer, brake))

    def at_time_limit(self) -> None:
        """It has answered every question in time."""


class Perception:
    """The fields of an `Observation`, from the true state."""

    def __init__(self, cast: Cast, meter: Meter, order: dict[str, Any]) -> None:
        self._route, self._meter, self._hero = cast.route, meter, meter.hero
        self._target_mps = order["speed_kmh"] / 3.6

    def observe(self, snapshot: Any) -> dict[str, Any]:
        ego = snapshot.find(self._hero.id)
        pose, velocity = ego.get_transform(), ego.get_velocity()
        x, y, yaw = pose.location.x, pose.location.y, math.radians(pose.rotation.yaw)
        place = self._route.place(x, y)

        def forward_and_left(dx: float, dy: float) -> tuple[float, float]:
            return dx * math.cos(yaw) + dy * math.sin(yaw), dx * math.sin(yaw) - dy * math.cos(yaw)

        actors = []
        for number, body in enumerate(self._meter.others):
            state = snapshot.find(body.id)
            if state and (at := state.get_transform().location).distance(pose.location) <= _RANGE_M:
                its, moving = self._route.place(at.x, at.y), state.get_velocity()
                seen = (*forward_and_left(at.x - x, at.y - y), *forward_and_left(moving.x, moving.y))
                actors.append(
                    [number, body.kind, *seen, body.length, body.width, its.along - place.along, its.left]
                )
        ahead = (self._route.point(place.along + n * PATH_SPACING_M) for n in range(PATH_POINTS))
        light, to_line = self._meter.next_light()
        return {
            "time": self._meter.time_s,
            "dt": _DECISION_S,
            "speed": math.hypot(velocity.x, velocity.y),
            "target_speed": self._target_mps,
            "lane_offset": place.left,
            "heading_error": math.remainder(place.heading - yaw, math.tau),
            "length": self._hero.length,
            "width": self._hero.width,
            "wheelbase": _WHEELBASE_M,
            "visibility": _RANGE_M,
            "path": [forward_and_left(its_x - x, its_y - y) for its_x, its_y in ahead],
            "actors": actors,
            "light": light if to_line <= _RANGE_M else "none",
            "light_distance": to_line if to_line <= _RANGE_M else math.inf,
        }
