"""A space as `scout`'s models see it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...scenarios.geometry import embedding
from ...scenarios.space import Space
from ...scenarios.variables import Floats

_TYPICAL_RELEVANCE = 2.0  # of all variables together
# The variables by which a tester tells failures apart are likelier to matter, and the values of an
# unordered one, such as roads, are likelier to have little in common.
_DISTINCT_BONUS, _UNORDERED_BONUS = 2.6, 1.5


class EncodedPoints(NamedTuple):
    """Points, each with a model's inputs and a number that names its cell."""

    points: Floats
    inputs: Floats
    cells: NDArray[np.int64]

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(self.points[rows], self.inputs[rows], self.cells[rows])

    def joined(self, other: Self) -> Self:
        return type(self)(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


class Features:
    """Encodes a space's points for the models."""

    def __init__(self, space: Space) -> None:
        self.space = space
        rng = np.random.default_rng(0)
        self._middle = embedding(space, space.sample(rng, 500)).mean(axis=0)
        self._cell_hash = rng.integers(1, 2**62, len(space.distinct_by))
        distinct = np.isin(space.names, space.distinct_by)
        unordered = np.array([not variable.ordered and variable.size > 2 for variable in space.variables])
        #: The logarithm of the relevance that is expected of each variable.
        self.expected_relevance: Floats = (
            np.log(_TYPICAL_RELEVANCE / len(space.names))
            + _DISTINCT_BONUS * (distinct - distinct.mean())
            + _UNORDERED_BONUS * (distinct & unordered & ~distinct.all())
        )

    def encode(self, points: Floats) -> EncodedPoints:
        return EncodedPoints(points, self.inputs(points), self.cells(points))

    def inputs(self, points: Floats) -> Floats:
        return embedding(self.space, points) - self._middle

    def cells(self, points: Floats) -> NDArray[np.int64]:
        return self.space.cells(points).astype(np.int64) @ self._cell_hash


def best_of_cells(cells: NDArray[np.int64], scores: Floats, count: int) -> NDArray[np.intp]:
    """The rows of the best `count` cells, one of each, best first."""
    order = np.argsort(-scores, kind="stable")
    return order[np.sort(np.unique(cells[order], return_index=True)[1])[:count]]
