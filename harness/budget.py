"""Budgets and lengths of time, as people write them."""

import re
from typing import Self

from pydantic import BaseModel, ConfigDict

from ..scenarios.errors import InputError

_SECONDS_IN = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86_400.0}
_PART = re.compile(
    r"(\d{1,12}(?:\.\d*)?|\.\d+)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"
)


class Budget(BaseModel):
    """What one session may spend: time or tests."""

    model_config = ConfigDict(frozen=True)

    seconds: float | None = None
    tests: int | None = None

    @classmethod
    def parse(cls, time: str | None, tests: int | None) -> Self:
        if time is not None and tests is not None:
            raise InputError("--budget and --tests are two ways to set one limit. Give only one.")
        if tests is not None:
            return cls(tests=whole_number(tests, "--tests", 1))
        return cls(seconds=parse_duration("120m" if time is None else time, "--budget"))

    def __str__(self) -> str:
        return format_duration(self.seconds) if self.seconds is not None else counted(self.tests or 0, "test")


def parse_duration(text: str, flag: str) -> float:
    """Seconds, from a text such as 120m, 2h or 1h30m."""
    rest = str(text).strip().lower()
    seconds = sum(
        float(n) * _SECONDS_IN[unit if unit == "ms" else unit[0]] for n, unit in _PART.findall(rest)
    )
    if _PART.sub("", rest) or seconds <= 0:
        raise InputError(
            f"{flag} {text}: is not a length of time above zero with a unit. Write 90s, 120m or 1h30m."
        )
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, spare = divmod(round(seconds), 60)
    if minutes < 180:
        return f"{minutes} min" + (f" {spare} s" if spare else "")
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h" + (f" {minutes} min" if minutes else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def whole_number(value: int, flag: str, least: int, most: int | None = None) -> int:
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        allowed = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{flag} {value}: must be a whole number, {allowed}.")
    return int(value)
