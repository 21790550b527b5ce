"""`--driver command:` on CARLA: the user's whole stack, which reaches the server by itself."""

import json
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ...drivers.command import Stack, StackFailedError
from .in_container.meter import Meter
from .in_container.route import StackSetUpError
from .stage import Stage

_STANDING_MPS = 0.1
_LINES_KEPT = 20


class StackDriver:
    """The world runs at a steady pace, or in lockstep with the stack. The traffic waits until it drives."""

    def __init__(self, stage: Stage, meter: Meter, tidy: ExitStack) -> None:
        self._stage, self._meter, order = stage, meter, stage.order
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
        tidy.callback(_keep_last_lines, stage.folder)
        self._control: Any = None
        self._alive_at, self._printed, self._frames_since = math.inf, 0, 0
        deadline = time.monotonic() + order["startup_s"]
        if order["lockstep"]:  # a client that joins gets no state before the next tick
            self._await(lambda: stack.in_step, deadline, "print the line `ready`")
        self._await(lambda: stage.hero.get_control().throttle > 0, deadline, "start to drive")

    def step(self, snapshot: Any) -> None:
        self._stack.await_frame(snapshot.frame, self._stage.order["stack_stall_s"])
        if not self._stack.in_step:
            self._require_life(snapshot)

    def at_time_limit(self) -> None:
        """A stack that hung late in the run has not been silent for long enough yet. So wait and see."""
        while self._frames_since:
            self.step(self._stage.tick())

    def _await(self, condition: Callable[[], bool], deadline: float, what: str) -> None:
        limit_s = self._stage.order["startup_s"]
        while not condition():
            if time.monotonic() > deadline:
                raise StackSetUpError(f"The stack did not {what} within {limit_s:g} s.")
            try:
                self._stack.await_frame(self._stage.tick().frame, limit_s)
            except StackFailedError as failed:
                if self._stack.in_step:  # it had started, and was given this scene
                    raise
                raise StackSetUpError(f"Before it drove, {failed}") from None

    def _require_life(self, snapshot: Any) -> None:
        """The server goes on applying the last control, so a hang shows only in that it never changes."""
        order, control = self._stage.order, self._stage.hero.get_control()
        pedals_and_wheel = (control.throttle, control.brake, control.steer, control.hand_brake)
        stands = snapshot.find(self._stage.hero.id).get_velocity().length() < _STANDING_MPS
        if (
            pedals_and_wheel != self._control
            or self._stack.has_said(b"alive", since=self._printed)
            or (stands and self._meter.has_cause_to_wait())
        ):
            self._control, self._printed = pedals_and_wheel, self._stack.printed
            self._alive_at, self._frames_since = time.monotonic(), 0
            return
        self._frames_since += 1
        if (
            min(time.monotonic() - self._alive_at, self._frames_since * order["step_s"])
            > order["stack_stall_s"]
        ):
            raise StackFailedError(f"the stack left its controls unchanged for {order['stack_stall_s']:g} s")


def _keep_last_lines(folder: Path) -> None:
    """What a stack prints as Hairpin stops it would hide what it was doing."""
    lines = (folder / "driver.log").read_bytes().splitlines(keepends=True)
    (folder / "driver-last.log").write_bytes(b"".join(lines[-_LINES_KEPT:]))
