"""The kinds of variable that a space is made of.

Inside Hairpin a scenario is a *point*: a row of floats with one *code* per variable. A categorical
variable's code is the position of its value; a range's code is the value itself.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

Value = bool | int | float | str
Scenario = dict[str, Value]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

RANGE_BINS = 5
_NUMBERS = (float, int, np.floating, np.integer)
_PLAIN_VALUES = (int, str, float, Real, np.bool_)  # the test for Real is slow, so the usual types come first


def range_bins(codes: Floats, low: float | Floats, width: float | Floats) -> Floats:
    """Which of five equal parts of a range each code lies in."""
    # Multiplying first keeps a value that lies exactly on an edge out of the bin below it.
    return np.minimum(np.floor((codes - low) * RANGE_BINS / width), RANGE_BINS - 1)


@dataclass(frozen=True)
class Condition:
    """Holds where the code of `variable` lies in one of the closed intervals."""

    variable: str
    intervals: tuple[tuple[float, float], ...]

    def holds(self, codes: Floats) -> Flags:
        return np.any([(low <= codes) & (codes <= high) for low, high in self.intervals], axis=0)

    def holds_at(self, code: float) -> bool:
        return any(low <= code <= high for low, high in self.intervals)


@dataclass(frozen=True)
class Categorical:
    """One of a list of values. They have no order unless `ordered` says so."""

    name: str
    values: tuple[Value, ...]
    labels: tuple[str, ...] = ()
    ordered: bool = False
    when: tuple[Condition, ...] = ()
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def low(self) -> float:
        return 0.0

    @property
    def high(self) -> float:
        return len(self.values) - 1.0

    @property
    def size(self) -> float:
        return len(self.values)

    @cached_property
    def _codes(self) -> Mapping[object, float]:
        return {value: float(code) for code, value in enumerate(self.values)}

    def code(self, value: object) -> float:
        """The value's code, or NaN where the variable cannot take it."""
        return self._codes.get(value, math.nan) if isinstance(value, _PLAIN_VALUES) else math.nan

    def value(self, code: float) -> Value:
        return self.values[int(code)]

    def label(self, value: Value) -> str:
        code = self.code(value)
        return self.labels[int(code)] if self.labels and not math.isnan(code) else str(value)

    def describe(self) -> str:
        names = [f"{value} ({label})" for value, label in zip(self.values, self.labels, strict=False)]
        names = names or [str(value) for value in self.values]
        return "one of " + ", ".join(names[:12]) + (", …" if len(names) > 12 else "")


@dataclass(frozen=True)
class Range:
    """A number from `low` to `high`, both included."""

    name: str
    low: float
    high: float
    integer: bool = False
    when: tuple[Condition, ...] = ()
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def ordered(self) -> bool:
        return True

    @property
    def size(self) -> float:
        if self.integer or self.low == self.high:
            return int(self.high - self.low) + 1
        return math.inf

    def code(self, value: object) -> float:
        """The value's code, or NaN where the variable cannot take it."""
        if not isinstance(value, _NUMBERS) or not self.low <= value <= self.high:
            return math.nan
        # Adding zero turns -0.0 into 0.0, so that equal points have equal bytes.
        return math.nan if self.integer and value != int(value) else float(value) + 0.0

    def value(self, code: float) -> Value:
        return int(code) if self.integer else float(code)

    def label(self, value: Value) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    def bins(self, codes: Floats) -> Floats:
        return range_bins(codes, self.low, (self.high - self.low) or 1.0)

    def describe(self) -> str:
        kind = "a whole number" if self.integer else "a number"
        return f"{kind} from {self.value(self.low)} to {self.value(self.high)}"


Variable = Categorical | Range


def is_quantity(variable: Variable) -> bool:
    """Whether a number between or beyond the variable's own values still means something."""
    if isinstance(variable, Range):
        return True
    return variable.ordered and not any(isinstance(value, str | bool) for value in variable.values)
