"""How badly simulated runs miss recorded ones: what a calibration minimises."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from ...scenarios.variables import Floats
from .layout import CAR, EGO_HALF_LENGTH, TWO_WHEELER
from .recordings import DISTANCE, Recordings
from .rig import VEHICLE_ALLOWANCE_M
from .scene import half_length

_NOMINAL_BRAKING = 6.0  # m/s², to turn an impact speed into the room that was lacking
_VERDICT_BLUR_M = 0.5
_FLUKE_RATE = 0.02  # of real runs that no physics explains
#: A recorded collision doesn't say how much room was lacking. Counting it as a bare touch would put every
#: limit right beside the slowest speed known to collide, so it counts as much as a clear pass does.
_CLEARLY_HIT_M = -8.0

# What one unit of each miss weighs, against one nat of the verdict's log loss.
_DISTANCE_WEIGHT, _DURATION_WEIGHT, _PROGRESS_WEIGHT, _LANE_WEIGHT = 2.0, 4.0, 3.0, 0.7


def lead_misfit(real: Recordings, simulated: Mapping[str, Floats]) -> Floats:
    """For the verdict and the distance to the lead.

    `simulated` is indexed by candidate, run and seed; the result by candidate and run.
    """
    two_wheeled = real.values["vehicle_in_front_two_wheeled"][:, np.newaxis]
    lengths = float(EGO_HALF_LENGTH) + np.where(two_wheeled, half_length(TWO_WHEELER), half_length(CAR))
    at_contact = np.maximum(lengths - VEHICLE_ALLOWANCE_M, 0)
    # Room to spare, or room lacking, is continuous across a collision. So a near miss points the way.
    lacking = simulated["impact_speed_mps"] ** 2 / (2 * _NOMINAL_BRAKING)
    room = np.maximum(simulated[DISTANCE] - at_contact, 0) - lacking
    real_room = np.maximum(real.measured[DISTANCE][:, np.newaxis] - at_contact, 0)
    collided = real.collided[:, np.newaxis]

    chance = _FLUKE_RATE + (1 - 2 * _FLUKE_RATE) * expit(-room / _VERDICT_BLUR_M).mean(axis=-1)
    verdict = -np.log(np.where(real.collided, chance, 1 - chance))
    miss = _squashed(room) - _squashed(np.where(collided, _CLEARLY_HIT_M, real_room))
    distance = np.where(collided, np.maximum(miss, 0), np.abs(miss)).mean(axis=-1)
    # As in the CRPS, credit for scatter between seeds; without it a fit would wish all flakiness away.
    outcomes = _squashed(np.maximum(room, _CLEARLY_HIT_M))
    distance -= np.abs(outcomes - np.roll(outcomes, 1, axis=-1)).mean(axis=-1) / 2
    return np.where(real.has_lead, verdict + _DISTANCE_WEIGHT * distance, 0)


def course_misfit(real: Recordings, simulated: Mapping[str, Floats]) -> Floats:
    """For the duration, the progress and the lane keeping, where the run records them."""

    def miss(name: str, log_above: float | None = None) -> Floats:
        ours, theirs = simulated[name], np.maximum(real.measured[name][:, np.newaxis], 0)
        apart = ours - theirs if log_above is None else np.log((ours + log_above) / (theirs + log_above))
        return np.nan_to_num(np.abs(apart).mean(axis=-1))

    return (
        _DURATION_WEIGHT * miss("duration_s", log_above=1.0)
        + _PROGRESS_WEIGHT * miss("dist_traveled")
        + _LANE_WEIGHT * miss("max_dist_center_of_the_lane", log_above=0.2)
    )


def _squashed(room: Floats) -> Floats:
    """A metre matters more at two metres than at thirty."""
    return np.arcsinh(room / 3)
