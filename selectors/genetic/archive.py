"""The fossil record of failure pursuit: every test so far, and the kinds of failure that each showed."""

import numpy as np

from ...scenarios.geometry import distances, scaled
from ...scenarios.history import Rows
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats

# Novelty is judged against a sample, so that a step costs the same however long the record is.
_FOSSILS_COMPARED = 200
_NARROWEST = 0.01
_NEAR_MISSES_KEPT = 10
_TOURNAMENT = 3


class Layer:
    """The fossils of one kind, or all of them."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._points = Rows(len(space.names))
        self._cells: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._points)

    def add(self, point: Floats) -> None:
        self._points.append(point)
        self._cells.add(self._space.cells(point[np.newaxis]).tobytes())

    def novelty(self, points: Floats, rng: np.random.Generator) -> Floats:
        """The mean distance to the three nearest fossils, other than the point itself."""
        fossils = self._sample(_FOSSILS_COMPARED, rng)
        # The variables in which the fossils are narrow are those that decide, and count most.
        weights = 1 / (scaled(self._space, fossils).var(axis=0) + _NARROWEST**2)
        gaps = distances(
            self._space, points, fossils, np.where(self._space.ordered, weights**2, weights.min() ** 2)
        )
        gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=1)[:, :3]
        return np.where(np.isfinite(gaps), gaps, 0.0).sum(axis=1) / max(gaps.shape[1], 1)

    def in_new_cell(self, points: Floats) -> Flags:
        return np.array([cell.tobytes() not in self._cells for cell in self._space.cells(points)])

    def parents(self, count: int, rng: np.random.Generator) -> Floats:
        """Winners of tournaments on novelty, so that the rim of a failure region breeds, not its crowded middle."""
        rivals = self._points.array[rng.integers(len(self), size=count * _TOURNAMENT)]
        winners = self.novelty(rivals, rng).reshape(count, _TOURNAMENT).argmax(axis=1)
        return rivals[np.arange(count) * _TOURNAMENT + winners]

    def _sample(self, count: int, rng: np.random.Generator) -> Floats:
        points = self._points.array
        return points if len(points) <= count else points[rng.integers(len(points), size=count)]


class NearMisses:
    """The tests that came closest to a kind of failure. A measure that only says yes or no gives none."""

    def __init__(self) -> None:
        self._closest: list[tuple[float, Floats]] = []
        self._widest = -np.inf

    def add(self, point: Floats, margin: float) -> None:
        self._widest = max(self._widest, margin)
        if len(self._closest) < _NEAR_MISSES_KEPT or margin < self._closest[-1][0]:
            self._closest = sorted([*self._closest, (margin, point)], key=lambda entry: entry[0])[
                :_NEAR_MISSES_KEPT
            ]

    def __bool__(self) -> bool:
        return bool(self._closest) and self._closest[0][0] < self._widest

    def parents(self, count: int, rng: np.random.Generator) -> Floats:
        ranks = rng.integers(len(self._closest), size=(count, _TOURNAMENT)).min(axis=1)
        return np.array([self._closest[rank][1] for rank in ranks])
