"""All the points that some variables span, whatever constraints say of them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from .errors import unknown_name
from .variables import Flags, Floats, Range, Variable

# Counting points means listing the values of the variables that others depend on.
_MOST_BRANCHES_COUNTED = 1_000_000


class Box:
    variables: tuple[Variable, ...]

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.variables = tuple(variables)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def low(self) -> Floats:
        return np.array([variable.low for variable in self.variables], dtype=float)

    @cached_property
    def high(self) -> Floats:
        return np.array([variable.high for variable in self.variables], dtype=float)

    @cached_property
    def discrete(self) -> Flags:
        """Which variables step in whole codes."""
        return np.array([1 < variable.size < math.inf for variable in self.variables])

    @cached_property
    def ordered(self) -> Flags:
        return np.array([variable.ordered for variable in self.variables])

    def column(self, name: str, place: str = "") -> int:
        if name not in self._columns:
            raise unknown_name("variable", name, self.names, place)
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def from_unit(self, unit: Floats, repaired: bool = True) -> Floats:
        """Map the unit cube onto the space; every value gets an equal share, or with `log` every decade."""
        offsets = unit * self._widths
        offsets = np.where(self.discrete, np.floor(offsets), offsets)
        points = np.minimum(
            np.maximum(self.low + offsets, self.low), self.high
        )  # for one row, faster than clip
        for column, variable in self._logarithmic:
            points[..., column] = variable.at(unit[..., column])
        return self.repair(points) if repaired else points

    def to_unit(self, points: Floats) -> Floats:
        """The inverse of `from_unit`; a discrete value goes to the middle of its share."""
        unit = (points - self.low + 0.5 * self.discrete) / np.where(self._widths > 0, self._widths, 1.0)
        for column, variable in self._logarithmic:
            unit[..., column] = variable.shares(points[..., column])
        return unit

    def evened(self, points: Floats) -> Floats:
        """Rows within the same bounds in which equal steps count alike: only a `log` range differs from its codes."""
        rows = points.copy() if self._logarithmic else points
        for column, variable in self._logarithmic:
            shares = variable.shares(points[..., column])
            rows[..., column] = variable.low + shares * (variable.high - variable.low)
        return rows

    @cached_property
    def _logarithmic(self) -> list[tuple[int, Range]]:
        return [(c, v) for c, v in enumerate(self.variables) if isinstance(v, Range) and v.log]

    @cached_property
    def _widths(self) -> Floats:
        return self.high - self.low + self.discrete

    def clamp(self, rows: Floats) -> Floats:
        """The points nearest to rows of arbitrary numbers."""
        return self.repair(np.clip(np.where(self.discrete, rows.round(), rows), self.low, self.high))

    def unevened(self, rows: Floats) -> Floats:
        """The inverse of `evened`."""
        rows = rows.copy() if self._logarithmic else rows
        for column, variable in self._logarithmic:
            rows[..., column] = variable.at(
                (rows[..., column] - variable.low) / (variable.high - variable.low)
            )
        return rows

    def repair(self, points: Floats) -> Floats:
        """A copy in which every variable whose condition fails has its first value."""
        points = points + 0.0  # also turns -0.0 into 0.0, so that equal points have equal bytes
        for column in self._conditional_columns:
            points[~self.active(points, column), column] = self.low[column]
        return points

    def active(self, points: Floats, column: int) -> Flags:
        active = np.ones(len(points), dtype=bool)
        for condition in self.variables[column].when:
            active &= condition.holds(points[:, self._columns[condition.variable]])
        return active

    @cached_property
    def size(self) -> float:
        """How many different points there are; infinite with a continuous variable."""
        parents = {condition.variable for variable in self.variables for condition in variable.when}
        branching = [column for column in self.dependency_order if self.names[column] in parents]
        if math.prod(self.variables[column].size for column in branching) > _MOST_BRANCHES_COUNTED:
            return math.inf
        branches = self._combinations(branching)
        counts = np.ones(len(branches))
        for column, variable in enumerate(self.variables):
            if variable.name not in parents:
                with np.errstate(over="ignore"):
                    counts *= np.where(self.active(branches, column), variable.size, 1.0)
        total = float(counts.sum())
        return int(total) if math.isfinite(total) else math.inf

    def enumerate(self) -> Floats:
        return self._combinations(self.dependency_order)

    def _combinations(self, columns: Sequence[int]) -> Floats:
        points = self.low[np.newaxis].copy()
        for column in columns:
            counts = np.where(self.active(points, column), self.variables[column].size, 1).astype(np.int64)
            points = np.repeat(points, counts, axis=0)
            points[:, column] += np.arange(len(points)) - np.repeat(np.cumsum(counts) - counts, counts)
        return points

    @cached_property
    def dependency_order(self) -> list[int]:
        parents = {v.name: [condition.variable for condition in v.when] for v in self.variables}
        return [self._columns[name] for name in TopologicalSorter(parents).static_order()]

    @cached_property
    def _conditional_columns(self) -> list[int]:
        return [column for column in self.dependency_order if self.variables[column].when]
