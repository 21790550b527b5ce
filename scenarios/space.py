"""A space: the variables that a tester sets, and the requirements that a run must meet."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .box import Box
from .constraints import Constraint
from .distributions import Distribution, RoadSample
from .errors import InputError, unknown_name
from .outcome import Outcome, Status, judge
from .requirements import Requirement
from .source_files import SpaceSource
from .ties import Tie, ties_of
from .variables import Flags, Floats, Scenario, Variable, is_binned, range_bins


@dataclass(frozen=True)
class Space(Box):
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
    def measures(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(requirement.measure for requirement in self.requirements))

    @cached_property
    def targets(self) -> tuple[Requirement, ...]:
        """The requirements whose breach counts as a violation."""
        return tuple(requirement for requirement in self.requirements if requirement.name in self.target)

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

    def encode(self, scenarios: Iterable[Mapping[str, object]], place: str = "scenario") -> Floats:
        rows = [self._codes(scenario, place) for scenario in scenarios]
        return np.array(rows, dtype=float).reshape(-1, len(self.names))

    def scenario(self, point: Floats) -> Scenario:
        return {v.name: v.value(code) for v, code in zip(self.variables, point.tolist(), strict=True)}

    def decode(self, points: Floats) -> list[Scenario]:
        return [self.scenario(point) for point in points]

    def random_scenario(self, rng: np.random.Generator) -> Scenario:
        return self.scenario(self.sample(rng, 1)[0])

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Points with each variable drawn evenly, among those that the constraints allow. The pool plays no part."""
        points = self.from_unit(rng.random((count, len(self.names))))
        for tie in self.ties:
            points[:, tie.columns] = tie.sample(rng, count)
        return points

    def cells(self, points: Floats) -> Floats:
        """Each point's cell of the `distinct_by` variables: failures in one cell count as one."""
        columns, low, widths, binned = self._cell_axes
        codes = self.evened(points)[:, columns]
        return np.where(binned, range_bins(codes, low, widths), codes)

    @cached_property
    def _cell_axes(self) -> tuple[list[int], Floats, Floats, Flags]:
        columns = [self._columns[name] for name in self.distinct_by]
        binned = np.array([is_binned(self.variables[column]) for column in columns])
        widths = (self.high - self.low)[columns]
        return columns, self.low[columns], np.where(widths > 0, widths, 1.0), binned

    # Constraints

    @cached_property
    def ties(self) -> tuple[Tie, ...]:
        return ties_of(self.variables, self.constraints) if self.constraints else ()

    @cached_property
    def tied(self) -> Flags:
        """Which variables a constraint bears on."""
        return np.isin(np.arange(len(self.names)), [c for tie in self.ties for c in tie.columns])

    def allows(self, points: Floats) -> Flags:
        """Which points meet every constraint."""
        allowed = np.ones(len(points), dtype=bool)
        for tie in self.ties:
            allowed &= tie.allows(points[:, tie.columns])
        return allowed

    def breach(self, point: Floats) -> str | None:
        """Says which constraint the point breaks, if any."""
        return next(filter(None, (tie.breach(point[tie.columns]) for tie in self.ties)), None)

    def allowed_near(self, points: Floats, parents: Floats | None = None) -> Floats:
        """Each point, or an allowed one close to it. That rather keeps the values which its parent lacks."""
        points = points.copy() if self.ties else points
        for tie in self.ties:
            own = points[:, tie.columns]
            is_new = np.zeros(own.shape, dtype=bool) if parents is None else (own != parents[:, tie.columns])
            points[:, tie.columns] = tie.allowed_near(own, is_new)
        return points

    def refuse_breach(self, point: Floats, place: str) -> None:
        if breach := self.breach(point):
            raise InputError(f"{place}: {breach}. Choose values that meet it.")

    @cached_property
    def plainest(self) -> Floats:
        """Every variable at its first value, or as near to that as can be run."""
        return np.asarray((self.allowed_near(self.low[np.newaxis]) if self.pool is None else self.pool)[0])

    def listed_sets(self, but: Collection[int], most_rows: int) -> tuple[list[int], Floats]:
        """The columns that constraints of the form `(a, b) in [...]` tie, and their equally likely rows."""
        columns, rows = list[int](), np.empty((1, 0))
        for tie in self.ties:
            if tie.is_a_plain_list and not set(but) & {*tie.columns} and len(rows) * tie.size <= most_rows:
                own = tie.enumerate()
                rows = np.hstack([np.repeat(rows, len(own), axis=0), np.tile(own, (len(rows), 1))])
                columns += tie.columns.tolist()
        return columns, rows

    def refuse_if_empty(self, place: str) -> None:
        for tie in self.ties:
            tie.refuse_if_empty(place)

    @cached_property
    def _untied(self) -> Box:
        return Box(variable for variable, tied in zip(self.variables, self.tied, strict=True) if not tied)

    # Finite spaces

    @cached_property
    def size(self) -> float:
        """How many different scenarios can be run; infinite with a continuous variable."""
        if self.pool is not None:
            return len(self.pool)
        if math.isinf(self._untied.size):
            return math.inf
        return self._untied.size * math.prod(tie.size for tie in self.ties)

    def enumerate(self) -> Floats:
        """Every point of a finite space, once."""
        if self.pool is not None:
            return self.pool
        if math.isinf(self.size):
            raise InputError(f"The space '{self.name}' has too many scenarios to list. Take a sample.")
        if not self.ties:
            return self._untied.enumerate()
        parts = [(tie.columns, tie.enumerate()) for tie in self.ties]
        points = np.empty((int(self.size), len(self.names)))
        numbers = np.arange(len(points))
        for columns, rows in [(np.flatnonzero(~self.tied), self._untied.enumerate()), *parts]:
            numbers, chosen = np.divmod(numbers, len(rows))
            points[:, columns] = rows[chosen]
        return points
