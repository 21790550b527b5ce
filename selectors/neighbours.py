"""How far a point is from the nearest of a growing set."""

import numpy as np
from scipy.spatial import KDTree

from ..scenarios.geometry import distances, embedding
from ..scenarios.history import Rows
from ..scenarios.space import Space
from ..scenarios.variables import Floats

EXACT_UP_TO = 2000
_FEWEST_BETWEEN_REBUILDS = 250
_GROWTH_BETWEEN_REBUILDS = 0.04


class Neighbours:
    """Exact for a small set. Beyond that all but the latest points lie in a k-d tree, searched approximately."""

    def __init__(self, space: Space, points: Floats) -> None:
        self._space = space
        self._points = Rows(len(space.names))
        self._tree: KDTree | None = None
        self._in_tree = 0
        for point in points:
            self.add(point)

    def __len__(self) -> int:
        return len(self._points)

    def add(self, point: Floats) -> None:
        self._points.append(point)

    def distance(self, points: Floats) -> Floats:
        """Infinite while the set is empty."""
        outside = len(self) - self._in_tree
        if len(self) > EXACT_UP_TO and outside > max(
            _FEWEST_BETWEEN_REBUILDS, _GROWTH_BETWEEN_REBUILDS * len(self)
        ):
            self._tree = KDTree(embedding(self._space, self._points.array), leafsize=64, balanced_tree=False)
            self._in_tree = len(self)
        nearest = distances(self._space, points, self._points.array[self._in_tree :]).min(
            axis=1, initial=np.inf
        )
        if self._tree is not None:
            # In many dimensions an exact search would visit every leaf, so the slack grows with them.
            found, _ = self._tree.query(embedding(self._space, points), eps=self._tree.m / 4)
            nearest = np.minimum(nearest, found)
        return nearest
