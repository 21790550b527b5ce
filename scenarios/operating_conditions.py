"""How often each scenario of a space comes up in operation."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .errors import InputError
from .space import Space
from .variables import Floats

_MOST_DRAWS = 20_000_000


class OperatingConditions:
    """Each variable follows its distribution, or the sample's rows, or else is even.

    A draw that breaks a constraint is drawn again, so all that is allowed keeps its proportions.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        # A backend may have fixed a variable at one value.
        free = {variable.name for variable in space.variables if variable.size > 1}
        sampled = space.road_sample.variables if space.road_sample else ()
        #: The columns that come from the sample, and its rows there.
        self.sampled = [space.column(name) for name in sampled if name in free]
        self.rows = (
            space.road_sample.codes[:, [name in free for name in sampled]]
            if space.road_sample and self.sampled
            else None
        )
        self.distributions = {
            space.column(found.variable): found
            for found in space.distributions
            if found.variable in free and found.variable not in sampled
        }

    @property
    def is_even(self) -> bool:
        """Whether the space says nothing of its conditions."""
        return not self.sampled and not self.distributions

    def from_unit(self, unit: Floats, rows: np.ndarray | None = None) -> Floats:
        """Points from even numbers, one a variable, and from the numbers of the sample's rows."""
        points = self.space.from_unit(unit, repaired=False)
        for column, codes in self._quantiles.items():
            points[:, column] = codes(unit[:, column])
        if self.rows is not None:
            points[:, self.sampled] = self.rows[rows]
        return self.space.repair(points)

    @cached_property
    def _quantiles(self) -> dict[int, Callable[[Floats], Floats]]:
        return {at: found.quantiles(self.space.variables[at]) for at, found in self.distributions.items()}

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent points. The pool plays no part."""
        kept, found, drawn = [], 0, 0
        while found < count or not kept:
            if drawn > _MOST_DRAWS and found < drawn / 10_000:
                raise InputError(
                    f"Under its operating conditions, the space '{self.space.name}' meets its constraints in "
                    f"{found} of {drawn:,} draws. Change the distributions or the constraints."
                )
            size = min(max(count - found, drawn, 1), max(2_000_000 // len(self.space.names), 1))
            rows = None if self.rows is None else rng.integers(len(self.rows), size=size)
            points = self.from_unit(rng.random((size, len(self.space.names))), rows)
            kept.append(points[self.space.allows(points)])
            found, drawn = found + len(kept[-1]), drawn + size
        return np.concatenate(kept)[:count]

    def describe(self) -> list[str]:
        """One sentence for each thing that the space says."""
        space, lines = self.space, []
        if self.is_even:
            return ["Every variable is drawn evenly, since the space gives no operating conditions."]
        if sample := space.road_sample if self.sampled else None:
            names = ", ".join(space.names[column] for column in self.sampled)
            lines.append(
                f"{names}: as in the {len(sample.codes):,} rows of {sample.file}"
                + f", without {sample.left_out:,} more that lie outside the space" * bool(sample.left_out)
                + "."
            )
        for column, found in self.distributions.items():
            lines.append(f"{found.variable}: {found.describe(space.variables[column])}.")
        given = {*self.sampled, *self.distributions}
        if even := [v.name for at, v in enumerate(space.variables) if at not in given and v.size > 1]:
            lines.append(f"{', '.join(even[:20])}{', …' * (len(even) > 20)}: drawn evenly.")
        return lines
