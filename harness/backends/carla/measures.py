"""The six measures of a run, from its steps and events, as the paper's rig reduces them."""

from collections.abc import Collection, Sequence

from ...process.watch import SpoiltRunError

_AFTER_LANE_INVASION_M = 1.5


def six_measures(steps: Sequence[Sequence[float]], events: Collection[str]) -> dict[str, float]:
    """A step holds the distances from the lane's middle, the lead, a pedestrian, a fixture and the goal."""
    if not steps:
        raise SpoiltRunError("the run logged no step")
    centre, vehicle, pedestrian, fixture, to_go = zip(*steps, strict=True)
    farthest = max(to_go)
    return {
        "max_dist_center_of_the_lane": _AFTER_LANE_INVASION_M if "lane" in events else max(centre),
        "min_dist_with_other_vehicles": 0.0 if "vehicle" in events else min(vehicle),
        "min_dist_with_pedestrians": 0.0 if "walker" in events else min(pedestrian),
        "min_dist_static_obstacles": 0.0 if "static" in events else min(fixture),
        "dist_traveled": (farthest - max(min(to_go), 0.0)) / farthest if farthest > 0 else 1.0,
        "red_light": float("red_light" in events),
    }
