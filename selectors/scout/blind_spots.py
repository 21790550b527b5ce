"""Where a bug that gives no warning could hide: small regions, in two or three variables, that no test has hit."""

import numpy as np
from numpy.typing import NDArray

from ...scenarios.compiling import compiled
from ...scenarios.space import Space
from ...scenarios.variables import Floats

_DRAWN, _FEWEST_LEFT = 20_000, 7000
_FIRST_SHARE = 0.004  # of the space, in each region. It halves whenever few are left.
# The share of conditions that reach to an end of their range. Any more, and the middle is tested less than by chance.
_AT_AN_END = 0.115
_MOST_REDRAWS = 10


class BlindSpots:
    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._tests: list[Floats] = []
        self._checked = self._redraws = 0
        self._columns, self._bounds = np.empty((0, 3), dtype=np.intp), np.empty((0, 3, 2))

    def cover(self, point: Floats) -> None:
        self._tests.append(point)

    def shares(self, points: Floats) -> Floats:
        """How many of the regions each point hits, as a share of all that are left."""
        self._update()
        return self._hits(points)[0] / max(len(self._columns), 1)

    def _update(self) -> None:
        if len(self._columns) < _FEWEST_LEFT and self._redraws < _MOST_REDRAWS:
            self._draw(_FIRST_SHARE / 2**self._redraws)
            self._checked, self._redraws = 0, self._redraws + 1
        if news := self._tests[self._checked :]:
            missed = self._hits(np.array(news))[1] == 0
            self._columns, self._bounds = self._columns[missed], self._bounds[missed]
            self._checked = len(self._tests)

    def _hits(self, points: Floats) -> tuple[Floats, Floats]:
        return _hits(np.ascontiguousarray(self._space.to_unit(points).T), self._columns, self._bounds)

    def _draw(self, share: float) -> None:
        space, rng = self._space, self._rng
        sizes = np.array([variable.size for variable in space.variables], dtype=float)
        order = np.argsort(rng.random((_DRAWN, len(sizes))) + (sizes == 1), axis=1)
        columns = np.ascontiguousarray(order[:, np.arange(3) % len(sizes)])
        used = np.arange(3) < np.minimum(rng.integers(2, 4, (_DRAWN, 1)), len(sizes))
        # No condition is narrower than one value, and the others make up for that.
        least = np.where(used, 1 / sizes[columns], 1.0)
        coarse = ~used | (least > share ** (1 / 3))
        left = share / np.where(coarse, least, 1.0).prod(axis=1, keepdims=True)
        even = left ** (1 / np.maximum((~coarse).sum(axis=1, keepdims=True), 1))
        widths = np.where(coarse, least, even.clip(least, 1.0))
        starts = rng.random(widths.shape)
        starts = np.where(
            space.ordered[columns] & (rng.random(widths.shape) < _AT_AN_END), starts.round(), starts
        )
        lows = starts * (1 - widths)
        self._columns, self._bounds = columns, np.stack([lows, lows + widths], axis=2)


@compiled
def _hits(units: Floats, columns: NDArray[np.intp], bounds: Floats) -> tuple[Floats, Floats]:
    """For each point, a column of `units`, the regions that it lies in; and for each region, its points."""
    by_point, by_region = np.zeros(units.shape[1]), np.zeros(len(columns))
    for region in range(len(columns)):
        first, second, third = units[columns[region, 0]], units[columns[region, 1]], units[columns[region, 2]]
        (low_1, high_1), (low_2, high_2), (low_3, high_3) = bounds[region]
        count = 0
        for row in range(len(by_point)):
            inside = (low_1 <= first[row]) & (first[row] <= high_1) & (low_2 <= second[row])
            inside &= (second[row] <= high_2) & (low_3 <= third[row]) & (third[row] <= high_3)
            by_point[row] += inside
            count += inside
        by_region[region] = count
    return by_point, by_region
