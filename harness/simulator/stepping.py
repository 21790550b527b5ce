"""One step of a world: sense, decide, move, collide, measure.

`advance` and its four stages work on the worlds `first` to `last - 1` of a block. A CPU core takes a whole block,
so that each of their loops becomes vector instructions; a GPU thread takes one world.
"""

import math

import numpy as np

from .arithmetic import (
    FAR,
    HALF,
    ONE,
    TWO,
    ZERO,
    F,
    Real,
    clamp,
    highest,
    least,
    lowest,
    most,
    next_bits,
    noise,
    physics,
    pick,
    root,
)
from .built_in_drivers import drive_carefully, drive_like_pylot
from .contact import collide, find_close, find_contact
from .dawdling import BRAKING_FOR_SIGHT, dawdling_step, speed_behind
from .geometry import (
    Pose,
    corner_distance2,
    curvature_at,
    first_touch,
    light_at,
    place,
    seen_from,
    stretch,
    turned,
)
from .layout import (
    ACTORS,
    ADJACENT,
    ARRIVAL_RADIUS,
    BYSTANDER_SPACING,
    CAREFUL_DRIVER,
    DT,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    FOCUS,
    GREEN,
    HUMAN_DRIVER,
    IDEAL_DRIVER,
    MAX_STEERING,
    ONCOMING,
    PYLOT_DRIVER,
    RED,
    WHEELBASE,
    Block,
    Frame,
    Frames,
    Rules,
)
from .reference_drivers import drive_ideally, drive_like_a_human

_SIGHT_BEHIND = F(-6)  # the cameras still cover a vehicle alongside

_MAX_CURVATURE = F(math.tan(MAX_STEERING) / WHEELBASE)
_ON_THE_ROAD = F(6.25)  # from the middle of three lanes to a stride beyond the kerb
_PAST_THE_LINE = F(-0.5)


@physics
def advance(w: Block, first: int, last: int, frames: Frames, rules: Rules, steps: tuple[int, int]) -> bool:
    """Take a range of steps, and pause where the driver decides next. Step 0 sets the scene.

    Returns whether any of the worlds goes on.
    """
    for step in range(steps[0], steps[1]):
        if step == 0:
            for i in range(first, last):
                w.goal_x[i], w.goal_y[i], _, _ = place(w, i, w.goal_s[i], ZERO)
        else:
            decide(w, first, last, rules)
            move(w, first, last, step - 1, rules)
        sense(w, first, last, frames, step, rules)
        if not measure(w, first, last, step, rules):
            return False
    return True


@physics
def sense(w: Block, first: int, last: int, frames: Frames, step: int, rules: Rules) -> None:
    late, share = delay_in_steps(rules.delay_s)
    ring = late + 2
    for ago in range(ring if step == 0 else 1):
        frame = frames[(step + ring - ago) % ring]
        for i in range(first, last):
            capture(w, i, frame, F(ago) * DT)
    newer, older = frames[(step + 2) % ring], frames[(step + 1) % ring]
    for i in range(first, last):
        perceive(w, i, newer, older, share, F(step) * DT - rules.delay_s)


@physics
def decide(w: Block, first: int, last: int, rules: Rules) -> None:
    """The user's own driver has already set its controls, between two calls of `advance`."""
    if rules.driver == CAREFUL_DRIVER:
        for i in range(first, last):
            drive_carefully(w, i, rules.delay_s)
    elif rules.driver == PYLOT_DRIVER:
        for i in range(first, last):
            drive_like_pylot(w, i)
    elif rules.driver == IDEAL_DRIVER:
        for i in range(first, last):
            drive_ideally(w, i)
    elif rules.driver == HUMAN_DRIVER:
        for i in range(first, last):
            drive_like_a_human(w, i)


@physics
def move(w: Block, first: int, last: int, step: int, rules: Rules) -> None:
    for i in range(first, last):
        apply_controls(w, i)
    for i in range(first, last):
        move_ego(w, i)
    for i in range(first, last):
        move_traffic(w, i, F(step) * DT)
    close = np.int32(0)
    for i in range(first, last):
        close = np.int32(close | find_close(w, i))
    for a in range(ACTORS):
        if close >> a & 1:
            for i in range(first, last):
                find_contact(w, i, a)
            for i in range(first, last):
                if w.contact_share[i] <= ONE:
                    collide(w, i, a, F(step + 1) * DT, rules.encounter)


@physics
def measure(w: Block, first: int, last: int, step: int, rules: Rules) -> bool:
    """Returns whether any of the worlds goes on."""
    time = F(step) * DT
    if rules.encounter:
        for i in range(first, last):
            measure_encounter(w, i)
        for i in range(first, last):
            measure_dawdling(w, i)
    else:
        for i in range(first, last):
            measure_route(w, i, time)
    running = np.int32(0)
    for i in range(first, last):
        running = np.int32(running | keep_time(w, i, time))
    return running != 0


# Perception: late, noisy, and only within sight.


@physics
def delay_in_steps(delay_s: Real) -> tuple[int, Real]:
    """The whole steps, and the share of one more."""
    steps = int(delay_s / DT)
    return steps, delay_s / DT - F(steps)


@physics
def capture(w: Block, i: int, frame: Frame, seconds_ago: Real) -> None:
    """Store what the sensors take in. Before a run starts, everything moved at its first speed."""
    _capture_actor(w, i, FOCUS, frame, seconds_ago, ONE)
    _capture_actor(w, i, ADJACENT, frame, seconds_ago, ONE)
    _capture_actor(w, i, ONCOMING, frame, seconds_ago, -ONE)


@physics
def _capture_actor(w: Block, i: int, a: int, frame: Frame, seconds_ago: Real, direction: Real) -> None:
    speed = direction * w.actor_speed[a, i]
    frame.ahead[a, i] = w.actor_s[a, i] - w.s[i] - (speed - w.speed[i]) * seconds_ago
    frame.d[a, i] = w.actor_d[a, i]
    frame.speed[a, i] = speed


@physics
def perceive(w: Block, i: int, newer: Frame, older: Frame, share: Real, frame_time: Real) -> None:
    """Hand the driver the world as it was at `frame_time`, which lies between two stored frames."""
    bits = next_bits(w.bits[i])
    w.bits[i] = bits
    _perceive_actor(w, i, FOCUS, newer, older, share, noise(bits, 0))
    _perceive_actor(w, i, ADJACENT, newer, older, share, noise(bits, 1))
    _perceive_actor(w, i, ONCOMING, newer, older, share, noise(bits, 2))
    w.seen_light[i] = light_at(w, i, frame_time)


@physics
def _perceive_actor(w: Block, i: int, a: int, newer: Frame, older: Frame, share: Real, error: Real) -> None:
    ahead = newer.ahead[a, i] + share * (older.ahead[a, i] - newer.ahead[a, i])
    # The error also makes an actor at the limit of sight flicker in and out.
    ahead *= ONE + w.range_noise[i] * error
    drift = newer.d[a, i] - older.d[a, i]
    w.seen_ahead[a, i] = pick((ahead < w.sight[a, i]) & (ahead > _SIGHT_BEHIND), ahead, FAR)
    w.seen_d[a, i] = newer.d[a, i] - share * drift
    w.seen_speed[a, i] = newer.speed[a, i] + share * (older.speed[a, i] - newer.speed[a, i])
    w.seen_drift[a, i] = drift * (ONE / DT)


# Motion: the ego is a kinematic bicycle, and the others keep to their lanes.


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


# Measures: a finished world's stay as they are.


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
def measure_dawdling(w: Block, i: int) -> None:
    ahead = w.actor_s[FOCUS, i] - w.s[i]
    in_the_way = (ahead > ZERO) & (abs(w.actor_d[FOCUS, i]) < _ON_THE_ROAD)
    behind = speed_behind(ahead - w.half_length[FOCUS, i] - EGO_HALF_LENGTH, w.actor_speed[FOCUS, i])
    in_sight = root(TWO * least(w.grip[i], BRAKING_FOR_SIGHT) * (w.visibility[i] - TWO * EGO_HALF_LENGTH))
    allowed = least(least(w.target_speed[i], in_sight), pick(in_the_way, behind, FAR))
    w.expected_speed[i], dawdled = dawdling_step(w.speed[i] * w.yaw_cos[i], w.expected_speed[i], allowed)
    w.dawdling[i] += pick(w.running[i] != 0, dawdled, ZERO)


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
