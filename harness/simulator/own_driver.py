"""The user's own driver in the loop: compiled where numba can compile it, and else as plain Python."""

import inspect
import logging
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from ..drivers.function import BadAnswerError, PlainDriver
from ..plugins.user_code import describe_failure
from . import cpu
from .layout import BLOCK, WIDTH, Blocks, Rules
from .observation import MEMORY_SIZE
from .observing import command, for_plain_python, observe

log = logging.getLogger(__name__)

Watcher = Callable[[Blocks], object]
_DRIVE_ALL = (numba.from_dtype(BLOCK)[::1], numba.float64[:, :, ::1], numba.int64)


class OwnDriver:
    def __init__(self, reference: str, compile_it: bool = True) -> None:
        self.plain = PlainDriver(reference)
        self._compile_it = compile_it and inspect.isfunction(self.plain.code)

    @property
    def is_compiled(self) -> bool:
        return self._drive_all is not None

    def run(self, blocks: Blocks, rules: Rules, watch: Watcher | None = None) -> dict[int, str]:
        """Run the worlds to their end. Returns the error of each world whose driver failed."""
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
            except (Exception, SystemExit) as error:
                errors[world] = f"the driver raised {describe_failure(error)}"
            else:
                for name in BLOCK.names or ():
                    blocks[b][name][..., i] = alone[0][name][..., 0]
        return errors

    @cached_property
    def _drive_all(self) -> Callable[..., None] | None:
        if not self._compile_it:
            return None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return _compile(self.plain.code, self.plain.takes_memory)
        except Exception as error:  # numba reports what it cannot compile in many ways
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            reason = next((line for line in lines if not line.startswith("Failed in")), type(error).__name__)
            log.warning(
                "python:%s runs as plain Python, which is slower. Numba said: %s",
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
        observe_first, command_first = for_plain_python()
        drive, running = self.plain.start(note_line), alone["running"][0]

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
def _compile(function: Any, takes_memory: bool) -> Callable[..., None]:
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
        observation = observe(w, i, step)
        try:
            acceleration, steering = call(observation, memory)
        except Exception:
            return False
        command(w, i, np.float64(acceleration), np.float64(steering))
        return math.isfinite(acceleration) and math.isfinite(steering)

    return numba.njit(_DRIVE_ALL, nogil=True)(drive_all)
