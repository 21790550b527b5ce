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
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, error_model="numpy")(function)


@physics
def pick(condition: Flag, chosen: Real, otherwise: Real) -> Real:
    """Both values are worked out beforehand, which turns the choice into a blend."""
    return chosen if condition else otherwise


# Told that there is no NaN, the compiler makes each of these one instruction. No rounding changes.
@register_jitable(forceinline=True, no_cfunc_wrapper=True, fastmath={"nnan", "nsz"})
def least(a: Real, b: Real) -> Real:
    return a if a < b else b


@register_jitable(forceinline=True, no_cfunc_wrapper=True, fastmath={"nnan", "nsz"})
def most(a: Real, b: Real) -> Real:
    return a if a > b else b


@physics
def lowest(so_far: Real, value: Real, counts: Flag) -> Real:
    """A running minimum of values that are never negative.

    `abs` keeps the compiler from storing the result under a mask, which is very slow on AMD processors.
    """
    return least(abs(so_far), pick(counts, value, F(np.inf)))


@physics
def highest(so_far: Real, value: Real, counts: Flag) -> Real:
    return most(abs(so_far), pick(counts, value, ZERO))


@physics
def clamp(value: Real, low: Real, high: Real) -> Real:
    return least(most(value, low), high)


@physics
def root(value: Real) -> Real:
    """The square root, and zero below zero."""
    return F(math.sqrt(most(value, ZERO)))


@physics
def sine_cosine(angle: Real) -> tuple[Real, Real]:
    """Taylor series, good to 4e-6 up to a right angle, summed in pairs so that few steps wait on others."""
    a2 = angle * angle
    a4 = a2 * a2
    sine = (ONE + a2 * F(-1 / 6)) + a4 * ((F(1 / 120) + a2 * F(-1 / 5040)) + a4 * F(1 / 362880))
    cosine = (F(1 / 24) + a2 * F(-1 / 720)) + a4 * (F(1 / 40320) + a2 * F(-1 / 3628800))
    return angle * sine, (ONE - a2 * HALF) + a4 * cosine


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
