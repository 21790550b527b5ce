"""The route's shape, the traffic light, and boxes that may touch."""

from typing import NamedTuple

from .arithmetic import FAR, HALF, ONE, ZERO, F, Real, clamp, least, most, physics, pick, sine_cosine
from .layout import AMBER, AMBER_S, EGO_HALF_LENGTH, EGO_HALF_WIDTH, GREEN, RED, Block


class Pose(NamedTuple):
    x: Real
    y: Real
    sin: Real
    cos: Real


@physics
def curvature_at(w: Block, i: int, s: Real) -> Real:
    into_bend = s - w.bend_start[i]
    return pick((into_bend >= ZERO) & (into_bend < w.bend_length[i]), w.curvature[i], ZERO)


@physics
def stretch(curvature: Real, d: Real) -> Real:
    """Metres of route that pass for each metre driven at the offset `d`."""
    return ONE / most(ONE - curvature * d, F(0.1))


@physics
def place(w: Block, i: int, s: Real, d: Real) -> Pose:
    """A position on the route as a point in the plane, with the road's heading there."""
    before = least(s, w.bend_start[i])
    within = clamp(s - w.bend_start[i], ZERO, w.bend_length[i])
    beyond = s - before - within
    sin, cos = sine_cosine(within * w.curvature[i])
    radius = w.bend_radius[i]
    x = before + (radius - d) * sin + beyond * cos
    return Pose(x, radius * (ONE - cos) + d * cos + beyond * sin, sin, cos)


@physics
def turned(sin: Real, cos: Real, angle: Real) -> tuple[Real, Real]:
    """A heading after a small turn. The last factor keeps its length at one."""
    turn_cos = ONE - HALF * angle * angle
    turn_sin = angle - F(1 / 6) * angle * angle * angle
    sin, cos = sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin
    rescale = F(1.5) - HALF * (sin * sin + cos * cos)
    return sin * rescale, cos * rescale


@physics
def light_at(w: Block, i: int, time: Real) -> int:
    until_red = w.red_from[i] - time
    return pick((time >= w.red_until[i]) | (until_red > AMBER_S), GREEN, pick(until_red > ZERO, AMBER, RED))


@physics
def _overlap_times(apart: Real, rate: Real, reach: Real) -> tuple[Real, Real]:
    """When `apart + rate * time` comes within `reach` of zero, and when it leaves."""
    slowness = ONE / pick(abs(rate) < F(1e-9), F(1e-9), rate)
    first, second = (-reach - apart) * slowness, (reach - apart) * slowness
    return least(first, second), most(first, second)


@physics
def first_touch(ego: Pose, vx: Real, vy: Real, half_length: Real, half_width: Real) -> Real:
    """When the ego's box first touches a box at the origin, moving at (vx, vy); FAR if never.

    Two boxes touch just while their shadows overlap on all four of their axes.
    """
    sin, cos = abs(ego.sin), abs(ego.cos)
    in1, out1 = _overlap_times(ego.x, vx, half_length + EGO_HALF_LENGTH * cos + EGO_HALF_WIDTH * sin)
    in2, out2 = _overlap_times(ego.y, vy, half_width + EGO_HALF_LENGTH * sin + EGO_HALF_WIDTH * cos)
    in3, out3 = _overlap_times(
        ego.x * ego.cos + ego.y * ego.sin,
        vx * ego.cos + vy * ego.sin,
        EGO_HALF_LENGTH + half_length * cos + half_width * sin,
    )
    in4, out4 = _overlap_times(
        ego.y * ego.cos - ego.x * ego.sin,
        vy * ego.cos - vx * ego.sin,
        EGO_HALF_WIDTH + half_length * sin + half_width * cos,
    )
    start = most(most(most(in1, in2), most(in3, in4)), ZERO)
    return pick(start <= least(least(out1, out2), least(out3, out4)), start, FAR)


@physics
def seen_from(origin: Pose, pose: Pose) -> Pose:
    """`pose` in the frame of `origin`: x forward, y to the left."""
    x, y = pose.x - origin.x, pose.y - origin.y
    return Pose(
        x * origin.cos + y * origin.sin,
        y * origin.cos - x * origin.sin,
        pose.sin * origin.cos - pose.cos * origin.sin,
        pose.cos * origin.cos + pose.sin * origin.sin,
    )


@physics
def ego_pose(w: Block, i: int, s: Real, d: Real) -> Pose:
    road = place(w, i, s, d)
    sin, cos = w.yaw_sin[i], w.yaw_cos[i]
    return Pose(road.x, road.y, road.sin * cos + road.cos * sin, road.cos * cos - road.sin * sin)


@physics
def _outside2(x: Real, y: Real, half_length: Real, half_width: Real) -> Real:
    x, y = most(abs(x) - half_length, ZERO), most(abs(y) - half_width, ZERO)
    return x * x + y * y


@physics
def corner_distance2(box: Pose, size: tuple[Real, Real], other_size: tuple[Real, Real]) -> Real:
    """The squared distance from the nearest corner of `box` to a box at the origin. Sizes are halves."""
    long_x, long_y, wide_x, wide_y = (
        size[0] * box.cos,
        size[0] * box.sin,
        -size[1] * box.sin,
        size[1] * box.cos,
    )
    front_x, front_y, rear_x, rear_y = box.x + long_x, box.y + long_y, box.x - long_x, box.y - long_y
    length, width = other_size
    return least(
        least(
            _outside2(front_x + wide_x, front_y + wide_y, length, width),
            _outside2(front_x - wide_x, front_y - wide_y, length, width),
        ),
        least(
            _outside2(rear_x + wide_x, rear_y + wide_y, length, width),
            _outside2(rear_x - wide_x, rear_y - wide_y, length, width),
        ),
    )
