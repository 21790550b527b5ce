"""A test that ran in CARLA, staged from what its try kept: the town, the route, and how the others moved."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.trace import Track
from ....scenarios.variables import Scenario
from ...backends.carla.orders import sky_of
from ...backends.carla.town import TownBackend, kept_town, read_result, stored_order
from ...backends.logs import kept_folder
from .stagings import Staging, Town

_ROUTE_POINTS_APART = 5  # of 2 m each


def in_its_town(runs: Path, scenario: Scenario, seed: int) -> Staging:
    kept = kept_folder(runs, scenario, seed)
    trace = kept and TownBackend.kept_trace(kept)
    if not (kept and trace):
        raise InputError("its run in CARLA has left no frames, so where it drove is not known.")
    order, result = stored_order(kept), read_result(kept)
    models: dict[str, str] = {}
    heights, standing = {}, 0
    for number, (role, _, _, _, *model) in enumerate(result["actors"]):
        standing += role == "pedestrian"
        name = {"hero": "ego", "pedestrian": f"bystander {standing}"}.get(role, role)
        poses = [frame[1][number] for frame in result["frames"]]
        # Hairpin 0.1.0 kept neither heights nor models.
        heights[name] = np.array([pose[4] if pose and len(pose) > 4 else 0.0 for pose in poses])
        models |= {name: model[0]} if model else {}

    goal_x, goal_y, goal_z = order["goal"]
    points = np.array(result["route"])
    last = int(np.hypot(*(points - (goal_x, goal_y)).T).argmin())
    picked = [*range(0, last, _ROUTE_POINTS_APART), last]
    rising = np.interp(picked, [0, last], [heights["ego"][0], goal_z])
    route = np.column_stack([points[picked] * (1, -1), rising])
    town = Town(order["town"], kept_town(kept), route, heights, models, tuple(result.get("light_ids", ())))
    conditions = {**trace.conditions, "weather": sky_of(scenario)}
    actors = tuple(_while_present(track) for track in trace.actors if np.isfinite(track.x[0]))
    trace = replace(trace, conditions=conditions, actors=actors)
    return Staging(trace, order["speed_kmh"] / 3.6, time_limit_s=order["drive_s"], town=town)


def _while_present(track: Track) -> Track:
    """CARLA removes a vehicle that is stuck for long."""
    there = np.isfinite(track.x)
    return replace(
        track,
        x=track.x[there],
        y=track.y[there],
        heading=track.heading[there],
        speed_mps=track.speed_mps[there],
    )
