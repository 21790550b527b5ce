"""Which variables a Gaussian process needs, where a search has left too little overlap to compare like with like.

A likelihood does not depend on how the tests were chosen, and a handful of telling tests can settle it. It does
depend on the model being right, so it helps to rank variables and never makes an interval.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize
from scipy.special import expit

from ..scenarios.geometry import distances, scaled
from ..scenarios.space import Space
from ..scenarios.variables import Floats
from .evidence import Evidence

_MOST_RUNS = 250
_MOST_CONTEXTS = 200
_LEAST_BLUR = 0.02
_STEPS, _STEPS_TO_ADJUST = 30, 8
_FIRST_WEIGHT, _LEAST_WEIGHT = 0.3, 1e-4
_LEAST_NOISE = 1e-5
_PRICE_OF_A_VARIABLE = 2.0


class Relevance:
    """Matérn's kernel with one weight per variable, fitted by marginal likelihood."""

    def __init__(self, space: Space, evidence: Evidence, columns: Sequence[int]) -> None:
        rows = _spread_out(space, evidence.points)
        points, outcome, failing = evidence.points[rows], evidence.outcomes[rows, 1], evidence.failing[rows]
        self._space, self._points, self._evidence = space, points, evidence
        self._border = (outcome[failing].min(initial=1.0) + outcome[~failing].max(initial=0.0)) / 2
        self._mean, self._spread = outcome.mean(), outcome.std() or 1.0
        self._outcome = (outcome - self._mean) / self._spread
        self._squares = {column: self._apart(column, points) for column in columns}
        self.columns, self._logs = list(columns), np.log([*[_FIRST_WEIGHT] * len(columns), 0.1])
        self._logs, loss = self._fitted(self.columns, self._logs, _STEPS)
        #: For each variable that stays, the square root of twice what the log likelihood loses without it.
        self.strengths: dict[int, float] = {}
        for column in [self.columns[position] for position in np.argsort(self._logs[:-1])]:
            position = self.columns.index(column)
            rest, logs = [c for c in self.columns if c != column], np.delete(self._logs, position)
            without = self._loss(logs, self._stack(rest))[0]
            if without - loss > _PRICE_OF_A_VARIABLE:
                logs, without = self._fitted(rest, logs, _STEPS_TO_ADJUST)
            if without - loss > _PRICE_OF_A_VARIABLE:
                self.strengths[column] = float(np.sqrt(2 * (without - loss)))
            else:
                self.columns, self._logs, loss = rest, logs, without
        kernel = _kernel(np.tensordot(np.exp(self._logs[:-1]), self._stack(self.columns), 1))[0]
        self._weights = np.linalg.solve(kernel + np.exp(self._logs[-1]) * np.eye(len(points)), self._outcome)
        noise = np.sqrt(np.exp(self._logs[-1]) * (self._outcome @ self._weights) / len(points))
        self._blur = max(_LEAST_BLUR, 0.6 * noise * self._spread)  # a logistic curve as wide as that noise

    def effect(self, column: int, codes: Floats) -> tuple[float, float, float]:
        """The rise in the chance of a violation that this model expects; the worst of the codes, and the safest."""
        points, weights = self._evidence.points, self._evidence.weights
        rows = np.random.default_rng(0).permutation(len(points))[:_MOST_CONTEXTS]
        variants = np.tile(points[rows], (len(codes), 1))
        variants[:, column] = np.repeat(codes, len(rows))
        severities = self._predict(variants).reshape(len(codes), -1)
        rises, means = (
            np.ptp(expit((severities - self._border) / self._blur), axis=0),
            severities.mean(axis=1),
        )
        return float(np.average(rises, weights=weights[rows])), codes[means.argmax()], codes[means.argmin()]

    def _predict(self, points: Floats) -> Floats:
        squares = np.zeros((len(points), len(self._points)))
        for column, log in zip(self.columns, self._logs, strict=False):
            squares += np.exp(log) * self._apart(column, points)
        return np.asarray(self._mean + self._spread * _kernel(squares)[0] @ self._weights)

    def _apart(self, column: int, points: Floats) -> Floats:
        own, known = (scaled(self._space, rows)[:, column] for rows in (points, self._points))
        gaps = own[:, np.newaxis] - known
        return gaps**2 if self._space.ordered[column] else (gaps != 0).astype(float)

    def _stack(self, columns: Sequence[int]) -> Floats:
        runs = len(self._points)
        return np.array([self._squares[column] for column in columns]).reshape(-1, runs, runs)

    def _fitted(self, columns: Sequence[int], logs: Floats, steps: int) -> tuple[Floats, float]:
        bounds = [*[(np.log(_LEAST_WEIGHT), 5.0)] * len(columns), (np.log(_LEAST_NOISE), 3.0)]
        found = minimize(
            self._loss,
            logs,
            (self._stack(columns),),
            "L-BFGS-B",
            True,
            bounds=bounds,
            options={"maxfun": steps},
        )
        return found.x, float(found.fun)

    def _loss(self, logs: Floats, squares: Floats) -> tuple[float, Floats]:
        """The negative log likelihood, at its best over the outcome's scale, and its gradient."""
        weights, noise, runs = np.exp(logs[:-1]), np.exp(logs[-1]), len(self._outcome)
        kernel, slope = _kernel(np.tensordot(weights, squares, 1))
        kernel[np.diag_indices(runs)] += noise
        factor = cho_factor(kernel, lower=True, check_finite=False)
        solved = cho_solve(factor, self._outcome, check_finite=False)
        variance = max(self._outcome @ solved / runs, 1e-12)
        inverse = np.tril(dpotri(factor[0], lower=True)[0])
        misfit = (inverse + np.tril(inverse, -1).T - np.outer(solved, solved) / variance) / 2
        gradient = [*(weights * np.tensordot(squares, misfit * slope, 2)), noise * np.trace(misfit)]
        return float(runs / 2 * np.log(variance) + np.log(np.diag(factor[0])).sum()), np.array(gradient)


def _spread_out(space: Space, points: Floats) -> list[int]:
    """As many runs as are quick to fit, each the farthest from those before it, so that rare values are kept."""
    rows, nearest = list[int](), np.full(len(points), np.inf)
    while len(rows) < min(len(points), _MOST_RUNS):
        rows.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances(space, points[rows[-1:]], points)[0])
        nearest[rows] = -1.0
    return rows


def _kernel(squares: Floats) -> tuple[Floats, Floats]:
    """Matérn's, of order 3/2, and its slope in the squared distance."""
    apart = np.sqrt(3 * squares)
    decay = np.exp(-apart)
    return (1 + apart) * decay, -1.5 * decay
