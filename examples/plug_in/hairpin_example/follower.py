"""A driver, for `sim` and `carla://` alike: it keeps a time gap to whatever is in its lane."""

from hairpin.harness import Observation

HEADWAY_S, STANDOFF_M = 1.8, 4.0


def drive(seen: Observation) -> tuple[float, float]:
    """Returns the acceleration in m/s², and the steering angle in radians, positive to the left."""
    wanted_mps = seen.target_speed
    for actor in seen.actors:
        if actor.ahead > 0 and abs(actor.lane_offset) < 2.5:
            gap_m = actor.ahead - (actor.length + seen.length) / 2
            wanted_mps = min(wanted_mps, (gap_m - STANDOFF_M) / HEADWAY_S)
    return 2.0 * (wanted_mps - seen.speed), 0.3 * seen.path[2, 1]
