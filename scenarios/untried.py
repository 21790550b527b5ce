"""The part of a space that has not been run, asked for, or given as a prior."""

import numpy as np

from .geometry import distances
from .space import Space
from .variables import Floats, Range

# Draws come in growing batches, so that an almost exhausted space takes few rounds.
_DRAW_BATCHES = (1, 4, 32, 256)
_LARGEST_SPACE_LISTED = 2_000_000


class Untried:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._tried: set[bytes] = set()
        self._listed = np.empty((0, len(space.names)))
        self._rows: dict[bytes, int] = {}
        self._free = np.empty(0, dtype=bool)
        if space.pool is not None:
            self._list(space.pool)

    def __contains__(self, point: Floats) -> bool:
        key = point.tobytes()
        if key in self._tried or self._rows:
            return key not in self._tried and key in self._rows
        return not self._space.constraints or bool(self._space.allows(point[np.newaxis])[0])

    @property
    def exhausted(self) -> bool:
        return not self._free.any() if self._rows else len(self._tried) >= self._space.size

    def remove(self, point: Floats) -> bool:
        """Mark the point as tried, and say whether that is news."""
        key = point.tobytes()
        if key in self._tried:
            return False
        self._tried.add(key)
        if key in self._rows:
            self._free[self._rows[key]] = False
        return True

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Up to `count` different untried points, at random."""
        if not self._rows:
            drawn = self._draw(rng, count)
            if len(drawn) == count or self._space.size > _LARGEST_SPACE_LISTED:
                return drawn
            self._list(self._space.enumerate())
        free = np.flatnonzero(self._free)
        return self._listed[rng.choice(free, min(count, len(free)), replace=False)]

    def nearest(self, points: Floats) -> Floats:
        """For each point, the nearest untested row of the pool. Without a pool, an allowed point near it."""
        if self._space.pool is None:
            return self._space.allowed_near(points)
        free = self._listed[self._free]
        return free[distances(self._space, points, free).argmin(axis=1)]

    def nearest_keeping(self, point: Floats, column: int, weights: Floats) -> Floats | None:
        """The nearest untested row of the pool with the point's value, or its bin, of one variable."""
        variable = self._space.variables[column]
        free = self._listed[self._free]
        keeps = free[:, column] == point[column]
        if not keeps.any() and isinstance(variable, Range):
            keeps = variable.bins(free[:, column]) == variable.bins(point[[column]])
        if not keeps.any():
            return None
        return free[keeps][distances(self._space, point[np.newaxis], free[keeps], weights).argmin()]

    def _draw(self, rng: np.random.Generator, count: int) -> Floats:
        found: dict[bytes, Floats] = {}
        for factor in _DRAW_BATCHES:
            for point in self._space.sample(rng, factor * count):
                key = point.tobytes()
                if key not in self._tried:
                    found[key] = point
                    if len(found) == count:
                        return np.array(list(found.values()))
        return np.array(list(found.values())).reshape(-1, len(self._space.names))

    def _list(self, points: Floats) -> None:
        self._listed = points
        self._rows = {point.tobytes(): row for row, point in enumerate(points)}
        self._free = np.array([key not in self._tried for key in self._rows])
