"""A driver of your own: the Intelligent Driver Model for speed, and pure pursuit for steering.

    hairpin run --space cut-in --driver python:examples/driver.py:drive

It has a flaw for Hairpin to find: it heeds another road user only once that one is in its lane.
"""

import math

import numpy as np

from hairpin.harness.simulator.observation import Observation

ACCELERATION, COMFORTABLE_BRAKING, CORNERING = 2.0, 3.0, 3.0  # m/s²
HEADWAY_S, STANDOFF_M = 1.5, 3.0
GAP, SPEED, KNOWN_UNTIL = 0, 1, 2  # places in memory


def drive(seen: Observation, memory: np.ndarray) -> tuple[float, float]:
    """Returns the acceleration in m/s², and the steering angle in radians, positive to the left."""
    # Perception flickers at the limit of its range, so keep the last obstacle in mind for a second.
    memory[GAP] += (memory[SPEED] - seen.speed) * seen.dt
    nearest = math.inf
    for actor in seen.actors:
        gap = actor.ahead - (actor.length + seen.length) / 2
        if (
            actor.ahead > 0
            and gap < nearest
            and abs(actor.lane_offset) < (actor.width + seen.width) / 2 + 0.3
        ):
            nearest = gap
            memory[GAP], memory[SPEED], memory[KNOWN_UNTIL] = gap, actor.vx, seen.time + 1.0

    bend = abs(pursue(seen.path[8])) + 1e-6
    wanted = max(min(seen.target_speed, math.sqrt(CORNERING / bend)), 0.1)
    acceleration = ACCELERATION * (1 - (seen.speed / wanted) ** 4)
    if seen.time < memory[KNOWN_UNTIL]:
        acceleration -= braking_for(memory[GAP], seen.speed, memory[SPEED])
    can_stop = seen.speed * seen.speed < 4 * COMFORTABLE_BRAKING * seen.light_distance
    if seen.light in ("amber", "red") and can_stop:
        acceleration -= braking_for(seen.light_distance, seen.speed, 0.0)

    aim = seen.path[min(2 + int(seen.speed / 5), len(seen.path) - 1)]
    return acceleration, math.atan(seen.wheelbase * pursue(aim))


def braking_for(gap: float, speed: float, other_speed: float) -> float:
    closing = speed * (speed - other_speed) / (2 * math.sqrt(ACCELERATION * COMFORTABLE_BRAKING))
    crowding = (STANDOFF_M + max(speed * HEADWAY_S + closing, 0.0)) / max(gap, 0.1)
    return ACCELERATION * crowding * crowding


def pursue(point: np.ndarray) -> float:
    """The curvature of the arc that leads to a point."""
    return 2 * point[1] / (point[0] * point[0] + point[1] * point[1])
