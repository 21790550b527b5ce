"""A car cuts in ahead of CommonRoad's reactive planner, and brakes. The planner expects it to keep its velocity."""

from functools import partial

import numpy as np
from commonroad.scenario.scenario import Lanelet, Scenario
from commonroad_clcs.config import CLCSParams
from commonroad_dc.boundary.boundary import create_road_boundary_obstacle
from commonroad_dc.pycrcc import RectOBB, TimeVariantCollisionObject
from commonroad_rp.reactive_planner import CoordinateSystem, ReactivePlanner, ReactivePlannerState
from commonroad_rp.utility.config import ReactivePlannerConfiguration

STEP_S, REPLAN_STEPS, BRAKING_MPS2, LENGTH, WIDTH = 0.1, 5, 8.0, 4.508, 1.61
TIMES = np.arange(60) * STEP_S
LEFT, MIDDLE, RIGHT, EGO_LANE = (np.linspace([-20, y], [300, y], 33) for y in (5.25, 1.75, -1.75, 0))
CONFIG = ReactivePlannerConfiguration()
CONFIG.debug.multiproc, CONFIG.debug.logging_level = False, "ERROR"
CONFIG.planning.time_steps_computation = 20  # its default horizon of 6 s takes many times as long
CONFIG.scenario = Scenario(STEP_S)
CONFIG.scenario.add_objects(Lanelet(LEFT, MIDDLE, RIGHT, lanelet_id=1))
KERBS, BOX = create_road_boundary_obstacle(CONFIG.scenario)[1], partial(RectOBB, LENGTH / 2, WIDTH / 2)
FRAME = CoordinateSystem(EGO_LANE, clcs_params=CLCSParams())


def drive(given: dict) -> dict:
    speeds = np.maximum(0, given["other_mps"] - given["braking_mps2"] * TIMES)
    xs = LENGTH + given["gap_m"] + (np.cumsum(speeds) - speeds[0]) * STEP_S
    ys = 1.75 + 1.75 * np.cos(np.pi * np.minimum(1, TIMES / given["lane_change_s"]))
    planner, boxes = ReactivePlanner(CONFIG), []
    ego = ReactivePlannerState(0, np.array([-CONFIG.vehicle.wb_rear_axle, 0]), 0, given["ego_mps"], 0, 0, 0)
    for step in range(len(TIMES)):
        if step % REPLAN_STEPS == 0:
            expected, drift = TimeVariantCollisionObject(step), np.gradient(ys, STEP_S)[step]
            for ahead_s in TIMES[: planner.N + 1]:
                x, y = xs[step] + speeds[step] * ahead_s, max(0, ys[step] + drift * ahead_s)
                expected.append_obstacle(BOX(0, x, y))
            planner.set_collision_checker(CONFIG.scenario, road_boundary_obstacle=KERBS)
            planner.collision_checker.add_collision_object(expected)
            planner.reset(None, ego, None, planner.collision_checker, FRAME)
            planner.set_desired_velocity(given["ego_mps"], max(ego.velocity, 1e-6))
            plan = planner.plan()
        boxes.append((ego.orientation, *ego.shift_state_to_center(ego, CONFIG.vehicle.wb_rear_axle).position))
        if BOX(*boxes[-1]).collide(BOX(0, xs[step], ys[step])):
            break
        ego = plan[0].state_list[step % REPLAN_STEPS + 1] if plan else braked(ego)
    size, (heading, x, y), n = {"length": LENGTH, "width": WIDTH}, np.transpose(boxes), len(boxes)
    actors = {"ego": {"x": x, "y": y, "heading": heading, **size}}
    actors["other"] = {"x": xs[:n], "y": ys[:n], "heading": 0, **size}
    trace = {"time_s": TIMES[:n], "actors": actors, "road": {"points": MIDDLE, "lanes": 2, "width": 7}}
    return {"trace": trace, "signature": "on a plan" if plan else "without a plan"}


def braked(ego: ReactivePlannerState) -> ReactivePlannerState:
    """Where the planner finds no plan, the car brakes hard in a straight line."""
    speed = max(0, ego.velocity - BRAKING_MPS2 * STEP_S)
    place = ego.position + speed * STEP_S * np.array([np.cos(ego.orientation), np.sin(ego.orientation)])
    acceleration = (speed - ego.velocity) / STEP_S
    return ReactivePlannerState(ego.time_step + 1, place, 0, speed, ego.orientation, acceleration, 0)
