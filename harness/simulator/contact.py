"""Collisions, found along the whole of a step so that nothing can pass through anything.

`find_close` is a rough test that every world takes at every step. The exact one, `find_contact`, runs
only in a block where it has marked some.
"""

import numpy as np

from .arithmetic import (
    FAR,
    HALF,
    ONE,
    ZERO,
    F,
    Flag,
    Real,
    clamp,
    least,
    most,
    noise,
    physics,
    pick,
    root,
)
from .geometry import Pose, ego_pose, first_touch, place, seen_from, stretch, turned
from .layout import (
    ADJACENT,
    DT,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    EGO_MASS,
    FOCUS,
    ONCOMING,
    Block,
)

# On a bend, a box's corners overhang its lane (metres per unit of curvature), and its inner side covers
# more of the route than its length. The other's inner side lies at most _INNERMOST inside the ego's middle.
_NEAR_BEND, _OVERHANG, _INNERMOST = F(10), F(6), F(3)
_ROUNDING = F(0.01)
_BUMPER_DEPTH = F(0.3)  # a contact farther back than this is at the side
_MOST_TURN = F(0.8)
_NUDGE, _MOST_NUDGES = F(0.02), 200  # until the shunted vehicle is clear of the ego's corners


@physics
def find_close(w: Block, i: int) -> int:
    """Marks, one bit an actor, those whose box may have met the ego's in this step."""
    half_bend = HALF * w.bend_length[i]
    near_bend = abs(w.s[i] - w.bend_start[i] - half_bend) < half_bend + _NEAR_BEND
    bend, sin = pick(near_bend, abs(w.curvature[i]), ZERO), abs(w.yaw_sin[i])
    along = (EGO_HALF_LENGTH + _ROUNDING) + EGO_HALF_WIDTH * sin
    across = (EGO_HALF_WIDTH + _ROUNDING) + EGO_HALF_LENGTH * sin + bend * _OVERHANG
    spread = stretch(bend, abs(w.d[i]) + _INNERMOST)
    close = np.int32(_is_close(w, i, FOCUS, along, across, spread))
    close |= np.int32(_is_close(w, i, ADJACENT, along, across, spread)) << ADJACENT
    close |= np.int32(_is_close(w, i, ONCOMING, along, across, spread)) << ONCOMING
    w.close[i] = close & -w.running[i]
    return w.close[i]


@physics
def _is_close(w: Block, i: int, a: int, along: Real, across: Real, spread: Real) -> Flag:
    lengthwise = _passes_within(
        w.actor_last_s[a, i] - w.last_s[i], w.actor_s[a, i] - w.s[i], (along + w.half_length[a, i]) * spread
    )
    return lengthwise & _passes_within(
        w.actor_last_d[a, i] - w.last_d[i], w.actor_d[a, i] - w.d[i], across + w.half_width[a, i]
    )


@physics
def _passes_within(before: Real, after: Real, reach: Real) -> Flag:
    return (least(before, after) < reach) & (most(before, after) > -reach)


@physics
def find_contact(w: Block, i: int, a: int) -> None:
    """Note at what share of the step the ego's box first met actor `a`'s."""
    actor_before = place(w, i, w.actor_last_s[a, i], w.actor_last_d[a, i])
    before, after = seen_from(actor_before, ego_pose(w, i, w.last_s[i], w.last_d[i])), _ego_from(w, i, a)
    start = Pose(before.x, before.y, after.sin, after.cos)
    share = first_touch(
        start, after.x - before.x, after.y - before.y, w.half_length[a, i], w.half_width[a, i]
    )
    w.contact_share[i] = pick(w.close[i] >> a & 1 != 0, share, FAR)


@physics
def collide(w: Block, i: int, a: int, time: Real, encounter: bool) -> None:
    """Take both bodies back to the moment of contact.

    As on the rig, the ego shunts a vehicle that it runs into from behind, and drives on. Any other
    contact ends the run.
    """
    share = w.contact_share[i]
    if w.contacts[i] == 0:
        w.impact_speed[i], w.first_hit[i] = _closing_speed(w, i, a), a
    elif share == ZERO and not _overlapping(w, i, a):
        return  # they touched already, and have drawn apart
    w.contacts[i] += 1
    w.last_hit[i] = a

    s = w.last_s[i] + share * (w.s[i] - w.last_s[i])
    actor_s = w.actor_last_s[a, i] + share * (w.actor_s[a, i] - w.actor_last_s[a, i])
    w.s[i], w.actor_s[a, i] = s, actor_s
    from_behind = _ego_from(w, i, a).x < _BUMPER_DEPTH - EGO_HALF_LENGTH - w.half_length[a, i]
    if from_behind and a != ONCOMING and not encounter:
        _shunt(w, i, a, (ONE - share) * DT)
    else:
        w.d[i] = w.last_d[i] + share * (w.d[i] - w.last_d[i])
        w.actor_d[a, i] = w.actor_last_d[a, i] + share * (w.actor_d[a, i] - w.actor_last_d[a, i])
        w.time_limit[i] = time


@physics
def _ego_from(w: Block, i: int, a: int) -> Pose:
    return seen_from(place(w, i, w.actor_s[a, i], w.actor_d[a, i]), ego_pose(w, i, w.s[i], w.d[i]))


@physics
def _overlapping(w: Block, i: int, a: int) -> Flag:
    return first_touch(_ego_from(w, i, a), ZERO, ZERO, w.half_length[a, i], w.half_width[a, i]) == ZERO


@physics
def _closing_speed(w: Block, i: int, a: int) -> Real:
    along = w.speed[i] * w.yaw_cos[i] - (-ONE if a == ONCOMING else ONE) * w.actor_speed[a, i]
    across = w.speed[i] * w.yaw_sin[i] - (w.drift[i] if a == FOCUS else ZERO)
    return root(along * along + across * across)


@physics
def _shunt(w: Block, i: int, a: int, seconds_left: Real) -> None:
    """A plastic collision: momentum is kept, and both go on at one speed."""
    # Most blows are nearly central, and a few are not. Those turn the ego.
    off_centre = noise(w.bits[i], 3)
    blow = w.crash_swerve[i] * most(w.speed[i] - w.actor_speed[a, i], ZERO) * off_centre * abs(off_centre)
    w.yaw_sin[i], w.yaw_cos[i] = turned(w.yaw_sin[i], w.yaw_cos[i], clamp(blow, -_MOST_TURN, _MOST_TURN))

    shared = (EGO_MASS * w.speed[i] + w.mass[a, i] * w.actor_speed[a, i]) / (EGO_MASS + w.mass[a, i])
    w.speed[i], w.actor_speed[a, i] = shared, shared
    w.s[i] += shared * seconds_left
    w.actor_s[a, i] += shared * seconds_left
    for _ in range(_MOST_NUDGES):
        if not _overlapping(w, i, a):
            break
        w.actor_s[a, i] += _NUDGE
