"""What a user's driver is given at each step, on any backend that takes one.

Positions and velocities are in the ego's frame: from its middle, x forward and y to the left.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # a driver's interpreter may lack NumPy
    from ...scenarios.variables import Floats

PATH_POINTS = 30
PATH_SPACING_M = 2.0
MEMORY_SIZE = 64


class Actor(NamedTuple):
    """Another road user as perceived: late, and with noise."""

    id: int  # the same throughout a run
    kind: str  # "car", "two_wheeler" or "pedestrian"
    x: float
    y: float
    vx: float  # over the ground, not against the ego
    vy: float
    length: float
    width: float
    ahead: float  # metres along the route, middle to middle
    lane_offset: float  # metres to the left of the route


class Observation(NamedTuple):
    time: float
    dt: float
    speed: float
    target_speed: float
    lane_offset: float  # metres to the left of the route
    heading_error: float  # radians to the left of the route's heading
    length: float
    width: float
    wheelbase: float
    visibility: float  # how far perception can be counted on
    path: Floats  # PATH_POINTS rows of x, y along the route, from the point beside the ego
    actors: list[Actor]
    light: str  # "none", "green", "amber" or "red"
    light_distance: float  # from the front bumper to the stop line; infinite with "none"
