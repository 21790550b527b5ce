"""One world of a block as an `Observation`, and a driver's answer as that world's controls."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import register_jitable

from ...scenarios.compiling import compiled
from .arithmetic import FAR, ZERO, F
from .cpu import physics_digest
from .geometry import ego_pose, place, seen_from
from .layout import (
    ACTORS,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    MAX_STEERING,
    STEP_S,
    WHEELBASE,
    Block,
    Blocks,
)
from .observation import PATH_POINTS, PATH_SPACING_M, Actor, Observation

KINDS = ("car", "two_wheeler", "pedestrian")
COLOURS = ("green", "amber", "red")
_LIGHT_RANGE_M = 100.0


@register_jitable
def observe(w: Block, i: int, step: int) -> Observation:
    wide = np.float64
    ego = ego_pose(w, i, w.s[i], w.d[i])
    path = np.empty((PATH_POINTS, 2))
    for point in range(PATH_POINTS):
        pose = seen_from(ego, place(w, i, w.s[i] + F(point * PATH_SPACING_M), ZERO))
        path[point, 0], path[point, 1] = pose.x, pose.y

    actors = []
    for a in range(ACTORS):
        if w.seen_ahead[a, i] < FAR:
            pose = seen_from(ego, place(w, i, w.s[i] + w.seen_ahead[a, i], w.seen_d[a, i]))
            along, across = w.seen_speed[a, i], w.seen_drift[a, i]
            actors.append(
                Actor(
                    a,
                    KINDS[int(w.kind[a, i])],
                    wide(pose.x),
                    wide(pose.y),
                    wide(along * pose.cos - across * pose.sin),
                    wide(along * pose.sin + across * pose.cos),
                    2 * wide(w.half_length[a, i]),
                    2 * wide(w.half_width[a, i]),
                    wide(w.seen_ahead[a, i]),
                    wide(w.seen_d[a, i]),
                )
            )

    to_line = wide(w.stop_line[i] - w.s[i] - EGO_HALF_LENGTH)
    light_ahead = 0 <= to_line <= _LIGHT_RANGE_M
    return Observation(
        step * STEP_S,
        STEP_S,
        wide(w.speed[i]),
        wide(w.target_speed[i]),
        wide(w.d[i]),
        math.atan2(wide(w.yaw_sin[i]), wide(w.yaw_cos[i])),
        2 * wide(EGO_HALF_LENGTH),
        2 * wide(EGO_HALF_WIDTH),
        wide(WHEELBASE),
        wide(w.visibility[i]),
        path,
        actors,
        COLOURS[w.seen_light[i]] if light_ahead else "none",
        to_line if light_ahead else math.inf,
    )


@register_jitable
def command(w: Block, i: int, acceleration: float, steering: float) -> None:
    """The vehicle holds both within its own limits."""
    lock = np.float64(MAX_STEERING)
    w.wanted_acceleration[i] = min(max(acceleration, -1e6), 1e6)
    w.wanted_curvature[i] = math.tan(min(max(steering, -lock), lock)) / np.float64(WHEELBASE)


@cache
def for_plain_python() -> tuple[Callable[..., Observation], Callable[..., None]]:
    """`observe` and `command` for the first world of some blocks. Being compiled, they round the same."""
    digest = physics_digest()

    def observe_first(blocks: Blocks, step: int) -> Observation:
        _ = digest
        return observe(blocks[0], 0, step)

    def command_first(blocks: Blocks, acceleration: float, steering: float) -> None:
        _ = digest
        command(blocks[0], 0, acceleration, steering)

    return compiled(observe_first), compiled(command_first)
