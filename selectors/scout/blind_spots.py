"""Where a bug that gives no warning could hide: small regions, in two or three variables, that no test has hit."""

import numpy as np
from numpy.typing import NDArray

from ...scenarios.compiling import compiled
from ...scenarios.space import Space
from ...scenarios.variables import Floats

_Singles = NDArray[np.float32]

_DRAWN, _FEWEST_LEFT = 20_000, 7000
_FIRST_SHARE = 0.004  # of the space, in each region. It halves whenever few are left.
_DRAWN_AT_AN_END = 0.25  # the share of conditions that reach to an end of their range
_MOST_REDRAWS = 10


class BlindSpots:
    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._tests: list[Floats] = []
        self._checked = self._redraws = 0
        self._columns: NDArray[np.intp] = np.empty((0, 3), np.intp)
        self._bounds: _Singles = np.empty((0, 3, 2), np.float32)
        # For each region: 4 for each condition at an end of its range, and 1 for each in the middle.
        self._patterns: NDArray[np.intp] = np.empty(0, np.intp)

    def cover(self, point: Floats) -> None:
        self._tests.append(point)

    def shares(self, points: Floats, at_an_end: float = _DRAWN_AT_AN_END) -> Floats:
        """How many of the regions each point hits, as a share of all that are left.

        They are weighed as if the share `at_an_end` of their conditions reached to an end of a range.
        """
        self._update()
        ends, middles = np.divmod(np.arange(16), 4)
        end, middle = at_an_end / _DRAWN_AT_AN_END, (1 - at_an_end) / (1 - _DRAWN_AT_AN_END)
        weights = (end**ends * middle**middles)[self._patterns]
        return self._hits(points, weights)[0] / max(weights.sum(), 1)

    def _update(self) -> None:
        if len(self._columns) < _FEWEST_LEFT and self._redraws < _MOST_REDRAWS:
            self._draw(_FIRST_SHARE / 2**self._redraws)
            self._checked, self._redraws = 0, self._redraws + 1
        if news := self._tests[self._checked :]:
            missed = np.flatnonzero(self._hits(np.array(news), np.ones(len(self._columns)))[1] == 0)
            self._columns, self._bounds = self._columns.take(missed, 0), self._bounds.take(missed, 0)
            self._patterns = self._patterns[missed]
            self._checked = len(self._tests)

    def _hits(self, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
        units = np.ascontiguousarray(self._space.to_unit(points).T, dtype=np.float32)
        return _hits(units, self._columns, self._bounds, weights.astype(np.float32))

    def _draw(self, share: float) -> None:
        space, rng = self._space, self._rng
        sizes = np.array([variable.size for variable in space.variables], dtype=float)
        free = np.flatnonzero(sizes > 1) if (sizes > 1).any() else np.arange(1)
        columns = free[_triples(len(free), rng)]
        used = np.arange(3) < np.minimum(rng.integers(2, 4, (_DRAWN, 1)), len(free))
        # No condition is narrower than one value, and the others make up for that.
        least = np.where(used, 1 / sizes[columns], 1.0)
        coarse = ~used | (least > share ** (1 / 3))
        left = share / np.where(coarse, least, 1.0).prod(axis=1, keepdims=True)
        even = left ** (1 / np.maximum((~coarse).sum(axis=1, keepdims=True), 1))
        widths = np.where(coarse, least, even.clip(least, 1.0))
        starts = rng.random(widths.shape)
        has_ends = used & space.ordered[columns]
        at_an_end = has_ends & (rng.random(widths.shape) < _DRAWN_AT_AN_END)
        lows = np.where(at_an_end, starts.round(), starts) * (1 - widths)
        self._columns, self._bounds = columns, np.stack([lows, lows + widths], axis=2, dtype=np.float32)
        self._patterns = (has_ends + 3 * at_an_end).sum(axis=1)


def _triples(count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows of three numbers below `count`, which differ as far as there are so many."""
    first, second, third = (rng.integers(max(count - taken, 1), size=_DRAWN) for taken in range(3))
    third += third >= second
    return np.column_stack([first, first + 1 + second, first + 1 + third]) % count


@compiled
def _hits(
    units: _Singles, columns: NDArray[np.intp], bounds: _Singles, weights: _Singles
) -> tuple[_Singles, Floats]:
    """For each point, a column of `units`, the weight of the regions that it lies in; and which regions hold one."""
    by_point, by_region = np.zeros(units.shape[1], np.float32), np.zeros(len(columns))
    for region in range(len(columns)):
        first, second, third = columns[region, 0], columns[region, 1], columns[region, 2]
        low_1, low_2, low_3 = bounds[region, 0, 0], bounds[region, 1, 0], bounds[region, 2, 0]
        high_1, high_2, high_3 = bounds[region, 0, 1], bounds[region, 1, 1], bounds[region, 2, 1]
        weight, hit = weights[region], False
        for row in range(len(by_point)):
            one, two, three = units[first, row], units[second, row], units[third, row]
            inside = (low_1 <= one) & (one <= high_1) & (low_2 <= two) & (two <= high_2)
            inside &= (low_3 <= three) & (three <= high_3)
            by_point[row] += weight if inside else np.float32(0)
            hit |= inside
        by_region[region] = hit
    return by_point, by_region
