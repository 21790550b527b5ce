"""The small operations that the physics is written in.

All of it is single precision, has no branches and calls no maths library. So a loop over worlds
becomes vector instructions, and a world's result never depends on what it was batched with.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

#: Wraps every literal, because numba widens `float32 * 0.5` to double precision.
F = np.float32
#: A float32 in compiled code; the geometry also takes arrays of them.
Real = Any
Flag = Any

ZERO, HALF, ONE, TWO = F(0), F(0.5), F(1), F(2)
FAR = F(1e6)


def physics(function: Function) -> Function:
    """Leaves a function as plain Python, and lets compiled code for any device inline it."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


@physics
def pick(condition: Flag, chosen: Real, otherwise: Real) -> Real:
    """Both values are worked out beforehand, which turns the choice into a blend."""
    return chosen if condition else otherwise


@physics
def least(a: Real, b: Real) -> Real:
    return a if a < b else b


@physics
def most(a: Real, b: Real) -> Real:
    return a if a > b else b


@physics
def clamp(value: Real, low: Real, high: Real) -> Real:
    return least(most(value, low), high)


@physics
def root(value: Real) -> Real:
    """The square root, and zero below zero."""
    return F(math.sqrt(most(value, ZERO)))


@physics
def sine_cosine(angle: Real) -> tuple[Real, Real]:
    """Taylor series, exact in single precision up to a right angle."""
    x = angle * angle
    sine = F(-1 / 5040) + x * (F(1 / 362880) + x * F(-1 / 39916800))
    cosine = F(-1 / 720) + x * (F(1 / 40320) + x * (F(-1 / 3628800) + x * F(1 / 479001600)))
    sine = ONE + x * (F(-1 / 6) + x * (F(1 / 120) + x * sine))
    return angle * sine, ONE + x * (F(-1 / 2) + x * (F(1 / 24) + x * cosine))


@physics
def next_bits(bits: Real) -> Real:
    """Marsaglia's 32-bit xorshift generator."""
    bits = np.uint32(bits ^ (bits << np.uint32(13)))
    bits = np.uint32(bits ^ (bits >> np.uint32(17)))
    return np.uint32(bits ^ (bits << np.uint32(5)))


@physics
def noise(bits: Real, byte: int) -> Real:
    """One of the four bytes as an even draw with mean 0 and standard deviation 1."""
    drawn = np.int32((bits >> np.uint32(8 * byte)) & np.uint32(255))
    return (F(drawn) - F(127.5)) * F(1 / 73.9)
