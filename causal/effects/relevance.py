"""Which variables a Gaussian process needs, where a search has left too little overlap to compare like with like.

A likelihood does not depend on how the tests were chosen, and a handful of telling tests can settle it. It does
depend on the model being right, so it helps to rank variables and never makes an interval.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ...scenarios.geometry import distances, embedding, embedding_columns
from ...scenarios.space import Space
from ...scenarios.variables import Floats
from ..gaussian_process import Kernel, Posterior
from .dataset import MARGIN, Dataset

_MOST_RUNS = 250
_MOST_CONTEXTS = 200
_LEAST_BLUR = 0.02
_STEPS, _STEPS_TO_ADJUST = 30, 8
_FIRST_RELEVANCE, _LEAST_RELEVANCE = 0.3, 1e-4
_FIRST_NOISE, _LEAST_NOISE = 0.1, 1e-5
_PRICE_OF_A_VARIABLE = 2.0


class Relevance:
    """Fits the severity by marginal likelihood, and drops one by one the variables that add little to it.

    Its `logs` are the logarithms of the relevance of each variable that is left, and then of the noise.
    """

    def __init__(self, space: Space, data: Dataset, columns: Sequence[int]) -> None:
        self._space, self._data = space, data
        runs = data.take(_spread_out(space, data.points))
        severity = runs.outcomes[:, MARGIN]
        self._border = (
            severity[runs.failing].min(initial=1.0) + severity[~runs.failing].max(initial=0.0)
        ) / 2
        self._mean, self._spread = severity.mean(), severity.std() or 1.0
        self._targets = ((severity - self._mean) / self._spread)[np.newaxis, :, np.newaxis]
        self._inputs, self._owners = embedding(space, runs.points), embedding_columns(space)
        #: For each variable that stays, the square root of twice what the log likelihood loses without it.
        self.strengths: dict[int, float] = {}
        kept, logs = self._eliminate(sorted(columns))
        self._used = np.isin(self._owners, kept)
        kernel = self._kernel(logs, kept)
        self._posterior = Posterior(kernel, self._inputs[:, self._used], self._targets)
        noise = np.sqrt(np.exp(logs[-1]) * self._variance(kernel))
        self._blur = max(_LEAST_BLUR, 0.6 * noise * self._spread)  # a logistic curve as wide as that noise

    def effect(self, column: int, codes: Floats) -> tuple[float, float, float]:
        """The rise in the chance of a violation that this model expects; the worst of the codes, and the safest."""
        points, weights = self._data.points, self._data.weights
        rows = np.random.default_rng(0).permutation(len(points))[:_MOST_CONTEXTS]
        variants = np.tile(points[rows], (len(codes), 1))
        variants[:, column] = np.repeat(codes, len(rows))
        predicted, _ = self._posterior.predict(embedding(self._space, variants)[:, self._used])
        severities = self._mean + self._spread * predicted.reshape(len(codes), -1)
        rises = np.ptp(expit((severities - self._border) / self._blur), axis=0)
        means = severities.mean(axis=1)
        return float(np.average(rises, weights=weights[rows])), codes[means.argmax()], codes[means.argmin()]

    def _eliminate(self, kept: list[int]) -> tuple[list[int], Floats]:
        logs, loss = self._fitted(np.log([*[_FIRST_RELEVANCE] * len(kept), _FIRST_NOISE]), kept, _STEPS)
        for column in [kept[position] for position in np.argsort(logs[:-1])]:
            rest, rest_logs = [c for c in kept if c != column], np.delete(logs, kept.index(column))
            without = self._loss(self._kernel(rest_logs, rest))
            if without - loss > _PRICE_OF_A_VARIABLE:
                rest_logs, without = self._fitted(rest_logs, rest, _STEPS_TO_ADJUST)
            if without - loss > _PRICE_OF_A_VARIABLE:
                self.strengths[column] = float(np.sqrt(2 * (without - loss)))
            else:
                kept, logs, loss = rest, rest_logs, without
        return kept, logs

    def _kernel(self, logs: Floats, columns: Sequence[int]) -> Kernel:
        """With no straight part, and a curved one of variance 1: `_loss` finds the scale."""
        used = np.isin(self._owners, columns)
        settings = np.insert(np.exp(logs), -1, [1.0, 0.0])[np.newaxis]
        return Kernel(settings, np.searchsorted(columns, self._owners[used]), self._inputs[:, used])

    def _fitted(self, logs: Floats, columns: Sequence[int], steps: int) -> tuple[Floats, float]:
        bounds = [*[(np.log(_LEAST_RELEVANCE), 5.0)] * len(columns), (np.log(_LEAST_NOISE), 3.0)]
        found = minimize(
            self._loss_and_gradient,
            logs,
            (columns,),
            "L-BFGS-B",
            True,
            bounds=bounds,
            options={"maxfun": steps},
        )
        return found.x, float(found.fun)

    def _variance(self, kernel: Kernel) -> float:
        """The factor on the kernel under which the runs are likeliest."""
        return max(float(np.mean((kernel.whitener @ self._targets) ** 2)), 1e-12)

    def _loss(self, kernel: Kernel) -> float:
        """The negative log likelihood."""
        pivots = np.diag(kernel.whitener[0])
        return float(len(pivots) / 2 * np.log(self._variance(kernel)) - np.log(pivots).sum())

    def _loss_and_gradient(self, logs: Floats, columns: Sequence[int]) -> tuple[float, Floats]:
        kernel = self._kernel(logs, columns)
        inverse = kernel.whitener.mT @ kernel.whitener
        gradient = kernel.gradient(inverse, inverse @ self._targets / np.sqrt(self._variance(kernel)))[0]
        return self._loss(kernel), -np.delete(gradient, [-3, -2])


def _spread_out(space: Space, points: Floats) -> list[int]:
    """As many runs as are quick to fit, each the farthest from those before it, so that rare values are kept."""
    rows, nearest = list[int](), np.full(len(points), np.inf)
    while len(rows) < min(len(points), _MOST_RUNS):
        rows.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances(space, points[rows[-1:]], points)[0])
        nearest[rows] = -1.0
    return rows
