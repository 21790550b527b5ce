"""One step of every body: the ego as a kinematic bicycle, the others along their lanes."""

import math

from .arithmetic import FAR, HALF, ONE, TWO, ZERO, F, Real, clamp, least, most, physics, pick, root
from .geometry import curvature_at, light_at, stretch
from .layout import ADJACENT, DT, FOCUS, GREEN, MAX_STEERING, ONCOMING, WHEELBASE, Block

_MAX_CURVATURE = F(math.tan(MAX_STEERING) / WHEELBASE)
_PAST_THE_LINE = F(-0.5)


@physics
def apply_controls(w: Block, i: int) -> None:
    """Grant as much of what the driver wants as the engine, brakes, steering and tyres allow."""
    speed = w.speed[i]
    acceleration = clamp(w.wanted_acceleration[i], -w.brakes[i], w.engine[i])
    curvature = clamp(w.wanted_curvature[i], -_MAX_CURVATURE, _MAX_CURVATURE)

    # Braking and cornering share the tyres' grip.
    sideways = curvature * speed * speed
    demand = root(acceleration * acceleration + sideways * sideways)
    granted = w.grip[i] / most(demand, w.grip[i])
    new_speed = most(speed + acceleration * granted * DT, ZERO)
    w.speed[i] = new_speed
    w.acceleration[i] = (new_speed - speed) * (ONE / DT)
    w.travel[i] = (speed + new_speed) * (HALF * DT)
    w.driven_curvature[i] = curvature * granted


@physics
def move_ego(w: Block, i: int) -> None:
    s, d, travel = w.s[i], w.d[i], w.travel[i]
    bend = curvature_at(w, i, s + HALF * travel)
    scale = stretch(bend, d)
    turn = travel * (w.driven_curvature[i] - bend * scale * w.yaw_cos[i])
    sin, cos = turned(w.yaw_sin[i], w.yaw_cos[i], turn)

    w.last_s[i], w.last_d[i] = s, d
    w.s[i] = s + travel * HALF * (w.yaw_cos[i] + cos) * scale
    w.d[i] = d + travel * HALF * (w.yaw_sin[i] + sin)
    w.yaw_sin[i], w.yaw_cos[i] = sin, cos


@physics
def turned(sin: Real, cos: Real, angle: Real) -> tuple[Real, Real]:
    """A heading after a small turn. The last factor keeps its length at one."""
    turn_cos = ONE - HALF * angle * angle
    turn_sin = angle - F(1 / 6) * angle * angle * angle
    sin, cos = sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin
    rescale = F(1.5) - HALF * (sin * sin + cos * cos)
    return sin * rescale, cos * rescale


@physics
def move_traffic(w: Block, i: int, time: Real) -> None:
    must_stop = light_at(w, i, time) != GREEN
    # The focus may also brake to a halt, and cross the road or change lane, each from a set time on.
    braking_for = clamp(time + DT - w.brake_at[i], ZERO, DT)
    speed_cap = pick(braking_for > ZERO, w.actor_speed[FOCUS, i] - w.brake_rate[i] * braking_for, FAR)
    _move_actor(w, i, FOCUS, ONE, time, must_stop, speed_cap)
    _move_actor(w, i, ADJACENT, ONE, time, must_stop, FAR)
    _move_actor(w, i, ONCOMING, -ONE, time, must_stop, FAR)

    d = w.actor_d[FOCUS, i]
    stride = w.cross_speed[i] * clamp(time + DT - w.cross_at[i], ZERO, DT)
    w.actor_last_d[FOCUS, i] = d
    sidestep = clamp(w.cross_to[i] - d, -stride, stride)
    w.actor_d[FOCUS, i], w.drift[i] = d + sidestep, sidestep * (ONE / DT)


@physics
def _move_actor(w: Block, i: int, a: int, direction: Real, time: Real, must_stop: bool, cap: Real) -> None:
    """Wait, pull away to the cruising speed, and stop for the light."""
    s, speed, braking = w.actor_s[a, i], w.actor_speed[a, i], w.traffic_braking[i]
    to_line = direction * (w.line[a, i] - s) - w.half_length[a, i]
    for_light = root(TWO * braking * (to_line - speed * DT))
    wanted = least(w.cruise[a, i], pick(must_stop & (to_line > _PAST_THE_LINE), for_light, FAR))
    pulling_for = clamp(time + DT - w.start_at[a, i], ZERO, DT)
    new_speed = clamp(wanted, speed - braking * DT, speed + w.pull[a, i] * pulling_for)
    new_speed = most(least(new_speed, cap), ZERO)

    travel = (speed + new_speed) * (HALF * DT) * stretch(curvature_at(w, i, s), w.actor_d[a, i])
    w.actor_last_s[a, i] = s
    w.actor_s[a, i] = s + direction * travel
    w.actor_speed[a, i] = new_speed
