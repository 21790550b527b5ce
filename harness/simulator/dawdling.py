"""Whether a driver does its job: a car that stands still hits nothing.

It dawdles while it goes at less than half the speed that a timid driver would have in its place. That one brakes
and pulls away gently, and waits well back from anybody on the road ahead, so nobody dawdles by heeding a hazard.
"""

from .arithmetic import HALF, ONE, TWO, ZERO, F, Real, least, most, physics, pick, root
from .layout import DT

_STANDOFF_M = F(20)
_BRAKING, _PULLING_AWAY = F(1.5), F(1)  # m/s²
#: It can always stop within its range of sight, at this rate.
BRAKING_FOR_SIGHT = F(3)


@physics
def speed_behind(gap: Real, its_speed: Real) -> Real:
    """From which the timid driver can fall in behind the other, `gap` metres ahead bumper to bumper."""
    its_speed = most(its_speed, ZERO) * least(most(gap, ZERO) * (ONE / _STANDOFF_M), ONE)
    return root(its_speed * its_speed + TWO * _BRAKING * most(gap - _STANDOFF_M, ZERO))


@physics
def dawdling_step(speed: Real, expected_before: Real, allowed: Real) -> tuple[Real, Real]:
    """The timid driver's speed now, where it may go at `allowed`, and the seconds of this step that were dawdled."""
    expected = least(allowed, expected_before + _PULLING_AWAY * DT)
    return expected, pick(speed < HALF * expected, DT, ZERO)
