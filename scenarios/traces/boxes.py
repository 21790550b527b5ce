"""Two turned rectangles, step by step: how far apart they are, and how soon they would touch."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..trace import Track
from ..variables import Floats

_Points = NDArray[np.complex128]


@np.errstate(invalid="ignore")  # NaN while one is absent
def gap_between(one: Track, other: Track) -> Floats:
    """The shortest way between their outlines. Where they overlap, it is minus the depth of that."""
    apart = _middles(other) - _middles(one)
    overlap = np.max([np.abs((apart / axis).real) - reach for axis, reach in _sides(one, other)], axis=0)
    return np.where(
        overlap > 0, np.minimum(_nearest_corner(one, other), _nearest_corner(other, one)), overlap
    )


@np.errstate(invalid="ignore")
def time_to_touch(one: Track, other: Track, velocity: Floats) -> Floats:
    """If `other` kept this velocity against `one`, and neither turned. 0 where they touch; infinite for never."""
    apart, drift = _middles(other) - _middles(one), velocity[:, 0] + 1j * velocity[:, 1]
    first, last = np.zeros(len(apart)), np.full(len(apart), np.inf)
    for axis, reach in _sides(one, other):
        offset, speed = (apart / axis).real, (drift / axis).real
        # Rounding must not make two that keep their distance meet in a million years.
        speed = np.where(np.abs(speed) < 1e-6, 0.0, speed)
        with np.errstate(divide="ignore", invalid="ignore"):
            times = np.nan_to_num(
                [(-reach - offset) / speed, (reach - offset) / speed], posinf=np.inf, neginf=-np.inf
            )
        first, last = np.maximum(first, times.min(axis=0)), np.minimum(last, times.max(axis=0))
    return np.where(
        np.isnan(apart + drift + one.heading + other.heading), np.nan, np.where(first <= last, first, np.inf)
    )


def _middles(track: Track) -> _Points:
    return track.x + 1j * track.y


def _sides(one: Track, other: Track) -> Iterator[tuple[_Points, Floats]]:
    """The direction of each side, and how far apart along it the middles must be for the boxes to be clear."""
    turn = other.heading - one.heading
    cos, sin = np.abs(np.cos(turn)), np.abs(np.sin(turn))
    for own, far in ((one, other), (other, one)):
        ahead = np.exp(1j * own.heading)
        yield ahead, (own.length_m + far.length_m * cos + far.width_m * sin) / 2
        yield 1j * ahead, (own.width_m + far.length_m * sin + far.width_m * cos) / 2


def _nearest_corner(box: Track, other: Track) -> Floats:
    half = complex(other.length_m, other.width_m) / 2
    corners = np.array([half, -half, half.conjugate(), -half.conjugate()])[:, np.newaxis]
    seen = (_middles(other) + corners * np.exp(1j * other.heading) - _middles(box)) * np.exp(
        -1j * box.heading
    )
    beyond = np.abs(seen.real) - box.length_m / 2, np.abs(seen.imag) - box.width_m / 2
    return np.hypot(*np.maximum(beyond, 0)).min(axis=0)
