"""The scenes in which the ego, on a straight road and already at speed, meets one other road user."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ...scenarios.variables import Floats
from .layout import CAR, EGO_HALF_LENGTH, LANE_WIDTH, PEDESTRIAN, Blocks
from .profile import Profile
from .scene import (
    GRAVITY,
    KMH,
    NOBODY,
    Columns,
    Fields,
    OneOf,
    Quantity,
    Scene,
    Seeds,
    actor,
    build_blocks,
    column,
    half_length,
    luck,
)

#: A longer time to collision, or none, is given as this.
LONGEST_TTC_S = 10.0
_AFTERMATH_S = 14.0  # how long a run goes on after the other has begun its move
_STEPS_OUT_AFTER_S = 1.0

_SPEED = Quantity(50, 0, 250)
_ROAD = {"ego_speed_kmh": _SPEED, "friction": Quantity(1, 0.05, 2.5), "visibility_m": Quantity(200, 1, 1000)}
_SIDE = OneOf(("left", "right"))


class Encounter(Scene):
    measures = ("min_distance_m", "min_ttc_s", "impact_speed_kmh", "max_lane_offset_m")
    on_request = ("dawdling_s",)
    encounter = True
    default_driver = "careful"

    @abstractmethod
    def other(self, v: Columns) -> tuple[Fields, Fields]:
        """The other road user, and what it does when."""

    def stage(self, values: Columns, seeds: Seeds, profile: Profile) -> tuple[Blocks, Floats]:
        p = profile.shared
        sight_luck, pace_luck = luck(seeds, 2)
        other, script = self.other(values)
        speed = values["ego_speed_kmh"] * KMH
        world = {
            "speed": speed,
            "target_speed": speed,
            "expected_speed": speed,
            "grip": values["friction"] * GRAVITY,
            "visibility": values["visibility_m"],
            "left_edge": 2 * LANE_WIDTH,
            "right_edge": -2 * LANE_WIDTH,
            "time_limit": script.get("brake_at", script.get("cross_at")) + _AFTERMATH_S,
            **script,
        }
        other = {**other, "sight": values["visibility_m"] * (1 + p["range_spread"] * sight_luck)}
        pace = np.median(profile.route_columns["pace"]) * (1 + p["pace_spread"] * pace_luck)
        return build_blocks(seeds, p, world, (other, NOBODY, NOBODY)), pace

    def read(self, blocks: Blocks, pace: Floats, profile: Profile) -> dict[str, Floats]:
        hit = column(blocks, "contacts") > 0
        # A car in the wall gets no farther, for as long as the run would have lasted.
        wrecked_s = column(blocks, "left_road") * (column(blocks, "time_limit") - column(blocks, "end_time"))
        return {
            "min_distance_m": np.where(hit, 0.0, np.sqrt(column(blocks, "clearance2"))),
            "min_ttc_s": np.where(hit, 0.0, np.minimum(column(blocks, "time_to_collision"), LONGEST_TTC_S)),
            "impact_speed_kmh": column(blocks, "impact_speed") / KMH,
            "max_lane_offset_m": column(blocks, "max_offset"),
            "dawdling_s": np.round(column(blocks, "dawdling") + np.maximum(wrecked_s, 0), 1),
            "duration_s": profile.shared["startup_s"] + pace * column(blocks, "end_time"),
        }

    def conditions(self, values: Mapping[str, float]) -> dict[str, float | str]:
        return {"visibility_m": values["visibility_m"]}


class LeadBraking(Encounter):
    name = "lead-braking"
    focus_name = "lead"
    variables: ClassVar = {
        **_ROAD,
        "lead_speed_kmh": _SPEED,
        "gap_m": Quantity(30, 0.1, 1000),
        "brake_after_s": Quantity(2, 0, 60),
        "lead_braking_mps2": Quantity(6, 0, 20),
    }

    def other(self, v: Columns) -> tuple[Fields, Fields]:
        speed = v["lead_speed_kmh"] * KMH
        lead = actor(CAR, _ahead(v["gap_m"], CAR), 0.0, actor_speed=speed, cruise=speed)
        rate = np.minimum(v["lead_braking_mps2"], v["friction"] * GRAVITY)
        return lead, {"brake_at": v["brake_after_s"], "brake_rate": rate}


class CutIn(Encounter):
    name = "cut-in"
    focus_name = "cutting in"
    variables: ClassVar = {
        **_ROAD,
        "side": _SIDE,
        "slower_by_kmh": Quantity(20, -100, 250),
        "gap_m": Quantity(20, 0.1, 1000),
        "cut_in_after_s": Quantity(2, 0, 60),
        "lateral_speed_mps": Quantity(1.5, 0, 10),
    }

    def other(self, v: Columns) -> tuple[Fields, Fields]:
        ego_speed = v["ego_speed_kmh"] * KMH
        speed = np.maximum(ego_speed - v["slower_by_kmh"] * KMH, 0)
        # gap_m is the gap when it starts to cut in, if the ego keeps its speed until then.
        s = _ahead(v["gap_m"] + (ego_speed - speed) * v["cut_in_after_s"], CAR)
        car = actor(CAR, s, _leftness(v) * LANE_WIDTH, actor_speed=speed, cruise=speed)
        return car, {"cross_at": v["cut_in_after_s"], "cross_speed": v["lateral_speed_mps"], "cross_to": 0.0}


class Crossing(Encounter):
    name = "crossing"
    focus_name = "pedestrian"
    variables: ClassVar = {
        **_ROAD,
        "side": _SIDE,
        "walking_speed_mps": Quantity(1.4, 0, 10),
        "lead_time_s": Quantity(2.5, 0, 12),
        "kerb_distance_m": Quantity(3, 0, 50),
    }

    def other(self, v: Columns) -> tuple[Fields, Fields]:
        # The pedestrian steps out lead_time_s before an ego that keeps its speed would reach them.
        gap = v["ego_speed_kmh"] * KMH * (v["lead_time_s"] + _STEPS_OUT_AFTER_S)
        walker = actor(PEDESTRIAN, _ahead(gap, PEDESTRIAN), _leftness(v) * v["kerb_distance_m"])
        far_side = -_leftness(v) * 2 * LANE_WIDTH
        return walker, {
            "cross_at": _STEPS_OUT_AFTER_S,
            "cross_speed": v["walking_speed_mps"],
            "cross_to": far_side,
        }


def _ahead(gap: Floats, kind: int) -> Floats:
    return gap + float(EGO_HALF_LENGTH) + half_length(kind)


def _leftness(v: Columns) -> Floats:
    return 1 - 2 * v["side"]
