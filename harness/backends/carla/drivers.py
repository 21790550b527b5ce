"""Who drives the hero: CARLA's autopilot, the user's function, or a stack in a process of its own."""

import json
import math
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

import carla

from ...process.child import Child, ChildGoneError
from ...process.program import Program
from ...process.watch import SpoiltRunError, Watch
from . import driver_host
from .in_container.meter import Meter
from .in_container.route import StagingError
from .in_container.scene import Scene
from .in_container.server import Reporter
from .perception import Perception

_DECISION_S = 0.1  # as on `sim`
# The Lincoln's answer to full throttle and full brake, roughly; what that misses is learnt as it drives.
_FULL_THROTTLE_MPS2, _FULL_BRAKE_MPS2, _LEARNING_PER_S = 4.0, 8.0, 2.0
_STANDING_MPS = 0.1
_STACK_GRACE_S = 5.0


class StackFailedError(Exception):
    """The system under test crashed or hung after it had begun to drive."""


class Stage:
    """Hairpin alone ticks the world."""

    def __init__(
        self, world: Any, traffic: Any, scene: Scene, order: dict[str, Any], folder: Path, reporter: Reporter
    ) -> None:
        self.world, self.traffic, self.scene, self.order = world, traffic, scene, order
        self.folder, self.reporter = folder, reporter
        self.hero = scene.vehicles["hero"]
        self._frame: int | None = None

    def tick(self) -> Any:
        frame = self.world.tick()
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
        waypoints = stage.scene.route.waypoints
        traffic.set_path(
            hero, [waypoint.transform.location for waypoint in [*waypoints[3:-1:3], waypoints[-1]]]
        )

    def step(self, snapshot: Any) -> None:
        """The Traffic Manager acts on each tick."""


class FunctionDriver:
    """The function has a process of its own, so its crash or hang can be told from the rig's."""

    def __init__(self, stage: Stage, meter: Meter, tidy: ExitStack) -> None:
        self._stage, self._meter = stage, meter
        wheels = stage.hero.get_physics_control().wheels
        self._lock = math.radians(wheels[0].max_steer_angle)
        self._perception = Perception(stage.scene, meter, stage.order, _DECISION_S)
        self._every = max(round(_DECISION_S / stage.order["step_s"]), 1)
        self._wanted = (0.0, 0.0)
        self._speed, self._shortfall = 0.0, 0.0
        self._child = tidy.enter_context(
            closing(Child(driver_host.__name__, Path.cwd(), driver_host.GRACE_S))
        )
        try:
            self._ask(stage.order["function"], stage.order["startup_s"])
        except StackFailedError as failed:
            raise StagingError(str(failed)) from None

    def step(self, snapshot: Any) -> None:
        if (self._meter.steps - 1) % self._every == 0:
            self._wanted = self._ask(self._perception.observe(snapshot), self._stage.order["stack_stall_s"])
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

    def _ask(self, message: Any, limit_s: float) -> Any:
        self._child.send(message)
        try:
            answer = self._child.receive(limit_s)
        except TimeoutError:
            raise StackFailedError(f"the driver gave no answer for {limit_s:g} s") from None
        except ChildGoneError as gone:
            raise StackFailedError(f"the driver's process {gone}") from None
        if isinstance(answer, str):
            raise StackFailedError(answer)
        return answer


class StackDriver:
    """The world runs at a steady pace, or in lockstep with the stack. The traffic waits until it drives."""

    def __init__(self, stage: Stage, tidy: ExitStack) -> None:
        self._stage, order = stage, stage.order
        task = {
            "hero_id": stage.hero.id,
            "goal": order["goal"],
            "route": stage.scene.route.points,
            "target_speed_mps": order["speed_kmh"] / 3.6,
            **{key: order[key] for key in ("host", "port", "town", "seed", "step_s", "lockstep", "scenario")},
        }
        (task_file := stage.folder / "task.json").write_text(json.dumps(task))
        environment = {"CARLA_HOST": order["host"], "CARLA_PORT": order["port"], "TASK": task_file}
        self._stack = tidy.enter_context(
            Program(
                order["command"],
                environment={f"HAIRPIN_{name}": str(value) for name, value in environment.items()},
                log=stage.folder / "driver.log",
                stop_signal=signal.SIGINT,
                grace_s=_STACK_GRACE_S,
            )
        )
        self._due = time.monotonic()
        self._await_first_control()

    def step(self, snapshot: Any, limit_s: float | None = None) -> None:
        order, stack = self._stage.order, self._stack
        if order["lockstep"]:
            limit_s = limit_s or order["stack_stall_s"]
            stack.write(b"%d\n" % snapshot.frame)
            answer = b"done %d\n" % snapshot.frame
            try:
                Watch(limit_s).until(lambda: answer in stack.stdout.tail or stack.ended, stack.news)
            except SpoiltRunError:
                raise StackFailedError(f"the stack gave no answer for {limit_s:g} s") from None
        else:
            self._due = max(self._due + order["step_s"] / order["pace"], time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
        if stack.ended:
            raise StackFailedError(f"the stack {stack.obituary()}")

    def _await_first_control(self) -> None:
        stage, limit_s = self._stage, self._stage.order["startup_s"]
        deadline = time.monotonic() + limit_s
        try:
            while stage.hero.get_control().throttle <= 0:
                if time.monotonic() > deadline:
                    raise StagingError(f"The stack did not start to drive within {limit_s:g} s.")
                self.step(stage.tick(), limit_s)
        except StackFailedError as failed:
            raise StagingError(f"Before it drove, {failed}") from None
