"""RBST's ways to choose the variable to intervene on, other than at random."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import entr, ndtr, ndtri

from ...causal.estimation import nearest_code
from ...causal.independence import RegressionTest
from ...causal.structural import StructuralModel
from ...scenarios.space import Space
from ...scenarios.variables import Floats

Strategy = Literal["uncertainty", "objective", "diversity"]

_STRATEGIES: tuple[Strategy, ...] = ("uncertainty", "objective", "diversity")
# With this many results or fewer, learning the graph counts as one success or more.
_RESULTS_WORTH_A_SUCCESS = 30


class Intervention(NamedTuple):
    column: int
    codes: Floats  # the values to try


class Chooser:
    """`values(column)` gives the codes at which a variable can be tried."""

    def __init__(
        self, space: Space, rng: np.random.Generator, values: Callable[[int], Floats], alpha: float
    ) -> None:
        self._space, self._rng, self._values, self._alpha = space, rng, values, alpha
        self._pending: dict[bytes, Strategy] = {}
        self._records = {strategy: [1.0, 1.0] for strategy in _STRATEGIES}  # successes, failures
        self._failing_cells: set[bytes] = set()

    def choose(self, strategy: Strategy, model: StructuralModel, samples: int, seed: int) -> Intervention:
        if strategy == "uncertainty":
            return self._least_certain(model)
        first = model.inputs[0]
        drawn, scores = model.intervene(first, self._values(first), samples, seed)
        options = []
        for column, codes in zip(model.inputs, drawn.T, strict=True):
            values = self._values(column)
            group = nearest_code(codes, values)
            groups = [scores[group == position] for position in range(len(values))]
            if strategy == "objective":
                effect = np.ptp([own.mean() for own in groups if len(own)])
                options.append((float(effect), Intervention(column, values)))
                continue
            # A value under which a failure is within reach, and which the failures so far rarely have.
            failed = nearest_code(model.points[model.outcome >= 1, column], values)
            rarity = 1 / (1 + np.bincount(failed, minlength=len(values)) * len(values) / max(len(failed), 1))
            gains = rarity * [np.quantile(own, 0.98).clip(0, 1) ** 2 if len(own) else 0.0 for own in groups]
            gains *= self._rng.uniform(0.8, 1.0, len(values))  # or one batch would take one value throughout
            options.append((float(gains.max()), Intervention(column, values[[gains.argmax()]])))
        return max(options, key=lambda option: option[0])[1]

    def adapt(self, results: int) -> Strategy:
        """Thompson sampling, in which a success is a failure in a new cell. Uncertainty has a fading head start."""
        head_start = {"uncertainty": _RESULTS_WORTH_A_SUCCESS / results}
        return max(
            _STRATEGIES,
            key=lambda name: self._rng.beta(
                self._records[name][0] + head_start.get(name, 0), self._records[name][1]
            ),
        )

    def proposed(self, point: Floats, strategy: Strategy) -> None:
        self._pending[point.tobytes()] = strategy

    def heard(self, point: Floats, violated: bool) -> None:
        cell = self._space.cells(point[np.newaxis]).tobytes()
        if strategy := self._pending.pop(point.tobytes(), None):
            self._records[strategy][not violated or cell in self._failing_cells] += 1
        if violated:
            self._failing_cells.add(cell)

    def _least_certain(self, model: StructuralModel) -> Intervention:
        """A variable whose edge is in doubt, in the graph or not, at its least tried value."""
        test = RegressionTest(self._space, model.points, model.outcome)
        columns = [column for column, variable in enumerate(self._space.variables) if variable.size > 1]
        p_values = [test.p_value(c, model.inputs) if c in test.inputs else self._alpha for c in columns]
        chance = ndtr(ndtri(self._alpha / 2) - ndtri(np.clip(p_values, 1e-300, 1.0) / 2))
        doubt = (entr(chance) + entr(1 - chance)) ** 2 + 1e-12
        column = int(self._rng.choice(columns, p=doubt / doubt.sum()))
        values = self._values(column)
        tries = np.bincount(nearest_code(model.points[:, column], values), minlength=len(values))
        return Intervention(column, values[[np.argmin(tries + self._rng.random(len(values)))]])
