"""The two drivers that failures are held against: an ideal one, and the careful human of UN Regulation 157.

Both go at the asked speed until they see a reason not to, and keep their lane. They heed the focus only, as the
other actors never leave lanes of their own.
"""

import numpy as np

from .arithmetic import FAR, HALF, ONE, ZERO, F, Flag, Real, least, most, physics, pick
from .built_in_drivers import acceleration_for_light, follow_lane, speed_for_bend, speed_to_stop_in
from .layout import DT, EGO_HALF_LENGTH, EGO_HALF_WIDTH, FOCUS, LANE_WIDTH, PEDESTRIAN, STEP_S, Block

_STANDOFF_M = F(2)
_SIDE_MARGIN_M = F(0.3)
_CORNERING_SHARE = F(0.4)  # of the grip
_IDEAL_HEADWAY_S = F(0.5)
_CREEPING = F(1e-3)  # m/s

# Annex 4, Appendix 3 of the regulation.
_RISK_PERCEPTION_S, _REACTION_S = 0.4, 0.75
_FULL_BRAKING = F(0.774 * 9.81)
_JERK = F(_FULL_BRAKING / 0.6)
_ALARMING_BRAKING = F(5)  # of the vehicle ahead
_ALARMING_TTC_S = F(2)
_WANDERING_M = F(0.375)  # a car that strays farther from the middle of its lane is cutting in
#: The age of the human's picture. Each step holds the braking of its own end, which makes up the half step.
HUMAN_DELAY_S = _RISK_PERCEPTION_S + _REACTION_S - STEP_S / 2

# Everyday driving, of which the regulation's model says nothing.
_HUMAN_HEADWAY_S, _HUMAN_RESPONSE_S = F(2), F(0.3)
_EVERYDAY_BRAKING = F(3)
#: Under full braking, the ego has come this much farther since its picture than its present speed tells.
_UNSEEN_TRAVEL_M = F(_FULL_BRAKING * HUMAN_DELAY_S**2 / 2)


@physics
def drive_ideally(w: Block, i: int) -> None:
    """Stay able to stop behind whatever is in its path or heading there, or else get past it in time."""
    speed, grip, its_speed = w.speed[i], w.grip[i], w.seen_speed[FOCUS, i]
    lengths = w.half_length[FOCUS, i] + EGO_HALF_LENGTH
    room = w.seen_ahead[FOCUS, i] - lengths + its_speed * its_speed * (HALF / grip)
    to_get_past = w.seen_ahead[FOCUS, i] + lengths

    gained = (speed - its_speed) * _seconds_to_path(w, i)
    can_stop = speed * speed * HALF < grip * room
    gets_past = gained > to_get_past + pick(can_stop, _STANDOFF_M, ZERO)
    gives_way = (_blocks_path(w, i) | (_inward_speed(w, i) > _CREEPING)) & (to_get_past > ZERO)
    behind = speed_to_stop_in(most(room - _STANDOFF_M, ZERO), grip, _IDEAL_HEADWAY_S)
    wanted = least(_free_speed(w, i), pick(gives_way & (not gets_past), behind, FAR))
    w.wanted_acceleration[i] = least((wanted - speed) * (ONE / DT), acceleration_for_light(w, i))
    w.wanted_curvature[i] = follow_lane(w, i, HALF * DT * speed)


@physics
def drive_like_a_human(w: Block, i: int) -> None:
    """Brake fully from an alarm until everyday braking will do. Else close in to two seconds, and no nearer."""
    speed, its_speed = w.speed[i], w.seen_speed[FOCUS, i]
    gap = w.seen_ahead[FOCUS, i] - w.half_length[FOCUS, i] - EGO_HALF_LENGTH
    has_strayed = (abs(w.seen_d[FOCUS, i]) < LANE_WIDTH - _WANDERING_M) | (w.kind[FOCUS, i] == F(PEDESTRIAN))
    comes_in = has_strayed & (_inward_speed(w, i) > _CREEPING)
    in_sight = (w.seen_ahead[FOCUS, i] > ZERO) & (w.seen_ahead[FOCUS, i] < FAR)
    in_the_way = in_sight & (_blocks_path(w, i) | comes_in)

    brakes_hard = w.recalled_speed[i] - its_speed > _ALARMING_BRAKING * DT
    closing = speed - its_speed
    goes_on = (w.alarmed[i] != 0) & (closing > ZERO)
    sure_room = gap - _STANDOFF_M - _UNSEEN_TRAVEL_M + its_speed * its_speed * (HALF / w.grip[i])
    is_tight = speed > speed_to_stop_in(sure_room, _EVERYDAY_BRAKING, _HUMAN_HEADWAY_S)
    alarmed = in_the_way & is_tight & (brakes_hard | goes_on | (gap < _ALARMING_TTC_S * closing))
    w.alarmed[i], w.recalled_speed[i] = np.int32(alarmed), its_speed

    room = gap - _STANDOFF_M + its_speed * its_speed * (HALF / _EVERYDAY_BRAKING)
    behind = most(speed_to_stop_in(room, _EVERYDAY_BRAKING, _HUMAN_HEADWAY_S), its_speed)
    wanted = least(_free_speed(w, i), pick(in_the_way, behind, FAR))
    everyday = least((wanted - speed) * (ONE / _HUMAN_RESPONSE_S), acceleration_for_light(w, i))
    hardest = most(least(w.acceleration[i], ZERO) - _JERK * DT, -_FULL_BRAKING)
    w.wanted_acceleration[i] = pick(alarmed, hardest, most(everyday, hardest))
    w.wanted_curvature[i] = follow_lane(w, i, HALF * DT * speed)


@physics
def _free_speed(w: Block, i: int) -> Real:
    return least(w.target_speed[i], speed_for_bend(w, i, _CORNERING_SHARE * w.grip[i]))


@physics
def _side_gap(w: Block, i: int) -> Real:
    return abs(w.seen_d[FOCUS, i] - w.d[i]) - w.half_width[FOCUS, i] - EGO_HALF_WIDTH


@physics
def _blocks_path(w: Block, i: int) -> Flag:
    """One who moves across is given a margin."""
    return _side_gap(w, i) < pick(w.seen_drift[FOCUS, i] == ZERO, ZERO, _SIDE_MARGIN_M)


@physics
def _inward_speed(w: Block, i: int) -> Real:
    return pick(w.seen_d[FOCUS, i] > w.d[i], -w.seen_drift[FOCUS, i], w.seen_drift[FOCUS, i])


@physics
def _seconds_to_path(w: Block, i: int) -> Real:
    return most(_side_gap(w, i), ZERO) / most(_inward_speed(w, i), _CREEPING)
