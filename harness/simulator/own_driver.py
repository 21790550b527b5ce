"""The user's own driver in the loop: compiled where numba can compile it, and else as plain Python."""

import inspect
import logging
import math
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import FrameType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted, register_jitable

from ...scenarios.errors import InputError
from ..user_code import describe_failure, load_object
from . import cpu
from .layout import BLOCK, WIDTH, Blocks, Rules
from .observation import MEMORY_SIZE, Observation
from .observing import command, for_plain_python, observe

log = logging.getLogger(__name__)

Watcher = Callable[[Blocks], object]
_DRIVE_ALL = (numba.from_dtype(BLOCK)[::1], numba.float64[:, :, ::1], numba.int64)


class _BadAnswerError(Exception):
    pass


class OwnDriver:
    """A function of (observation) or (observation, memory), or a class whose instances are one."""

    def __init__(self, reference: str, compile_it: bool = True) -> None:
        self._reference = reference
        found = load_object(reference, "function")
        self._driver: Any = found.py_func if is_jitted(found) else found
        self._is_class = inspect.isclass(found)
        self._compile_it = compile_it and inspect.isfunction(self._driver)
        self._takes_memory = self._check_signature()

    @property
    def is_compiled(self) -> bool:
        return self._drive_all is not None

    def run(self, blocks: Blocks, rules: Rules, threads: int, watch: Watcher | None = None) -> dict[int, str]:
        """Run the worlds to their end. Returns the error of each world whose driver failed."""
        start = blocks.copy()
        if self.is_compiled:
            cpu.in_threads(lambda part: self._run_compiled(part, rules, watch), blocks, threads)
        # Compiled code cannot say where it failed, so such a world runs again as plain Python.
        left = blocks["driver_failed" if self.is_compiled else "running"]
        errors = {}
        for world in np.flatnonzero(left).tolist():
            b, i = divmod(world, WIDTH)
            alone = _alone(start[b], i)
            try:
                self._run_plain(alone, rules, watch)
            except _BadAnswerError as answer:
                errors[world] = (
                    f"the driver {answer} ({self._place_of_last_return(_alone(start[b], i), rules)})"
                )
            except (Exception, SystemExit) as error:
                errors[world] = f"the driver raised {describe_failure(error)}"
            else:
                for name in BLOCK.names or ():
                    blocks[b][name][..., i] = alone[0][name][..., 0]
        return errors

    def _check_signature(self) -> bool:
        problem = InputError(
            f"python:{self._reference}: a driver is def drive(observation[, memory]), "
            "or a class that is built without arguments and has such a __call__. Change its parameters."
        )
        if self._is_class and not ("__call__" in dir(self._driver) and _accepts(self._driver, 0)):
            raise problem
        function, bound = (self._driver.__call__, 1) if self._is_class else (self._driver, 0)
        if _accepts(function, bound + 1):
            return "memory" in inspect.signature(function).parameters and _accepts(function, bound + 2)
        if _accepts(function, bound + 2):
            return True
        raise problem

    @cached_property
    def _drive_all(self) -> Callable[..., None] | None:
        if not self._compile_it:
            return None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return _compile(self._driver, self._takes_memory)
        except Exception as error:  # numba reports what it cannot compile in many ways
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            reason = next((line for line in lines if not line.startswith("Failed in")), type(error).__name__)
            log.warning(
                "python:%s runs as plain Python, which is slower. Numba said: %s", self._reference, reason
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

    def _run_plain(
        self, alone: Blocks, rules: Rules, watch: Watcher | None, returns: list[str] | None = None
    ) -> None:
        observe_first, command_first = for_plain_python()
        driver = self._driver() if self._is_class else self._driver
        memory = (np.zeros(MEMORY_SIZE),) if self._takes_memory else ()
        running = alone["running"][0]

        def between(step: int) -> None:
            if watch:
                watch(alone)
            if running[0]:
                arguments = (observe_first(alone, step), *memory)
                answer = (
                    driver(*arguments) if returns is None else _noting_returns(driver, arguments, returns)
                )
                command_first(alone, *_controls(answer, arguments[0]))

        cpu.run_stepwise(alone, rules, between)

    def _place_of_last_return(self, alone: Blocks, rules: Rules) -> str:
        returns = [self._reference]
        with suppress(Exception, SystemExit):
            self._run_plain(alone, rules, None, returns)
        return returns[-1]


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def _alone(block: Any, i: int) -> Blocks:
    """A block in which a copy of world `i` comes first, and nothing else runs."""
    alone = np.empty(1, BLOCK)
    for name in BLOCK.names or ():
        alone[0][name] = block[name][..., i, np.newaxis]
    alone["running"][0, 1:] = 0
    return alone


def _controls(answer: Any, observation: Observation) -> tuple[float, float]:
    try:
        acceleration, steering = answer
        if math.isfinite(acceleration) and math.isfinite(steering):
            return float(acceleration), float(steering)
    except (TypeError, ValueError, OverflowError):
        pass
    raise _BadAnswerError(
        f"returned {answer!r:.80} at {observation.time:.1f} s, not a finite acceleration and steering angle"
    )


def _noting_returns(driver: Callable[..., Any], arguments: tuple[Any, ...], returns: list[str]) -> Any:
    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "return":
            returns[-1] = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        return driver(*arguments)
    finally:
        sys.setprofile(earlier)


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
