"""A user's function in the simulator's loop: compiled where numba can compile it, and else as plain Python."""

import inspect
import logging
import math
import random
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from ...scenarios.compiling import compiled
from ..plugins.crashes import signature_of_exception
from ..plugins.user_code import describe_failure
from ..simulator import cpu
from ..simulator.arithmetic import FAR, ZERO, F
from ..simulator.batches import Watcher
from ..simulator.cpu import physics_digest
from ..simulator.geometry import ego_pose, place, seen_from
from ..simulator.layout import (
    ACTORS,
    BLOCK,
    COLOURS,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    KINDS,
    MAX_STEERING,
    STEP_S,
    WHEELBASE,
    WIDTH,
    Block,
    Blocks,
    Rules,
)
from ..simulator.observation import MEMORY_SIZE, PATH_POINTS, PATH_SPACING_M, Actor, Observation
from .command import StackFailedError
from .fresh import FreshCode
from .function import BAD_ANSWER, BadAnswerError, PlainDriver, uncompiled
from .hosted import HostedDriver

log = logging.getLogger(__name__)

_DRIVE_ALL = (numba.from_dtype(BLOCK)[::1], numba.float64[:, :, ::1], numba.int64)

_LIGHT_RANGE_M = 100.0


class SimDriver:
    def __init__(self, reference: str, compile_it: bool = True, hosted: HostedDriver | None = None) -> None:
        self.plain = hosted or PlainDriver(reference)
        self._compile_it = compile_it
        #: The signature of each error that was the driver's crash, until somebody clears them.
        self.crashes: dict[str, str | None] = {}

    @property
    def is_compiled(self) -> bool:
        return self._drive_all is not None

    def run(self, blocks: Blocks, rules: Rules, watch: Watcher | None = None) -> dict[int, str]:
        start = blocks.copy()
        if self.is_compiled:
            self._run_compiled(blocks, rules, watch)
        # Compiled code cannot say where it failed, so such a world runs again as plain Python.
        left = blocks["driver_failed" if self.is_compiled else "running"]
        errors = {}
        for world in np.flatnonzero(left).tolist():
            b, i = divmod(world, WIDTH)
            alone = _alone(start[b], i)
            try:
                self._run_plain(alone, rules, watch)
            except BadAnswerError as answer:
                errors[world] = self._with_line(answer, _alone(start[b], i), rules)
                self.crashes[errors[world]] = BAD_ANSWER
            except StackFailedError as failed:
                errors[world], self.crashes[str(failed)] = str(failed), failed.signature
            except (Exception, SystemExit) as error:
                errors[world] = f"the driver raised {describe_failure(error)}"
                self.crashes[errors[world]] = signature_of_exception(error)
            for name in BLOCK.names or ():  # also what a driver had hit before it failed
                blocks[b][name][..., i] = alone[0][name][..., 0]
        return errors

    @cached_property
    def _drive_all(self) -> Callable[..., None] | None:
        if not (self._compile_it and isinstance(self.plain, PlainDriver) and self.plain.is_function):
            return None
        try:
            return _compile(self.plain.fresh, self.plain.takes_memory)
        except Exception as error:  # numba reports what it cannot compile in many ways
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            reason = next((line for line in lines if not line.startswith("Failed in")), type(error).__name__)
            log.warning(
                "python:%s runs as plain Python, which is slower: %s",
                self.plain.reference,
                reason,
            )
            return None

    def _run_compiled(self, blocks: Blocks, rules: Rules, watch: Watcher | None) -> None:
        drive_all = self._drive_all
        assert drive_all is not None
        memory = np.zeros((len(blocks), WIDTH, MEMORY_SIZE))

        def between(step: int) -> None:
            if watch:
                watch(blocks)
            drive_all(blocks, memory, step)

        cpu.run_stepwise(blocks, rules, between)

    def _run_plain(self, alone: Blocks, rules: Rules, watch: Watcher | None, note_line: bool = False) -> None:
        observe_first, command_first, seed_numba = _for_plain_python()
        running, seed = alone["running"][0], int(alone["bits"][0, 0])  # those come from the test's seed
        seed_numba(seed)
        with self.plain.driving(seed, note_line) as drive:

            def between(step: int) -> None:
                if watch:
                    watch(alone)
                if running[0]:
                    command_first(alone, *drive(observe_first(alone, step)))

            cpu.run_stepwise(alone, rules, between)

    def _with_line(self, answer: BadAnswerError, alone: Blocks, rules: Rules) -> str:
        """Noting lines is slow, so only a run that went wrong is repeated with it."""
        with suppress(Exception, SystemExit):
            try:
                self._run_plain(alone, rules, None, note_line=True)
            except BadAnswerError as again:
                return str(again)
        return str(answer)


def _alone(block: Any, i: int) -> Blocks:
    """A block in which a copy of world `i` comes first, and nothing else runs."""
    alone = np.empty(1, BLOCK)
    for name in BLOCK.names or ():
        alone[0][name] = block[name][..., i, np.newaxis]
    alone["running"][0, 1:] = 0
    return alone


@cache
def _compile(code: FreshCode, takes_memory: bool) -> Callable[..., None]:
    """Numba freezes the globals, and refuses code that changes them. So compiled runs can share no state but one."""
    with code.pristine() as found, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        drive_all = _compile_loop(uncompiled(found), takes_memory)
        if "_random_state" in drive_all.inspect_llvm(_DRIVE_ALL):
            raise ValueError("it draws random numbers, and compiled runs would share one generator")
    return drive_all


def _compile_loop(function: Any, takes_memory: bool) -> Any:
    for helper in list(function.__globals__.values()):
        if inspect.isfunction(helper) and helper.__module__ == function.__module__:
            register_jitable(boundscheck=True)(helper)
    driver = numba.njit(function, boundscheck=True)
    call = driver if takes_memory else numba.njit(lambda observation, _: driver(observation))

    def drive_all(blocks: Blocks, memory: Any, step: int) -> None:
        for b in range(len(blocks)):
            w = blocks[b]
            for i in range(WIDTH):
                if w.running[i] and not drive_one(w, i, memory[b, i], step):
                    w.running[i], w.driver_failed[i] = 0, 1

    @numba.njit
    def drive_one(w: Any, i: int, memory: Any, step: int) -> bool:
        observation = _observe(w, i, step)
        try:
            acceleration, steering = call(observation, memory)
        except Exception:
            return False
        _command(w, i, np.float64(acceleration), np.float64(steering))
        return math.isfinite(acceleration) and math.isfinite(steering)

    return numba.njit(_DRIVE_ALL, nogil=True)(drive_all)


@register_jitable
def _observe(w: Block, i: int, step: int) -> Observation:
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
def _command(w: Block, i: int, acceleration: float, steering: float) -> None:
    """The vehicle holds both within its own limits."""
    lock = np.float64(MAX_STEERING)
    w.wanted_acceleration[i] = min(max(acceleration, -1e6), 1e6)
    w.wanted_curvature[i] = math.tan(min(max(steering, -lock), lock)) / np.float64(WHEELBASE)


@cache
def _for_plain_python() -> tuple[Callable[..., Any], ...]:
    """`_observe` and `_command` for the first world of some blocks. Being compiled, they round the same."""
    digest = physics_digest()

    def observe_first(blocks: Blocks, step: int) -> Observation:
        _ = digest
        return _observe(blocks[0], 0, step)

    def command_first(blocks: Blocks, acceleration: float, steering: float) -> None:
        _ = digest
        _command(blocks[0], 0, acceleration, steering)

    def seed_numba(seed: int) -> None:
        """For the helpers that the user has compiled."""
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002

    return compiled(observe_first), compiled(command_first), compiled(seed_numba)
