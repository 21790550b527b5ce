"""A forest that answers for each run with the trees that never saw it."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ...scenarios.geometry import variable_features
from ...scenarios.space import Space
from ...scenarios.variables import Floats

_FOLDS = 4
_RIDGE = 0.05
_MOST_COLUMNS_PER_VARIABLE = 24


class Inputs:
    """Runs as a model's columns, of which a forest takes those of some variables."""

    def __init__(self, space: Space, points: Floats, weights: Floats) -> None:
        self.space, self.points, self.weights = space, points, weights
        self._commonest = {}
        for column, variable in enumerate(space.variables):
            if not variable.ordered and variable.size > _MOST_COLUMNS_PER_VARIABLE:
                codes, counts = np.unique(points[:, column], return_counts=True)
                self._commonest[column] = codes[np.argsort(-counts)[:_MOST_COLUMNS_PER_VARIABLE]]

    def block(self, column: int, codes: Floats) -> Floats:
        if column in self._commonest:
            return (codes[:, np.newaxis] == self._commonest[column]).astype(float)
        return variable_features(self.space, column, codes)

    def matrix(self, columns: Sequence[int], points: Floats) -> Floats:
        return np.hstack([np.ones((len(points), 1)), *(self.block(c, points[:, c]) for c in columns)])


class HeldOutForest:
    """Extra trees for several outcomes at once.

    With `trend`, the last outcome is first fitted by a plane. The trees learn what it leaves and may split
    along it, which gives them the slanted borders that they otherwise need very many runs for.
    `sharp` trees split at the best place instead of a random one, which suits thresholds.
    """

    def __init__(
        self,
        inputs: Inputs,
        columns: Sequence[int],
        outcomes: Floats,
        rounds: int,
        leaf: int,
        seed: int,
        trend: bool = True,
        sharp: bool = False,
    ) -> None:
        self._inputs, self.columns, self._rounds, self._trend = inputs, list(columns), rounds, trend
        self._width = outcomes.shape[1]
        self._trees: list[tuple[ExtraTreeRegressor, Floats, NDArray[np.intp]]] = []
        matrix, state = inputs.matrix(columns, inputs.points), np.random.RandomState(seed)
        weighted = np.ptp(inputs.weights) > 0
        with config_context(skip_parameter_validation=True):
            for seen, unseen in _folds(len(matrix), rounds, np.random.default_rng(seed)):
                rows, targets = matrix[seen], outcomes[seen]
                # Checking the weights takes longer than the fit.
                weights = inputs.weights[seen] if weighted else None
                plane = _plane(rows, targets[:, -1]) if trend else np.zeros(matrix.shape[1])
                targets[:, -1] -= rows @ plane
                tree = ExtraTreeRegressor(
                    splitter="best" if sharp else "random", min_samples_leaf=leaf, random_state=state
                )
                tree.fit(_with_plane(rows, plane), targets, weights, check_input=False)
                self._trees.append((tree, plane, unseen))
        self.predicted = self.at(inputs.points[:, np.newaxis])[0][:, 0]

    def at(self, variants: Floats) -> tuple[Floats, Floats]:
        """For variants[run, k] of each run: the outcomes, and their means over all runs by the same trees."""
        runs, count, _ = variants.shape
        matrix = self._inputs.matrix(self.columns, variants.reshape(runs * count, -1)).reshape(
            runs, count, -1
        )
        own, overall = np.zeros((2, runs, count, self._width))
        for tree, plane, unseen in self._trees:
            predicted = self._predict(tree, plane, matrix[unseen].reshape(len(unseen) * count, -1))
            predicted = predicted.reshape(len(unseen), count, -1)
            own[unseen] += predicted
            overall[unseen] += predicted.mean(axis=0)
        return own / self._rounds, overall / self._rounds

    def predict(self, points: Floats) -> Floats:
        """The outcomes at new points, by all trees."""
        matrix = self._inputs.matrix(self.columns, points)
        return np.mean([self._predict(tree, plane, matrix) for tree, plane, _ in self._trees], axis=0)

    def _predict(self, tree: ExtraTreeRegressor, plane: Floats, rows: Floats) -> Floats:
        predicted: Floats = tree.tree_.predict(_with_plane(rows, plane)).reshape(len(rows), -1)
        if self._trend:
            predicted[:, -1] += rows @ plane
        return predicted


def _folds(
    runs: int, rounds: int, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    for _ in range(rounds):
        fold = rng.permutation(runs) % _FOLDS
        for held in range(min(_FOLDS, runs)):
            yield np.flatnonzero(fold != held), np.flatnonzero(fold == held)


def _plane(rows: Floats, outcome: Floats) -> Floats:
    penalty = np.full(rows.shape[1], _RIDGE)
    penalty[0] = 1e-9
    return np.asarray(np.linalg.solve(rows.T @ rows + np.diag(penalty), rows.T @ outcome), dtype=float)


def _with_plane(rows: Floats, plane: Floats) -> NDArray[np.float32]:
    """The plane's height takes the place of the constant column."""
    columns = rows.astype(np.float32)
    columns[:, 0] = rows @ plane
    return columns
