"""A space as `scout`'s models see it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...scenarios.geometry import embedding, embedding_columns
from ...scenarios.space import Space
from ...scenarios.variables import Floats

_TYPICAL_RELEVANCE = 2.0  # of all variables together
# The variables by which a tester tells failures apart are likelier to matter, and the values of an
# unordered one, such as roads, are likelier to have little in common.
_DISTINCT_BONUS, _UNORDERED_BONUS = 2.6, 1.5
# A long list of values tends to have like ones side by side. So a value's place in it is an input too, in steps,
# with a relevance of its own that fades where the order means nothing.
_LONG_LIST, _PLACE_STEPS, _PLACE_BONUS = 9, 16, 1.5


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
        self._lists = np.flatnonzero(~space.ordered & (space.high + 1 >= _LONG_LIST))
        places = np.repeat(len(space.names) + np.arange(len(self._lists)), _PLACE_STEPS)
        #: For each input, which relevance it has; and for each relevance, its variable.
        self.columns = np.concatenate([embedding_columns(space), places])
        self.variables = np.concatenate([np.arange(len(space.names)), self._lists])
        self._middle = self._uncentred(space.sample(rng, 500)).mean(axis=0)
        self._cell_hash = rng.integers(1, 2**62, len(space.distinct_by))
        distinct = np.isin(space.names, space.distinct_by)
        unordered = np.array([not variable.ordered and variable.size > 2 for variable in space.variables])
        expected = (
            np.log(_TYPICAL_RELEVANCE / len(space.names))
            + _DISTINCT_BONUS * (distinct - distinct.mean())
            + _UNORDERED_BONUS * (distinct & unordered & ~distinct.all())
        )
        #: The logarithm of each relevance before any run.
        self.expected_relevance: Floats = np.concatenate([expected, expected[self._lists] + _PLACE_BONUS])

    def encode(self, points: Floats) -> EncodedPoints:
        return EncodedPoints(points, self.inputs(points), self.cells(points))

    def inputs(self, points: Floats) -> Floats:
        return self._uncentred(points) - self._middle

    def cells(self, points: Floats) -> NDArray[np.int64]:
        return self.space.cells(points).astype(np.int64) @ self._cell_hash

    def _uncentred(self, points: Floats) -> Floats:
        places = _PLACE_STEPS * points[:, self._lists] / self.space.high[self._lists]
        steps = (places[..., np.newaxis] - np.arange(_PLACE_STEPS)).clip(0, 1) / np.sqrt(_PLACE_STEPS)
        return np.hstack([embedding(self.space, points), *steps.transpose(1, 0, 2)])


def best_of_cells(cells: NDArray[np.int64], scores: Floats, count: int) -> NDArray[np.intp]:
    """The rows of the best `count` cells, one of each, best first."""
    order = np.argsort(-scores, kind="stable")
    return order[np.sort(np.unique(cells[order], return_index=True)[1])[:count]]
