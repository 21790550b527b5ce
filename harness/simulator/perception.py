"""What the driver knows of the world: late, noisy, and only within sight."""

from .arithmetic import FAR, ONE, F, Real, next_bits, noise, physics, pick
from .geometry import light_at
from .layout import ADJACENT, DT, FOCUS, ONCOMING, Block, Frame

_SIGHT_BEHIND = F(-6)  # the cameras still cover a vehicle alongside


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
