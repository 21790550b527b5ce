"""The kinds of variable that a space is made of.

Inside Hairpin a scenario is a *point*: a row of floats with one *code* per variable. A categorical
variable's code is the position of its value; a range's code is the value itself.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

Value = bool | int | float | str
Scenario = dict[str, Value]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

RANGE_BINS = 5
_ROUNDING = 5e-7  # relative: a few steps of a 32-bit float
_FLOATS = (float, np.floating)
_NUMBERS = (float, int, np.floating, np.integer)
_PLAIN_VALUES = (int, str, float, Real, np.bool_)  # the test for Real is slow, so the usual types come first


def range_bins(codes: Floats, low: float | Floats, width: float | Floats) -> Floats:
    """Which of five equal parts of a range each code lies in."""
    # Multiplying first keeps a value that lies exactly on an edge out of the bin below it.
    return np.minimum(np.floor((codes - low) * RANGE_BINS / width), RANGE_BINS - 1)


def _rounds_to(number: float, meant: float, gap: float) -> bool:
    """Whether rounding alone parts `number` from `meant`, which lies `gap` from its nearest neighbour."""
    tolerance = min(_ROUNDING * (abs(meant) or min(gap, 1.0)), gap / 1000)
    return abs(number - meant) <= tolerance and not number.is_integer()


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
    #: Set where the values are those of a range with a step.
    step: float | None = None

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
        """The value's code, or NaN where the variable cannot take it. Rounding error does not count."""
        code = self._codes.get(value) if isinstance(value, _PLAIN_VALUES) else math.nan
        if code is None and isinstance(value, _FLOATS):
            number = float(value)
            above = bisect(self._numbers, number)
            around = self._numbers[max(above - 2, 0) : above + 2]
            for listed in around:
                gap = min((abs(listed - other) for other in around if other != listed), default=math.inf)
                if _rounds_to(number, listed, gap):
                    return self._codes[listed]
        return math.nan if code is None else code

    @cached_property
    def _numbers(self) -> list[float]:
        return sorted(value for value in self.values if not isinstance(value, str | bool))

    def value(self, code: float) -> Value:
        return self.values[int(code)]

    def label(self, value: Value) -> str:
        code = self.code(value)
        return self.labels[int(code)] if self.labels and not math.isnan(code) else str(value)

    def describe(self) -> str:
        if self.step is not None and len(self.values) > 3:
            return f"a number from {self.values[0]} to {self.values[-1]} in steps of {self.step:.15g}"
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
    #: Whether equal ratios count alike, not equal differences. Then 0 < low < high.
    log: bool = False

    @property
    def ordered(self) -> bool:
        return True

    @property
    def size(self) -> float:
        if self.integer or self.low == self.high:
            return int(self.high - self.low) + 1
        return math.inf

    def code(self, value: object) -> float:
        """The value's code, or NaN where the variable cannot take it. Rounding error does not count."""
        if type(value) is float and not self.integer and self.low <= value <= self.high:
            return value + 0.0  # the usual case, and every value of every test comes here twice
        if not isinstance(value, _NUMBERS):
            return math.nan
        number = float(value) if isinstance(value, _FLOATS) else int(value)
        if self.low <= number <= self.high and (not self.integer or number == int(number)):
            return number + 0.0  # turns -0.0 into 0.0, so that equal points have equal bytes
        if isinstance(number, int) or math.isnan(number):
            return math.nan
        nearest = min(max(number, self.low), self.high)
        nearest, gap = (round(nearest), 1.0) if self.integer else (nearest, self.high - self.low or math.inf)
        return nearest + 0.0 if _rounds_to(number, nearest, gap) else math.nan

    def value(self, code: float) -> Value:
        return int(code) if self.integer else float(code)

    def label(self, value: Value) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    def at(self, shares: Floats) -> Floats:
        """The codes at these shares of the way from `low` to `high`."""
        if self.log:
            codes = np.exp(math.log(self.low) + np.clip(shares, 0, 1) * self._log_width)
        else:
            codes = self.low + shares * (self.high - self.low)
        codes = np.where(shares <= 0, self.low, np.where(shares >= 1, self.high, codes))
        return np.clip(codes.round() if self.integer else codes, self.low, self.high)

    def shares(self, codes: Floats) -> Floats:
        """The inverse of `at`."""
        if self.log:
            return (np.log(codes) - np.log(self.low)) / self._log_width
        return (codes - self.low) / ((self.high - self.low) or 1.0)

    @property
    def _log_width(self) -> float:
        return float(np.log(self.high) - np.log(self.low))

    def bins(self, codes: Floats) -> Floats:
        if self.log:
            return range_bins(self.shares(codes), 0.0, 1.0)
        return range_bins(codes, self.low, (self.high - self.low) or 1.0)

    def describe(self) -> str:
        kind = "a whole number" if self.integer else "a number"
        return f"{kind} from {self.value(self.low)} to {self.value(self.high)}"


Variable = Categorical | Range


def stepped(name: str, low: float, high: float, step: float, integer: bool = False) -> Categorical:
    """`low` and each step after it up to `high`, as a person would write them: 0.3, not 0.30000000000000004."""
    start, stride = Decimal(repr(low)), Decimal(repr(step))
    numbers = (start + position * stride for position in range(step_count(low, high, step)))
    return Categorical(name, tuple(map(int if integer else float, numbers)), ordered=True, step=step)


def step_count(low: float, high: float, step: float) -> int:
    # A last value that only rounding puts beyond `high` counts, as with a step of 0.3333333334.
    return int((Decimal(repr(high)) - Decimal(repr(low))) / Decimal(repr(step)) + Decimal("1e-9")) + 1


def is_binned(variable: Variable) -> bool:
    """Whether cells go by five parts of its range, not by its values."""
    return isinstance(variable, Range) or (variable.step is not None and variable.size > RANGE_BINS)


def code_at(variable: Variable, shares: Floats) -> Floats:
    """The codes at these shares of the way from the first value to the last."""
    return variable.at(shares) if isinstance(variable, Range) else (shares * variable.high).round()


def share_of(variable: Variable, codes: Floats) -> Floats:
    return variable.shares(codes) if isinstance(variable, Range) else codes / (variable.high or 1.0)


def is_quantity(variable: Variable) -> bool:
    """Whether a number between or beyond the variable's own values still means something."""
    if isinstance(variable, Range):
        return True
    return variable.ordered and not any(isinstance(value, str | bool) for value in variable.values)
