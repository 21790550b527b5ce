"""The scene of the `driving` space: the 24 routes of the Pylot rig, with that rig's measures."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ...scenarios.variables import Floats
from .dawdling import BRAKING_FOR_SIGHT
from .layout import ARRIVAL_RADIUS, BYSTANDER_SPACING, EGO_HALF_LENGTH, FOCUS, LANE_WIDTH, Blocks
from .profile import Profile
from .scene import (
    ABSENT,
    GRAVITY,
    KMH,
    Columns,
    Fields,
    OneOf,
    Quantity,
    Scene,
    Seeds,
    actor,
    build_blocks,
    column,
    luck,
)

TIMES_OF_DAY = ("noon", "sunset", "night")
WEATHERS = ("clear", "cloudy", "wet", "wet and cloudy", "medium rain", "hard rain", "soft rain")
_DARKNESS = np.array([0, 0.3, 1])
_RAIN = np.array([0, 0, 0, 0, 0.6, 1, 0.3])
_FIRST_WET_WEATHER = 2

# The rig takes these off the distances between middles, and writes NO_ACTOR where there is none.
VEHICLE_ALLOWANCE_M, PEDESTRIAN_ALLOWANCE_M, NO_ACTOR = 3.32, 1.2, 1000.0
_SIGN_AT_M = 10.0
_JUNCTION_DEPTH_M = 20.0
_WIDEST_VERGE_M = 6.5
_CLEAR_VIEW_M = 150.0
# A driver gets this many times as long as the route takes at the speed that its target, its lead and
# its sight allow, and some seconds for pulling away.
_LEEWAY, _SPARE_S, _LONGEST_S = 1.5, 10.0, 300.0

_YES_NO = OneOf((0, 1))


def route_number(values: Columns) -> Any:
    """The position in ROUTE_NAMES. Away from a junction, the driving task means nothing."""
    kind, road = values["road_type"], values["road_ID"]
    return np.where(kind < 3, 4 * kind + road, 12 + 3 * road + values["driving_task"]).astype(np.intp)


def kind_of_lead(values: Columns) -> Floats:
    """0 for none, 1 for a car and 2 for a two-wheeler."""
    return values["vehicle_in_front"] * (1 + values["vehicle_in_front_two_wheeled"])


class Driving(Scene):
    name = "driving"
    variables: ClassVar = {
        "road_type": OneOf((0, 1, 2, 3)),
        "road_ID": OneOf((0, 1, 2, 3)),
        "driving_task": OneOf((0, 1, 2)),
        "scenario_length": OneOf((0,)),
        "vehicle_in_front": _YES_NO,
        "vehicle_in_adjacent_lane": _YES_NO,
        "vehicle_in_opposite_lane": _YES_NO,
        "vehicle_in_front_two_wheeled": _YES_NO,
        "vehicle_in_adjacent_two_wheeled": _YES_NO,
        "vehicle_in_opposite_two_wheeled": _YES_NO,
        "time_of_day": OneOf(tuple(range(len(TIMES_OF_DAY)))),
        "weather": OneOf(tuple(range(len(WEATHERS)))),
        "pedestrian": _YES_NO,
        "vehicle_target_speed": Quantity(30, 0, 200),
        "presence_of_trees": _YES_NO,  # scenery, which changes nothing on the road
        "presence_of_buildings": _YES_NO,
    }
    measures = (
        "max_dist_center_of_the_lane",
        "min_dist_with_other_vehicles",
        "min_dist_with_pedestrians",
        "min_dist_static_obstacles",
        "dist_traveled",
        "red_light",
    )
    needs_the_end = ("dist_traveled",)
    encounter = False
    default_driver = "pylot"
    focus_name = "lead"

    def likeness(self, values: Columns) -> Floats:
        return (route_number(values) * 3 + kind_of_lead(values)) * 1000 + values["vehicle_target_speed"]

    def stage(self, values: Columns, seeds: Seeds, profile: Profile) -> tuple[Blocks, Floats]:
        route = route_number(values)
        own = {name: by_route[route] for name, by_route in profile.route_columns.items()}
        # A calibration tries other parameters in each world, and passes them with the variables.
        p: Fields = {**profile.shared, **own, **values}
        sight_luck, wait_luck, speed_luck, light_luck, pace_luck = luck(seeds, 5)

        weather = p["weather"].astype(np.intp)
        friction: Any = np.where(weather >= _FIRST_WET_WEATHER, p["wet_friction"], p["dry_friction"])
        sight = p["range_m"]
        sight = sight * (1 - (1 - p["night_visibility"]) * _DARKNESS[p["time_of_day"].astype(np.intp)])
        sight = sight * (1 - (1 - p["rain_visibility"]) * _RAIN[weather])
        two_wheeler_share = p["two_wheeler_visibility"] * p["contrast"]
        pace = p["pace"] * (1 + p["lead_load"] * p["vehicle_in_front"]) * (1 + p["pace_spread"] * pace_luck)
        world = {
            **_road(p),
            "grip": GRAVITY * friction,
            "red_from": p["red_from_s"] + p["light_spread_s"] * light_luck,
            "red_until": p["red_until_s"] + p["light_spread_s"] * light_luck,
            "time_limit": (p["time_limit_s"] - p["startup_s"]) / pace,
            "target_speed": p["vehicle_target_speed"] * KMH,
            "visibility": sight * np.minimum(two_wheeler_share, 1),
        }
        sight = sight * (1 + p["range_spread"] * sight_luck)

        def vehicle(present: Floats, two_wheeled: Any, s: Floats, d: Any, line: Floats) -> Fields:
            def by_kind(ending: str) -> Any:
                return np.where(two_wheeled, p[f"two_wheeler_{ending}"], p[f"car_{ending}"])

            return actor(
                two_wheeled,
                np.where(present, s, ABSENT),
                d,
                sight=sight * np.where(two_wheeled, two_wheeler_share, 1),
                start_at=by_kind("wait_s") + p["wait_spread_s"] * wait_luck,
                pull=by_kind("pull_mps2"),
                cruise=by_kind("speed_kmh") * KMH * (1 + p["speed_spread"] * speed_luck),
                line=line,
            )

        line, gap = world["stop_line"], p["gap_m"]
        lead = vehicle(p["vehicle_in_front"], p["vehicle_in_front_two_wheeled"], gap, 0.0, line)
        has_adjacent = p["vehicle_in_adjacent_lane"] * (p["lanes"] - 1)
        adjacent = vehicle(has_adjacent, p["vehicle_in_adjacent_two_wheeled"], gap, LANE_WIDTH, line)
        oncoming = vehicle(
            p["vehicle_in_opposite_lane"],
            p["vehicle_in_opposite_two_wheeled"],
            p["length_m"],
            p["lanes"] * LANE_WIDTH,
            line + _JUNCTION_DEPTH_M,
        )
        return build_blocks(seeds, p, world, (lead, adjacent, oncoming)), pace

    def give_time(self, blocks: Blocks) -> None:
        """The rig's wall clock cuts some routes off after 20 simulated seconds, before their light turns green."""
        has_lead = blocks["actor_s"][:, FOCUS] < ABSENT
        speed = np.minimum(blocks["target_speed"], np.where(has_lead, blocks["cruise"][:, FOCUS], np.inf))
        in_sight = np.maximum(blocks["visibility"] - 2 * EGO_HALF_LENGTH, 1)
        speed = np.minimum(speed, np.sqrt(2 * BRAKING_FOR_SIGHT * in_sight))
        waiting = np.maximum(blocks["red_until"], 0) + has_lead * blocks["start_at"][:, FOCUS]
        needed = waiting + _LEEWAY * blocks["goal_s"] / np.maximum(speed, 0.1) + _SPARE_S
        blocks["time_limit"] = np.maximum(blocks["time_limit"], np.minimum(needed, _LONGEST_S))

    def plain_sight(self, blocks: Blocks, profile: Profile) -> Floats:
        """These roads have no fog: the short range is the stack's own. Night and rain take their share of any."""
        return blocks["visibility"] * max(_CLEAR_VIEW_M / profile.shared["range_m"], 1)

    def read(self, blocks: Blocks, pace: Floats, profile: Profile) -> dict[str, Floats]:
        def distance(name: str) -> Floats:
            return np.sqrt(column(blocks, f"{name}2"))

        has_lead = column(blocks, "actor_s", FOCUS) < ABSENT
        to_lead = np.where(has_lead, distance("focus_distance") - VEHICLE_ALLOWANCE_M, NO_ACTOR)
        nearest, farthest = (distance(name) - ARRIVAL_RADIUS for name in ("goal_nearest", "goal_farthest"))
        limit = profile.shared["time_limit_s"]
        taken = np.minimum(profile.shared["startup_s"] + pace * column(blocks, "end_time"), limit)
        return {
            "max_dist_center_of_the_lane": column(blocks, "max_offset"),
            "min_dist_with_other_vehicles": np.where(column(blocks, "contacts"), 0.0, to_lead),
            "min_dist_with_pedestrians": np.minimum(distance("bystander_distance"), NO_ACTOR)
            - PEDESTRIAN_ALLOWANCE_M,
            "min_dist_static_obstacles": np.where(
                column(blocks, "left_road"), 0.0, distance("sign_distance")
            ),
            "dist_traveled": (farthest - np.maximum(nearest, 0)) / farthest,
            "red_light": column(blocks, "ran_red"),
            "impact_speed_mps": column(blocks, "impact_speed"),  # only a calibration reads it
            # A wreck stays where it is until the rig gives up.
            "duration_s": np.where(nearest <= 0, taken, limit),
        }

    def conditions(self, values: Mapping[str, float]) -> dict[str, float | str]:
        return {
            "time_of_day": TIMES_OF_DAY[int(values["time_of_day"])],
            "weather": WEATHERS[int(values["weather"])],
        }


def _road(p: Fields) -> Fields:
    turn = np.sign(p["bend_deg"])
    bend_start = np.where(turn, p["bend_at_m"], p["length_m"])
    return {
        "bend_start": bend_start,
        "bend_length": np.abs(p["bend_deg"]) * (np.pi / 180) * p["bend_radius_m"],
        "bend_radius": turn * p["bend_radius_m"],
        "curvature": turn / p["bend_radius_m"],
        "left_edge": (p["lanes"] + 1) * LANE_WIDTH,
        "right_edge": -np.minimum(p["pavement_m"] + 1.5, _WIDEST_VERGE_M),
        "stop_line": p["light_at_m"],
        "goal_s": p["length_m"],
        "sign_x": _SIGN_AT_M,
        "sign_y": -p["sign_m"],
        "bystanders_y": np.where(p["pedestrian"], -p["pavement_m"], -ABSENT),
        "last_bystander_x": np.minimum(bend_start, p["length_m"]) // BYSTANDER_SPACING * BYSTANDER_SPACING,
    }
