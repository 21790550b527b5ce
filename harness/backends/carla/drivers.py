"""How each kind of driver gets at the hero's wheel: CARLA's autopilot, the user's function, or their stack."""

from contextlib import ExitStack
from typing import Any, Protocol

from .in_container.meter import Meter
from .in_container.route import StagingError
from .outside_stack import StackDriver
from .stage import Stage

_LOST_M = 5.5  # farther from the route than the next lane is


class Driver(Protocol):
    def step(self, snapshot: Any) -> None: ...

    def at_time_limit(self) -> None:
        """A last chance to find that the stack has failed."""


def driver_for(stage: Stage, meter: Meter, traffic: Any, tidy: ExitStack) -> Driver:
    """Returns once the driver is at the wheel."""
    if stage.order["function"]:
        from .function_driver import (
            FunctionDriver,
        )  # brings NumPy, which would double the start of other runs

        return FunctionDriver(stage, meter, tidy)
    return StackDriver(stage, meter, tidy) if stage.order["command"] else Autopilot(stage, meter, traffic)


class Autopilot:
    """The Traffic Manager acts on each tick."""

    def __init__(self, stage: Stage, meter: Meter, traffic: Any) -> None:
        self._meter, hero = meter, stage.hero
        hero.set_autopilot(True, stage.order["traffic_port"])
        traffic.auto_lane_change(hero, False)
        traffic.set_desired_speed(hero, stage.order["speed_kmh"])
        traffic.set_path(hero, [post.transform.location for post in stage.cast.route.signposts()])

    def step(self, snapshot: Any) -> None:
        if self._meter.off_route_m > _LOST_M:
            raise StagingError("CARLA's autopilot has left the route, which says nothing of this scenario.")

    def at_time_limit(self) -> None:
        """It cannot hang unless this process does."""
