"""The built-in drivers to test. They know their own state and the route, and of the rest only what is seen."""

from .arithmetic import FAR, HALF, ONE, TWO, ZERO, F, Real, clamp, least, most, physics, pick, root
from .geometry import curvature_at
from .layout import ADJACENT, DT, EGO_HALF_LENGTH, EGO_HALF_WIDTH, FOCUS, GREEN, ONCOMING, Block

_GENTLE_BRAKING = F(3)  # m/s², for lights and bends
_SHORT_OF_LINE = F(1)
_PATH_MARGIN = F(0.3)
_LOOKAHEAD_M, _LOOKAHEAD_S = F(3), F(0.4)

_CAREFUL_BRAKING, _HARD_BRAKING = F(4.5), F(7)
_CAREFUL_STANDOFF = F(3)
_CAREFUL_RESPONSE_S = F(0.3)
_CAREFUL_CORNERING = F(2.5)
_CAREFUL_FORESIGHT_S = F(2.5)


@physics
def drive_like_pylot(w: Block, i: int) -> None:
    """Scale the target speed down over the last metres to whatever is in the path.

    Like Pylot's planner it goes by distance alone, so from a high speed it brakes too late.
    """
    gap = least(least(_gap_in_path(w, i, FOCUS), _gap_in_path(w, i, ADJACENT)), _gap_in_path(w, i, ONCOMING))
    wanted = w.target_speed[i] * clamp((gap - w.standoff[i]) / w.slowing_distance[i], ZERO, ONE)
    wanted = least(wanted, speed_for_bend(w, i, w.cornering[i]))
    acceleration = most((wanted - w.speed[i]) * w.responsiveness[i], -w.pedal_share[i] * w.brakes[i])
    w.wanted_acceleration[i] = least(acceleration, acceleration_for_light(w, i))
    w.wanted_curvature[i] = follow_lane(w, i, w.preview[i])


@physics
def drive_carefully(w: Block, i: int, delay_s: Real) -> None:
    """Keep to a speed from which it can stop within sight, and behind whatever is in or nearing its path.

    It allows for its delay, but takes the road to be dry.
    """
    reaction = delay_s + _CAREFUL_RESPONSE_S
    wanted = least(w.target_speed[i], speed_for_bend(w, i, _CAREFUL_CORNERING))
    in_sight = w.visibility[i] - TWO * EGO_HALF_LENGTH
    wanted = least(wanted, most(speed_to_stop_in(in_sight, _HARD_BRAKING, reaction), TWO))
    wanted = least(wanted, _speed_behind(w, i, FOCUS, reaction))
    wanted = least(
        wanted, least(_speed_behind(w, i, ADJACENT, reaction), _speed_behind(w, i, ONCOMING, reaction))
    )
    acceleration = (wanted - w.speed[i]) * (ONE / _CAREFUL_RESPONSE_S)
    w.wanted_acceleration[i] = least(acceleration, acceleration_for_light(w, i))
    w.wanted_curvature[i] = follow_lane(w, i, HALF * DT * w.speed[i])


@physics
def _gap_in_path(w: Block, i: int, a: int) -> Real:
    ahead = w.seen_ahead[a, i]
    in_path = abs(w.seen_d[a, i] - w.d[i]) < w.half_width[a, i] + (EGO_HALF_WIDTH + _PATH_MARGIN)
    return pick(in_path & (ahead > ZERO), ahead - w.half_length[a, i] - EGO_HALF_LENGTH, FAR)


@physics
def _speed_behind(w: Block, i: int, a: int, reaction: Real) -> Real:
    """Gipps' safe speed: the ego can still stop if the other brakes hard now."""
    ahead = w.seen_ahead[a, i]
    beside = w.seen_d[a, i] - w.d[i]
    soon = beside + w.seen_drift[a, i] * _CAREFUL_FORESIGHT_S
    reach = w.half_width[a, i] + (EGO_HALF_WIDTH + _PATH_MARGIN)
    in_path = (least(beside, soon) < reach) & (most(beside, soon) > -reach) & (ahead > ZERO)
    speed = most(w.seen_speed[a, i], ZERO)
    room = ahead - w.half_length[a, i] - (EGO_HALF_LENGTH + _CAREFUL_STANDOFF)
    room += speed * speed * (HALF / _HARD_BRAKING)
    return pick(in_path, speed_to_stop_in(room, _CAREFUL_BRAKING, reaction), FAR)


@physics
def speed_to_stop_in(room: Real, braking: Real, reaction: Real) -> Real:
    lost = braking * reaction
    return root(lost * lost + TWO * braking * room) - lost


@physics
def speed_for_bend(w: Block, i: int, cornering: Real) -> Real:
    to_bend = w.bend_start[i] - w.s[i]
    speed = root(cornering * abs(w.bend_radius[i]) + TWO * _GENTLE_BRAKING * most(to_bend, ZERO))
    return pick((w.bend_length[i] > ZERO) & (to_bend > -w.bend_length[i]), speed, FAR)


@physics
def acceleration_for_light(w: Block, i: int) -> Real:
    """Stop short of the line at amber or red, unless the brakes can no longer do it."""
    speed = w.speed[i]
    to_line = w.stop_line[i] - w.s[i] - EGO_HALF_LENGTH
    can_stop = speed * speed < TWO * least(w.brakes[i], w.grip[i]) * to_line
    allowed = root(TWO * _GENTLE_BRAKING * (to_line - _SHORT_OF_LINE - speed * DT))
    return pick((w.seen_light[i] != GREEN) & can_stop, (allowed - speed) * (ONE / DT), FAR)


@physics
def follow_lane(w: Block, i: int, preview: Real) -> Real:
    """The road's curvature a little ahead, which cuts corners, plus pure pursuit of the lane's middle."""
    nearness = ONE / (_LOOKAHEAD_M + _LOOKAHEAD_S * w.speed[i])
    return curvature_at(w, i, w.s[i] + preview) - TWO * nearness * (w.d[i] * nearness + w.yaw_sin[i])
