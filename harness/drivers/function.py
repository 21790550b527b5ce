"""A user's driver as plain Python, for any backend. This module does not import numba."""

import inspect
import math
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from ...scenarios.errors import InputError
from ..plugins.user_code import load_object
from ..simulator.observation import MEMORY_SIZE, Observation

Controls = tuple[float, float]


class BadAnswerError(Exception):
    """The driver returned something other than two finite numbers."""


class PlainDriver:
    """A function of (observation) or (observation, memory), or a class whose instances are one."""

    def __init__(self, reference: str) -> None:
        self.reference = reference
        found = load_object(reference, "function")
        self.code: Any = getattr(found, "py_func", found)  # the user may have compiled it already
        self._is_class = inspect.isclass(found)
        self.takes_memory = self._check_signature()

    def start(self, note_line: bool = True) -> Callable[[Observation], Controls]:
        """The driver of one run. With `note_line` it is slower, and a bad answer names the line that gave it."""
        driver = self.code() if self._is_class else self.code
        memory = (np.zeros(MEMORY_SIZE),) if self.takes_memory else ()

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

    def _check_signature(self) -> bool:
        problem = InputError(
            f"python:{self.reference}: a driver is def drive(observation[, memory]), "
            "or a class that is built without arguments and has such a __call__. Change its parameters."
        )
        if self._is_class and not ("__call__" in dir(self.code) and _accepts(self.code, 0)):
            raise problem
        function, bound = (self.code.__call__, 1) if self._is_class else (self.code, 0)
        if _accepts(function, bound + 1):
            return "memory" in inspect.signature(function).parameters and _accepts(function, bound + 2)
        if _accepts(function, bound + 2):
            return True
        raise problem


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
