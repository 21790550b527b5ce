"""Which variables a Gaussian process needs, where a search has left too little overlap to compare like with like.

A likelihood does not depend on how the tests were chosen, and a handful of telling tests can settle it. It does
depend on the model being right, so only overwhelming evidence counts, and its bounds are widened.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from ...scenarios.geometry import embedding, embedding_columns
from ...scenarios.space import Space
from ...scenarios.variables import Floats, code_at
from ..gaussian_process import Kernel, Posterior
from .dataset import MARGIN, Dataset, spread_out

_MOST_RUNS = 250
_MOST_CONTEXTS = 200
_CODES_TRIED = 9
_LEAST_BLUR = 0.01
_DEVIATIONS = 2.0
# Where most violations have the same margin, as collisions do, they are set this far beyond the border.
_DEPTH_OF_A_FLOOR = 0.3
_STEPS, _STEPS_TO_ADJUST = 30, 8
_FIRST_RELEVANCE, _LEAST_RELEVANCE = 0.3, 1e-4
_FIRST_NOISE, _LEAST_NOISE = 0.1, 1e-5
_PRICE_OF_A_VARIABLE = 2.0


@dataclass(frozen=True)
class Prediction:
    """A variable's effect by the model, and what it comes to if each doubt goes one way or the other."""

    effect: float
    low: float
    high: float
    direction: tuple[float, float] | None  # the codes of the worst value and the safest


class Relevance:
    """Fits the severity by marginal likelihood, and drops one by one the variables that add little to it.

    Its `logs` are the logarithms of the relevance of each variable that is left, and then of the noise.
    """

    def __init__(self, space: Space, data: Dataset, columns: Sequence[int]) -> None:
        self._space, self._data = space, data
        runs = data.take(spread_out(space, data.points, _MOST_RUNS))
        severity = runs.outcomes[:, MARGIN]
        if runs.failing.any() and np.mean(severity[runs.failing] == severity.max()) >= 0.5:
            severity = severity + _DEPTH_OF_A_FLOOR * runs.failing
        mildest = severity[runs.failing].min() if runs.failing.any() else 1.0
        self._border = (mildest + severity[~runs.failing].max(initial=0.0)) / 2
        self._mean, self._spread = severity.mean(), severity.std() or 1.0
        self._targets = ((severity - self._mean) / self._spread)[np.newaxis, :, np.newaxis]
        self._inputs, self._owners = embedding(space, runs.points), embedding_columns(space)
        #: For each variable that stays, the square root of twice what the log likelihood loses without it.
        self.strengths: dict[int, float] = {}
        self._kept, self._logs = self._eliminate(sorted(columns))
        self._used = np.isin(self._owners, self._kept)
        kernel = self._kernel(self._logs, self._kept)
        self._posterior = Posterior(kernel, self._inputs[:, self._used], self._targets)
        self._least_loss, self._unit = self._loss(kernel), self._spread * np.sqrt(self._variance(kernel))
        inverse = kernel.whitener[0].T @ kernel.whitener[0]
        #: The share of the severity's variance that each run's prediction from the others explains.
        self.explained = 1 - float(np.mean((inverse @ self._targets[0, :, 0] / np.diag(inverse)) ** 2))

    def lead(self, column: int, rival: int) -> float:
        """The variable's strength where another, which was dropped, may take its place."""
        if rival in self._kept:
            return self.strengths[column]
        columns = np.array([rival if kept == column else kept for kept in self._kept])
        order = np.argsort(columns)
        _, loss = self._fitted(self._logs[[*order, -1]], columns[order].tolist(), _STEPS_TO_ADJUST)
        return float(np.sqrt(2 * max(loss - self._least_loss, 0.0)))

    def prediction(self, column: int) -> Prediction:
        points, variable = self._data.points, self._space.variables[column]
        codes = np.unique(points[:, column])
        if variable.ordered:
            codes = code_at(variable, np.linspace(0, 1, int(min(variable.size, _CODES_TRIED))))
        rows = np.random.default_rng(0).permutation(len(points))[:_MOST_CONTEXTS]
        variants = np.tile(points[rows], (len(codes), 1))
        variants[:, column] = np.repeat(codes, len(rows))
        predicted = self._posterior.predict(embedding(self._space, variants)[:, self._used])
        mean, deviation = (part.reshape(len(codes), -1) for part in predicted)
        depth, noise = self._mean + self._spread * mean - self._border, np.exp(self._logs[-1])
        doubt = self._unit * np.sqrt(np.maximum(deviation**2 - noise, 0.0))
        blur = max(self._unit * np.sqrt(noise), _LEAST_BLUR)
        least, most = (ndtr((depth + sign * _DEVIATIONS * doubt) / blur) for sign in (-1, 1))
        shares = self._data.weights[rows] / self._data.weights[rows].sum()
        low = float(np.maximum(least.max(axis=0) - most.min(axis=0), 0.0) @ shares)
        # Among values that are as sure to fail or to pass, the margin decides.
        lean = 0.01 * depth @ shares
        worst, safest = (least @ shares + lean).argmax(), (most @ shares + lean).argmin()
        return Prediction(
            float(np.ptp(ndtr(depth / np.hypot(blur, doubt / 2)), axis=0) @ shares),
            low,
            float((most.max(axis=0) - least.min(axis=0)) @ shares),
            (codes[worst], codes[safest]) if (least[worst] - most[safest]) @ shares > low / 2 else None,
        )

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
