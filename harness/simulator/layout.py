"""How worlds lie in memory, and the constants of the simulated world.

A block holds `WIDTH` worlds, field by field: `w.speed[i]` is the ego's speed in world `i`. One field of
a block fills four vector registers, or is one coalesced read of a GPU warp.

Positions are `s`, metres along the route, and `d`, metres to the left of the middle of the ego's lane.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arithmetic import F

WIDTH = 32
STEP_S = 0.1
DT = F(STEP_S)
TO_THE_END = (0, 2**31)  # a range of steps

#: The other road users. FOCUS is the one that the scenario is about: the lead vehicle, the car that
#: cuts in, or the pedestrian who crosses.
FOCUS, ADJACENT, ONCOMING = 0, 1, 2
ACTORS = 3
CAR, TWO_WHEELER, PEDESTRIAN = 0, 1, 2
GREEN, AMBER, RED = 0, 1, 2
KINDS, COLOURS = ("car", "two_wheeler", "pedestrian"), ("green", "amber", "red")
PYLOT_DRIVER, CAREFUL_DRIVER, OWN_DRIVER, IDEAL_DRIVER, HUMAN_DRIVER = range(5)

LANE_WIDTH = F(3.5)
EGO_HALF_LENGTH, EGO_HALF_WIDTH = F(2.45), F(1.06)  # the rig's Lincoln MKZ
EGO_MASS = F(1700)
WHEELBASE = F(2.85)
MAX_STEERING = F(0.6)
AMBER_S = F(3)
BYSTANDER_SPACING = F(10)
#: The rig ends a run this far from the goal, in a straight line.
ARRIVAL_RADIUS = F(10.8)

MAX_DELAY_S = 3.0
FRAMES = round(MAX_DELAY_S / STEP_S) + 2

_ROUTE = (
    "bend_start",  # a straight, one arc, and a straight
    "bend_length",
    "curvature",  # positive to the left
    "bend_radius",
    "left_edge",  # beyond the edges stand walls and fences
    "right_edge",
    "grip",  # the most acceleration that the tyres can pass on
    "stop_line",
    "red_from",
    "red_until",
    "goal_s",
    "goal_x",
    "goal_y",
    "sign_x",
    "sign_y",
    "bystanders_y",  # pedestrians who stand along the first straight
    "last_bystander_x",
    "time_limit",
)
_EGO = (
    "target_speed",
    "engine",  # the most acceleration
    "brakes",  # the most deceleration
    "crash_swerve",  # radians for each m/s of an impact
    "visibility",  # how far the driver can count on seeing
    "range_noise",  # of a perceived distance, as a share of it
    "standoff",
    "slowing_distance",
    "responsiveness",
    "pedal_share",
    "preview",
    "cornering",
    "recalled_speed",  # of the focus, as the human driver saw it a step ago
    "expected_speed",  # of a timid driver in its place
    "s",
    "d",
    "speed",
    "yaw_sin",  # of the heading against the road's
    "yaw_cos",
    "wanted_acceleration",
    "wanted_curvature",
    "acceleration",
    "driven_curvature",
    "travel",  # metres in this step
    "last_s",
    "last_d",
    "contact_share",  # of this step; above 1 without a contact
)
_SCRIPT = ("brake_at", "brake_rate", "cross_at", "cross_speed", "cross_to", "drift", "traffic_braking")
_ACTOR = (
    "kind",
    "half_length",
    "half_width",
    "mass",
    "sight",  # how far away the ego's perception makes it out
    "start_at",
    "pull",  # its acceleration
    "cruise",
    "line",  # where it stops for the light
    "actor_s",
    "actor_d",
    "actor_speed",
    "actor_last_s",
    "actor_last_d",
    "seen_ahead",  # FAR while it is not seen
    "seen_d",
    "seen_speed",
    "seen_drift",
)
_RESULTS = (
    "end_time",
    "max_offset",
    "focus_distance2",  # a 2 marks the square of a distance
    "bystander_distance2",
    "sign_distance2",
    "goal_nearest2",
    "goal_farthest2",
    "clearance2",
    "time_to_collision",
    "impact_speed",
    "dawdling",  # seconds
)
_COUNTS = (
    "running",
    "close",
    "contacts",
    "first_hit",
    "last_hit",
    "left_road",
    "ran_red",
    "seen_light",
    "alarmed",
    "driver_failed",
)

BLOCK = np.dtype(
    [(name, np.float32, (WIDTH,)) for name in (*_ROUTE, *_EGO, *_SCRIPT, *_RESULTS)]
    + [(name, np.float32, (ACTORS, WIDTH)) for name in _ACTOR]
    + [(name, np.int32, (WIDTH,)) for name in _COUNTS]
    + [("bits", np.uint32, (WIDTH,))],
    align=True,
)
#: What the sensors took in at one step. A ring of them delays perception.
FRAME = np.dtype([(name, np.float32, (ACTORS, WIDTH)) for name in ("ahead", "d", "speed")], align=True)

Block = Any  # one record of BLOCK
Frame = Any  # one record of FRAME
Blocks = NDArray[np.void]
Frames = NDArray[np.void]


class Rules(NamedTuple):
    """What all worlds of a batch share."""

    delay_s: np.float32
    driver: int
    encounter: bool  # which measures; an encounter also ends at the first contact
