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
    lowest,
    most,
    noise,
    physics,
    pick,
    root,
)
from .geometry import Pose, ego_pose, first_touch, place, seen_from, stretch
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
from .motion import turned

# On a bend, a box's corners overhang its lane (metres per unit of curvature), and its inner side covers
# more of the route than its length. The other's inner side lies at most _INNERMOST inside the ego's middle.
_NEAR_BEND, _OVERHANG, _INNERMOST = F(10), F(6), F(3)
_ROUNDING = F(0.01)
#: A blow is never quite central: the typical turn that it gives the ego, in radians per m/s lost.
_YAW_PER_SPEED_LOST = F(0.03)
_SAME_LANE = F(1.75)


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
    w.contact_share[i], w.contact_with[i] = FAR, 0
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
    """Note at what share of the step the ego's box first met actor `a`'s, if before any other."""
    before = seen_from(
        place(w, i, w.actor_last_s[a, i], w.actor_last_d[a, i]), ego_pose(w, i, w.last_s[i], w.last_d[i])
    )
    after = seen_from(place(w, i, w.actor_s[a, i], w.actor_d[a, i]), ego_pose(w, i, w.s[i], w.d[i]))
    swept = Pose(before.x, before.y, after.sin, after.cos)
    share = first_touch(
        swept, after.x - before.x, after.y - before.y, w.half_length[a, i], w.half_width[a, i]
    )
    first = (w.close[i] >> a & 1 != 0) & (share < w.contact_share[i])
    w.contact_share[i] = lowest(w.contact_share[i], share, first)
    w.contact_with[i] = max(w.contact_with[i], np.int32(a * first))


@physics
def collide(w: Block, i: int, time: Real, encounter: bool) -> None:
    """Take both bodies back to the moment of contact.

    As on the rig, the ego shunts a vehicle that it runs into from behind, and drives on. Any other
    contact ends the run.
    """
    a, share = w.contact_with[i], w.contact_share[i]
    s, d = _between(w.last_s[i], w.s[i], share), _between(w.last_d[i], w.d[i], share)
    actor_s = _between(w.actor_last_s[a, i], w.actor_s[a, i], share)
    actor_d = _between(w.actor_last_d[a, i], w.actor_d[a, i], share)
    from_behind = actor_s - s > EGO_HALF_LENGTH and abs(actor_d - d) < _SAME_LANE and a != ONCOMING
    shunt = from_behind and not encounter
    if shunt and share == ZERO and w.actor_s[a, i] - actor_s > w.s[i] - s:
        return  # they touched already, and are drawing apart

    if w.contacts[i] == 0:
        w.impact_speed[i] = _closing_speed(w, i, a)
    w.contacts[i] += 1
    w.last_hit[i] = a
    if shunt:
        onward = _shunt(w, i, a) * (ONE - share) * DT
        w.s[i], w.actor_s[a, i] = s + onward, actor_s + onward
    else:
        w.s[i], w.d[i], w.actor_s[a, i], w.actor_d[a, i] = s, d, actor_s, actor_d
        w.time_limit[i] = time


@physics
def _between(before: Real, after: Real, share: Real) -> Real:
    return before + share * (after - before)


@physics
def _closing_speed(w: Block, i: int, a: int) -> Real:
    along = w.speed[i] * w.yaw_cos[i] - (-ONE if a == ONCOMING else ONE) * w.actor_speed[a, i]
    across = w.speed[i] * w.yaw_sin[i] - (w.actor_d[a, i] - w.actor_last_d[a, i]) * (ONE / DT)
    return root(along * along + across * across)


@physics
def _shunt(w: Block, i: int, a: int) -> Real:
    """A plastic collision: momentum is kept, and both go on at one speed, which it returns."""
    shared = (EGO_MASS * w.speed[i] + w.mass[a, i] * w.actor_speed[a, i]) / (EGO_MASS + w.mass[a, i])
    blow = _YAW_PER_SPEED_LOST * (w.speed[i] - shared) * noise(w.bits[i], 3)
    w.yaw_sin[i], w.yaw_cos[i] = turned(w.yaw_sin[i], w.yaw_cos[i], clamp(blow, -HALF, HALF))
    w.speed[i], w.actor_speed[a, i] = shared, shared
    return shared
