"""How each kind of driver gets at the hero's wheel: CARLA's autopilot, the user's function, or their stack."""

import json
import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

import carla

from ...drivers.command import Stack, StackFailedError
from ...drivers.hosted import HostedDriver
from ...simulator.observation import PATH_POINTS, PATH_SPACING_M
from .in_container.meter import Meter, kind_of, size_of
from .in_container.route import StagingError
from .in_container.scene import Cast
from .in_container.server import Reporter, require_episode

_DECISION_S = 0.1  # as on `sim`
# The Lincoln's answer to full throttle and full brake, roughly; what that misses is learnt as it drives.
_FULL_THROTTLE_MPS2, _FULL_BRAKE_MPS2, _LEARNING_PER_S = 4.0, 8.0, 2.0
_STANDING_MPS = 0.1
_RANGE_M = 100.0
_WHEELBASE_M = 2.85  # the Lincoln MKZ's


class Stage:
    """Hairpin alone ticks the world."""

    def __init__(
        self,
        client: Any,
        world: Any,
        traffic: Any,
        cast: Cast,
        order: dict[str, Any],
        folder: Path,
        reporter: Reporter,
    ) -> None:
        self.client, self.world, self.traffic, self.cast, self.order = client, world, traffic, cast, order
        self.folder, self.reporter = folder, reporter
        self.hero = cast.vehicles["hero"]
        self._frame: int | None = None

    def tick(self) -> Any:
        frame = self.world.tick()
        require_episode(self.client, self.world)
        if self._frame is not None and frame != self._frame + 1:
            raise StagingError("Another client ticks the world, or has made it asynchronous.")
        self._frame = frame
        self.reporter.beat(f"frame {frame}")
        return self.world.get_snapshot()


class Driver(Protocol):
    def step(self, snapshot: Any) -> None: ...


def driver_for(stage: Stage, meter: Meter, tidy: ExitStack) -> Driver:
    """Returns once the driver is at the wheel."""
    if stage.order["function"]:
        return FunctionDriver(stage, meter, tidy)
    return StackDriver(stage, tidy) if stage.order["command"] else Autopilot(stage)


class Autopilot:
    def __init__(self, stage: Stage) -> None:
        hero, traffic = stage.hero, stage.traffic
        hero.set_autopilot(True, stage.order["traffic_port"])
        traffic.auto_lane_change(hero, False)
        traffic.set_desired_speed(hero, stage.order["speed_kmh"])
        waypoints = stage.cast.route.waypoints
        traffic.set_path(
            hero, [waypoint.transform.location for waypoint in [*waypoints[3:-1:3], waypoints[-1]]]
        )

    def step(self, snapshot: Any) -> None:
        """The Traffic Manager acts on each tick."""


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
            raise StagingError(str(failed)) from None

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


class Perception:
    """The fields of an `Observation`, from the true state."""

    def __init__(self, cast: Cast, meter: Meter, order: dict[str, Any]) -> None:
        self._route, self._meter, self._hero = cast.route, meter, cast.vehicles["hero"]
        self._target_mps = order["speed_kmh"] / 3.6
        others = [actor for actor in [*cast.vehicles.values(), *cast.pedestrians] if actor is not self._hero]
        self._others = [(actor.id, kind_of(actor), size_of(actor)) for actor in others]

    def observe(self, snapshot: Any) -> dict[str, Any]:
        ego = snapshot.find(self._hero.id)
        pose, velocity = ego.get_transform(), ego.get_velocity()
        x, y, yaw = pose.location.x, pose.location.y, math.radians(pose.rotation.yaw)
        place = self._route.place(x, y)

        def forward_and_left(dx: float, dy: float) -> tuple[float, float]:
            return dx * math.cos(yaw) + dy * math.sin(yaw), dx * math.sin(yaw) - dy * math.cos(yaw)

        actors = []
        for number, (actor_id, kind, size) in enumerate(self._others):
            state = snapshot.find(actor_id)
            if state and (at := state.get_transform().location).distance(pose.location) <= _RANGE_M:
                its, moving = self._route.place(at.x, at.y), state.get_velocity()
                seen = (*forward_and_left(at.x - x, at.y - y), *forward_and_left(moving.x, moving.y))
                actors.append([number, kind, *seen, *size, its.along - place.along, its.left])
        ahead = (self._route.point(place.along + n * PATH_SPACING_M) for n in range(PATH_POINTS))
        light, to_line = self._meter.next_light()
        length, width = size_of(self._hero)
        return {
            "time": self._meter.time_s,
            "dt": _DECISION_S,
            "speed": math.hypot(velocity.x, velocity.y),
            "target_speed": self._target_mps,
            "lane_offset": place.left,
            "heading_error": math.remainder(place.heading - yaw, math.tau),
            "length": length,
            "width": width,
            "wheelbase": _WHEELBASE_M,
            "visibility": _RANGE_M,
            "path": [forward_and_left(its_x - x, its_y - y) for its_x, its_y in ahead],
            "actors": actors,
            "light": light if to_line <= _RANGE_M else "none",
            "light_distance": to_line if to_line <= _RANGE_M else math.inf,
        }


class StackDriver:
    """The world runs at a steady pace, or in lockstep with the stack. The traffic waits until it drives."""

    def __init__(self, stage: Stage, tidy: ExitStack) -> None:
        self._stage, order = stage, stage.order
        task = {
            "hero_id": stage.hero.id,
            "goal": order["goal"],
            "route": stage.cast.route.points,
            "target_speed_mps": order["speed_kmh"] / 3.6,
            **{key: order[key] for key in ("host", "port", "town", "seed", "step_s", "lockstep", "scenario")},
        }
        (task_file := stage.folder / "task.json").write_text(json.dumps(task))
        given = {"CARLA_HOST": order["host"], "CARLA_PORT": order["port"], "TASK": task_file}
        environment = {f"HAIRPIN_{name}": str(value) for name, value in given.items()}
        frame_s = order["step_s"] / order["pace"]
        stack = Stack(order["command"], environment, stage.folder / "driver.log", frame_s, order["lockstep"])
        self._stack = tidy.enter_context(closing(stack))
        self._await_first_control()

    def step(self, snapshot: Any) -> None:
        self._stack.await_frame(snapshot.frame, self._stage.order["stack_stall_s"])

    def _await_first_control(self) -> None:
        """A client that joins gets no state before the next tick, so the world ticks on until it is ready."""
        stage, limit_s = self._stage, self._stage.order["startup_s"]
        deadline = time.monotonic() + limit_s
        try:
            while stage.order["lockstep"] and not self._stack.in_step:
                if time.monotonic() > deadline:
                    raise StagingError(f"The stack did not print the line `ready` within {limit_s:g} s.")
                self._stack.await_frame(stage.tick().frame, limit_s)
            while stage.hero.get_control().throttle <= 0:
                if time.monotonic() > deadline:
                    raise StagingError(f"The stack did not start to drive within {limit_s:g} s.")
                self._stack.await_frame(stage.tick().frame, limit_s)
        except StackFailedError as failed:
            raise StagingError(f"Before it drove, {failed}") from None
