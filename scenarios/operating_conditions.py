"""How often each scenario of a space comes up in operation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from textwrap import shorten

import numpy as np

from .errors import InputError
from .space import Space
from .variables import Floats

_MOST_DRAWS = 20_000_000
_MOST_SETS = 200_000
_CELLS_AT_ONCE = 2_000_000
# So many allowed draws give their share to within 0.3%.
_ALLOWED_COUNTED, _MOST_CELLS_COUNTED = 100_000, 40_000_000


class OperatingConditions:
    """Each variable follows its distribution, or the sample's rows, or else is even.

    A draw that breaks a constraint is drawn again, so all that is allowed keeps its proportions. Where the space has
    a pool, only its rows are drawn.
    """

    def __init__(self, space: Space) -> None:
        self.space, sample = space, space.road_sample
        # A backend may have fixed a variable at one value.
        free = [variable.name for variable in space.variables if variable.size > 1]
        seen = [name for name in sample.variables if name in free] if sample else []
        self.distributions = {
            space.column(found.variable): found
            for found in space.distributions
            if found.variable in free and found.variable not in seen
        }
        #: The sample, unless it has no variable that can vary.
        self.road_sample = sample if seen else None
        #: The columns that come from a row, and the rows there.
        self.sampled = [space.column(name) for name in (seen if space.pool is None else free)]
        self.rows: Floats | None = None
        if space.pool is not None and self.sampled:
            if self.road_sample:
                raise InputError(
                    f"{self.road_sample.file}: this backend has only its own scenarios, so it cannot run a sample's. "
                    "Give the variables distributions instead."
                )
            self.rows = space.pool[:, self.sampled]
        elif sample and seen:
            self.rows = sample.codes[:, [name in free for name in sample.variables]]
        else:  # a value set may allow next to nothing of its box, so its rows are drawn whole
            columns, rows = space.listed_sets(self.distributions, _MOST_SETS)
            if varying := [at for at, column in enumerate(columns) if space.variables[column].size > 1]:
                self.sampled, self.rows = [columns[at] for at in varying], rows[:, varying]
        self._quantiles: dict[int, Callable[[Floats], Floats]] = {}

    @property
    def is_even(self) -> bool:
        """Whether the space says nothing of its conditions."""
        return not self.road_sample and not self.distributions

    def codes(self, column: int, unit: Floats) -> Floats:
        """One variable's codes, from even numbers between 0 and 1."""
        if column not in self._quantiles:
            variable = self.space.variables[column]
            alone = Space(variable.name, (replace(variable, when=()),), (), (), ())
            self._quantiles[column] = (
                self.distributions[column].quantiles(variable)
                if column in self.distributions
                else lambda even: alone.from_unit(even[:, np.newaxis])[:, 0]
            )
        return self._quantiles[column](unit)

    def shares(self, column: int) -> Floats:
        """Of each value of a variable that lists them."""
        variable = self.space.variables[column]
        if column in self.distributions:
            return self.distributions[column].shares(variable)
        return np.full(int(variable.size), 1 / variable.size)

    @cached_property
    def row_masses(self) -> Floats:
        """How likely each of `rows` is. A pool's are weighted so that each variable has its distribution."""
        space, masses = self.space, np.ones(0 if self.rows is None else len(self.rows))
        if space.pool is not None:
            for column, found in self.distributions.items():
                variable, active = space.variables[column], space.active(space.pool, column)
                factors = found.density(variable, codes := space.pool[active, column])
                if space.discrete[column]:
                    _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
                    factors = factors / counts[places]
                masses[active] *= factors / (factors.mean() if factors.any() else 1.0)
            if not masses.any():
                raise InputError(
                    f"The operating conditions of '{space.name}' rule out every scenario that the backend has. "
                    "Check the distributions."
                )
        return np.asarray(masses / masses.sum())

    @cached_property
    def allowed_share(self) -> float:
        """Of all draws, those that meet the constraints."""
        if not self.space.constraints:
            return 1.0
        rng, allowed, drawn = np.random.default_rng(0), 0, 0
        size = min(_ALLOWED_COUNTED, self._most_at_once)
        while allowed < _ALLOWED_COUNTED and drawn * len(self.space.names) < _MOST_CELLS_COUNTED:
            allowed, drawn = allowed + len(self.allowed_among(rng, size)), drawn + size
        return allowed / drawn

    def check(self) -> None:
        """Refuses conditions from which nothing can be drawn."""
        self.sample(np.random.default_rng(0), 1)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent points."""
        kept: list[Floats] = []
        found = drawn = 0
        while found < count or not kept:
            if drawn > _MOST_DRAWS and found < drawn / 100_000:
                raise InputError(
                    f"Under its operating conditions, the space '{self.space.name}' meets its constraints in "
                    f"{found} of {drawn:,} draws. Change the distributions or the constraints."
                )
            size = min(max(count - found, drawn, 1), self._most_at_once)
            kept.append(self.allowed_among(rng, size))
            found, drawn = found + len(kept[-1]), drawn + size
        return np.concatenate(kept)[:count]

    @property
    def _most_at_once(self) -> int:
        return _CELLS_AT_ONCE // len(self.space.names)

    def allowed_among(self, rng: np.random.Generator, count: int) -> Floats:
        """Those of so many draws that meet the constraints."""
        unit = rng.random((count, len(self.space.names)))
        points = self.space.from_unit(unit, repaired=False)
        for column in self.distributions:
            points[:, column] = self.codes(column, unit[:, column])
        if self.rows is not None:
            points[:, self.sampled] = self.rows[rng.choice(len(self.rows), count, p=self.row_masses)]
        points = self.space.repair(points)
        return points[self.space.allows(points)]

    def describe(self) -> list[str]:
        """One sentence for each thing that the space says."""
        space, lines = self.space, []
        if space.pool is not None:
            how = "each as likely as the next" if self.is_even else "weighted by these distributions"
            lines.append(f"The backend's own {len(space.pool):,} scenarios, {how}.")
        elif self.is_even:
            lines.append("Every variable is drawn evenly, since the space gives no operating conditions.")
        if sample := self.road_sample:
            names = ", ".join(space.names[column] for column in self.sampled)
            lines.append(
                f"{names}: as in the {len(sample.codes):,} rows of {sample.file}"
                + f", without {sample.left_out:,} more that lie outside the space" * bool(sample.left_out)
                + "."
            )
        for column, found in self.distributions.items():
            lines.append(f"{found.variable}: {found.describe(space.variables[column])}.")
        given = {*(self.sampled if self.road_sample or space.pool is not None else ()), *self.distributions}
        even = [v.name for at, v in enumerate(space.variables) if at not in given and v.size > 1]
        if even and not self.is_even:
            lines.append(f"{', '.join(even[:20])}{', …' * (len(even) > 20)}: drawn evenly.")
        return lines + [
            f"Only where {shorten(constraint.text, 300, placeholder=' …')}."
            for constraint in space.constraints
        ]
