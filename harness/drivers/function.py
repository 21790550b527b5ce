"""A user's driver as plain Python, for any backend and interpreter. This module does not import numba."""

from __future__ import annotations

import inspect
import math
import sys
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Iterator, Tuple

from ...scenarios.errors import InputError
from ..plugins.user_code import ending_forks
from ..simulator.observation import MEMORY_SIZE, Observation
from .fresh import as_array, fresh_code, seeded

Controls = Tuple[float, float]
#: The signature of a driver that gives one.
BAD_ANSWER = "no finite controls"


class BadAnswerError(Exception):
    """The driver returned something other than two finite numbers."""


class PlainDriver:
    """A function of (observation) or (observation, memory), or a class whose instances are one."""

    def __init__(self, reference: str) -> None:
        self.reference = reference
        self.fresh = fresh_code(reference)
        with self.fresh.pristine() as found:
            self.is_function = inspect.isfunction(uncompiled(found))
            self.takes_memory = self._check_signature(uncompiled(found))

    @contextmanager
    def driving(self, seed: int, note_line: bool = True) -> Iterator[Callable[[Observation], Controls]]:
        """The driver of one run. With `note_line` it is slower, and a bad answer names the line that gave it."""
        with self.fresh.pristine() as found, seeded(seed), ending_forks():
            driver: Any = found() if inspect.isclass(found) else uncompiled(found)
            yield self._checked(driver, note_line)

    def _checked(self, driver: Callable[..., Any], note_line: bool) -> Callable[[Observation], Controls]:
        memory = (as_array([0.0] * MEMORY_SIZE),) if self.takes_memory else ()

        def drive(observation: Observation) -> Controls:
            if note_line:
                answer, place = _answer_and_line(driver, observation, *memory)
            else:
                answer, place = driver(observation, *memory), self.reference
            try:
                acceleration, steering = answer
                if math.isfinite(acceleration) and math.isfinite(steering):
                    return float(acceleration), float(steering)
            except (TypeError, ValueError, OverflowError):
                pass
            raise BadAnswerError(
                f"the driver returned {answer!r:.80} at {observation.time:.1f} s, "
                f"not a finite acceleration and steering angle ({place})"
            )

        return drive

    def _check_signature(self, code: Any) -> bool:
        problem = InputError(
            f"python:{self.reference}: a driver is def drive(observation[, memory]), "
            "or a class that is built without arguments and has such a __call__. Change its parameters."
        )
        if inspect.isclass(code) and not ("__call__" in dir(code) and _accepts(code, 0)):
            raise problem
        function, bound = (code.__call__, 1) if inspect.isclass(code) else (code, 0)
        if _accepts(function, bound + 1):
            return "memory" in inspect.signature(function).parameters and _accepts(function, bound + 2)
        if _accepts(function, bound + 2):
            return True
        raise problem


def uncompiled(found: Any) -> Any:
    """The user may have compiled their function already."""
    return getattr(found, "py_func", found)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def _answer_and_line(driver: Callable[..., Any], *arguments: Any) -> tuple[Any, str]:
    last_return = ("", 0)

    def note(frame: FrameType, event: str, _: object) -> None:
        nonlocal last_return
        if event == "return":
            last_return = frame.f_code.co_filename, frame.f_lineno

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        answer = driver(*arguments)
    finally:
        sys.setprofile(earlier)
    return answer, f"{Path(last_return[0]).name}, line {last_return[1]}"
