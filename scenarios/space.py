"""A space: the variables that a tester sets, and the requirements that a run must meet."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Self

import numpy as np

from .constraints import Constraint
from .distributions import Distribution, RoadSample
from .errors import InputError, unknown_name
from .outcome import Outcome, Status, judge
from .requirements import Requirement
from .source_files import SpaceSource
from .variables import Flags, Floats, Range, Scenario, Variable, range_bins

# Counting a space means listing the values of the variables that others depend on.
_MOST_BRANCHES_COUNTED = 1_000_000


@dataclass(frozen=True)
class Space:
    """Variables and requirements, and optionally a finite pool of the only points that can be run."""

    name: str
    variables: tuple[Variable, ...]
    requirements: tuple[Requirement, ...]
    target: tuple[str, ...]
    distinct_by: tuple[str, ...]
    pool: Floats | None = field(default=None, compare=False, repr=False)
    #: Requirements that a gate holds beside the targets. No search aims at them, and no count has them.
    gate: tuple[str, ...] = field(default=(), compare=False)
    constraints: tuple[Constraint, ...] = ()
    #: The OpenSCENARIO file or Scenic program that the variables come from.
    source: SpaceSource | None = field(default=None, repr=False)
    #: What `OperatingConditions` are made of. No search heeds them.
    distributions: tuple[Distribution, ...] = ()
    road_sample: RoadSample | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def measures(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(requirement.measure for requirement in self.requirements))

    @cached_property
    def targets(self) -> tuple[Requirement, ...]:
        """The requirements whose breach counts as a violation."""
        return tuple(requirement for requirement in self.requirements if requirement.name in self.target)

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

    def targeting(self, target: Iterable[str], place: str = "--target") -> Self:
        """Whoever names the targets says what a gate looks at, too."""
        known = [requirement.name for requirement in self.requirements]
        wanted = list(target)
        if not wanted:
            raise InputError(f"{place}: names no requirement. Choose from: {', '.join(known)}.")
        for name in wanted:
            if name not in known:
                raise unknown_name("requirement", name, known, place)
        return replace(self, target=tuple(name for name in known if name in wanted), gate=())

    def with_pool(self, points: Floats) -> Self:
        # Sorted, so that a row's place in its table can tell a generator nothing.
        return replace(self, pool=np.unique(points, axis=0))

    # Verdicts

    def broken(self, measures: Mapping[str, float]) -> list[str]:
        """The targeted requirements that these measures break."""
        return [r.name for r in self.targets if r.margin(measures.get(r.measure, math.nan)) <= 0]

    def status(self, outcome: Outcome) -> Status:
        return judge(bool(self.broken(outcome.measures)), outcome.error is not None, invalid=False)

    # Scenarios and points

    def point(self, scenario: Mapping[str, object], place: str = "scenario") -> Floats:
        """The scenario's point, with inactive variables reset. Refuses what is not in the space."""
        return np.array(self._codes(scenario, place))

    def _codes(self, scenario: Mapping[str, object], place: str) -> list[float]:
        """As `repair` would give them. Every test passes here, and for one row plain Python beats numpy."""
        if scenario.keys() != self._columns.keys():
            for name in scenario:
                self.column(str(name), place)
        codes = [variable.code(scenario.get(variable.name)) for variable in self.variables]
        for column in self._conditional_columns:
            variable = self.variables[column]
            if not all(c.holds_at(codes[self._columns[c.variable]]) for c in variable.when):
                codes[column] = variable.low + 0.0
        if any(map(math.isnan, codes)):
            variable = self.variables[[*map(math.isnan, codes)].index(True)]
            found = f"is {scenario[variable.name]!r:.80}" if variable.name in scenario else "is missing"
            raise InputError(f"{place}: {variable.name} {found}. It must be {variable.describe()}.")
        return codes

    def encode(self, scenarios: Iterable[Mapping[str, object]]) -> Floats:
        rows = [self._codes(scenario, "scenario") for scenario in scenarios]
        return np.array(rows, dtype=float).reshape(-1, len(self.names))

    def scenario(self, point: Floats) -> Scenario:
        return {v.name: v.value(code) for v, code in zip(self.variables, point.tolist(), strict=True)}

    def decode(self, points: Floats) -> list[Scenario]:
        return [self.scenario(point) for point in points]

    def random_scenario(self, rng: np.random.Generator) -> Scenario:
        return self.scenario(self.sample(rng, 1)[0])

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Points with each variable drawn evenly and independently. The pool plays no part."""
        return self.from_unit(rng.random((count, len(self.names))))

    def from_unit(self, unit: Floats, repaired: bool = True) -> Floats:
        """Map the unit cube onto the space; every value of a variable gets an equal share."""
        offsets = unit * self._widths
        offsets = np.where(self.discrete, np.floor(offsets), offsets)
        points = np.minimum(
            np.maximum(self.low + offsets, self.low), self.high
        )  # for one row, faster than clip
        return self.repair(points) if repaired else points

    def to_unit(self, points: Floats) -> Floats:
        """The inverse of `from_unit`; a discrete value goes to the middle of its share."""
        return (points - self.low + 0.5 * self.discrete) / np.where(self._widths > 0, self._widths, 1.0)

    @cached_property
    def _widths(self) -> Floats:
        return self.high - self.low + self.discrete

    def clamp(self, rows: Floats) -> Floats:
        """The points nearest to rows of arbitrary numbers."""
        return self.repair(np.clip(np.where(self.discrete, rows.round(), rows), self.low, self.high))

    def repair(self, points: Floats) -> Floats:
        """A copy in which every variable whose condition fails has its first value."""
        points = points + 0.0  # also turns -0.0 into 0.0, so that equal points have equal bytes
        for column in self._conditional_columns:
            points[~self.active(points, column), column] = self.low[column]
        return points

    def allows(self, points: Floats) -> Flags:
        """Which points meet every constraint."""
        allowed = np.ones(len(points), dtype=bool)
        for constraint in self.constraints:
            allowed &= constraint.holds(points)
        return allowed

    def active(self, points: Floats, column: int) -> Flags:
        active = np.ones(len(points), dtype=bool)
        for condition in self.variables[column].when:
            active &= condition.holds(points[:, self._columns[condition.variable]])
        return active

    def cells(self, points: Floats) -> Floats:
        """Each point's cell of the `distinct_by` variables: failures in one cell count as one."""
        columns, low, widths, binned = self._cell_axes
        codes = points[:, columns]
        return np.where(binned, range_bins(codes, low, widths), codes)

    @cached_property
    def _cell_axes(self) -> tuple[list[int], Floats, Floats, Flags]:
        columns = [self._columns[name] for name in self.distinct_by]
        binned = np.array([isinstance(self.variables[column], Range) for column in columns])
        widths = (self.high - self.low)[columns]
        return columns, self.low[columns], np.where(widths > 0, widths, 1.0), binned

    # Finite spaces

    @cached_property
    def size(self) -> float:
        """How many different scenarios can be run; infinite with a continuous variable."""
        if self.pool is not None:
            return len(self.pool)
        parents = {condition.variable for variable in self.variables for condition in variable.when}
        branching = [column for column in self._dependency_order if self.names[column] in parents]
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
        """Every point of a finite space, once."""
        if self.pool is not None:
            return self.pool
        if math.isinf(self.size):
            raise InputError(f"The space '{self.name}' has too many scenarios to list. Take a sample.")
        return self._combinations(self._dependency_order)

    def _combinations(self, columns: Sequence[int]) -> Floats:
        points = self.low[np.newaxis].copy()
        for column in columns:
            counts = np.where(self.active(points, column), self.variables[column].size, 1).astype(np.int64)
            points = np.repeat(points, counts, axis=0)
            points[:, column] += np.arange(len(points)) - np.repeat(np.cumsum(counts) - counts, counts)
        return points

    @cached_property
    def _dependency_order(self) -> list[int]:
        parents = {v.name: [condition.variable for condition in v.when] for v in self.variables}
        return [self._columns[name] for name in TopologicalSorter(parents).static_order()]

    @cached_property
    def _conditional_columns(self) -> list[int]:
        return [column for column in self._dependency_order if self.variables[column].when]
