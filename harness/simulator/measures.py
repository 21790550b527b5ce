"""What is measured after each step, and when a run is over. A finished world's results stay as they are."""

import numpy as np

from .arithmetic import HALF, ONE, ZERO, F, Real, clamp, highest, least, lowest, physics
from .geometry import Pose, corner_distance2, first_touch, light_at, place, seen_from
from .layout import (
    ARRIVAL_RADIUS,
    BYSTANDER_SPACING,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    FOCUS,
    RED,
    Block,
)


@physics
def measure_route(w: Block, i: int, time: Real) -> None:
    """The rig's measures, which are distances between the middles of things."""
    ego = place(w, i, w.s[i], w.d[i])
    focus = place(w, i, w.actor_s[FOCUS, i], w.actor_d[FOCUS, i])
    running = w.running[i] != 0

    nearest = F(np.int32(clamp(ego.x, ZERO, w.last_bystander_x[i]) * (ONE / BYSTANDER_SPACING) + HALF))
    to_bystander = _distance2(ego, nearest * BYSTANDER_SPACING, w.bystanders_y[i])
    to_goal = _distance2(ego, w.goal_x[i], w.goal_y[i])
    w.focus_distance2[i] = lowest(w.focus_distance2[i], _distance2(ego, focus.x, focus.y), running)
    w.bystander_distance2[i] = lowest(w.bystander_distance2[i], to_bystander, running)
    w.sign_distance2[i] = lowest(w.sign_distance2[i], _distance2(ego, w.sign_x[i], w.sign_y[i]), running)
    w.goal_nearest2[i] = lowest(w.goal_nearest2[i], to_goal, running)
    w.goal_farthest2[i] = highest(w.goal_farthest2[i], to_goal, running)

    line = w.stop_line[i] - EGO_HALF_LENGTH
    crossed = (w.last_s[i] < line) & (w.s[i] >= line)
    w.ran_red[i] |= np.int32(running & crossed & (light_at(w, i, time) == RED))
    w.time_limit[i] = lowest(w.time_limit[i], time, to_goal < ARRIVAL_RADIUS * ARRIVAL_RADIUS)


@physics
def measure_encounter(w: Block, i: int) -> None:
    """The clearance between the ego's box and the focus's, and their time to collision, on a straight."""
    ego = Pose(w.s[i] - w.actor_s[FOCUS, i], w.d[i] - w.actor_d[FOCUS, i], w.yaw_sin[i], w.yaw_cos[i])
    focus = seen_from(ego, Pose(ZERO, ZERO, ZERO, ONE))
    ego_size, size = (EGO_HALF_LENGTH, EGO_HALF_WIDTH), (w.half_length[FOCUS, i], w.half_width[FOCUS, i])
    clearance2 = least(corner_distance2(ego, ego_size, size), corner_distance2(focus, size, ego_size))

    vx = w.speed[i] * ego.cos - w.actor_speed[FOCUS, i]
    vy = w.speed[i] * ego.sin - w.drift[i]
    running = w.running[i] != 0
    w.clearance2[i] = lowest(w.clearance2[i], clearance2, running)
    w.time_to_collision[i] = lowest(
        w.time_to_collision[i], first_touch(ego, vx, vy, size[0], size[1]), running
    )


@physics
def keep_time(w: Block, i: int, time: Real) -> int:
    """End the run at its time limit or at the road's edge. Returns 1 while it goes on."""
    running = w.running[i] != 0
    off_road = (w.d[i] + EGO_HALF_WIDTH > w.left_edge[i]) | (w.d[i] - EGO_HALF_WIDTH < w.right_edge[i])
    w.left_road[i] |= np.int32(running & off_road)
    w.max_offset[i] = highest(w.max_offset[i], abs(w.d[i]), running)
    w.end_time[i] = highest(w.end_time[i], time, running)
    w.running[i] = np.int32(running & (time < w.time_limit[i]) & (not off_road))
    return w.running[i]


@physics
def _distance2(pose: Pose, x: Real, y: Real) -> Real:
    return (pose.x - x) * (pose.x - x) + (pose.y - y) * (pose.y - y)
