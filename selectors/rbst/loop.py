"""The step that `rbst` and `rbst-paper` share: from a causal model to the next test."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from pydantic import Field

from ...causal.effects.structural import CausalModel
from ...scenarios.options import Options as BaseOptions
from ...scenarios.variables import Floats, code_at
from ..base import LearningGenerator

Model = TypeVar("Model", bound=CausalModel)

_MOST_VALUES_TRIED = 8
_MOST_PROPOSALS = 200
_FILLINGS = 32


class RbstLoop(LearningGenerator[Model]):
    class Options(BaseOptions):
        alpha: float = Field(default=0.05, gt=0, lt=1)
        samples: int = Field(default=1000, ge=1, le=1_000_000)

    #: On a pool, how much more the graph's variables count than those filled at random.
    _graph_weight = 1.0

    def search(self, model: Model) -> Floats | None:
        column = int(self.rng.choice(model.inputs))
        return self._worst_under(model, column, self._values(column))

    def _worst_under(self, model: Model, column: int, codes: Floats) -> Floats | None:
        """The worst untried one of the hypothetical tests in which the variable has one of these values."""
        inputs = list(model.inputs)
        if column in inputs:
            drawn, scores = model.intervene(column, codes, self.options.samples, self.next_seed())
        else:  # outside the graph, it changes no prediction
            drawn, scores = model.intervene(
                inputs[0], self._values(inputs[0]), self.options.samples, self.next_seed()
            )
            drawn, inputs = np.column_stack([drawn, self.rng.choice(codes, len(drawn))]), [*inputs, column]
        # Equal scores are common with few values, and must not favour the first of them.
        best_first = np.lexsort((self.rng.random(len(scores)), -scores))
        for hypothetical in self._different(drawn[best_first]):
            point = self._completed(hypothetical, inputs, column)
            if point is not None:
                return point
        return None

    def _values(self, column: int) -> Floats:
        """Every value of the variable; of a wide range, one from each of a few equal parts."""
        variable = self.space.variables[column]
        if variable.size <= _MOST_VALUES_TRIED:
            return variable.low + np.arange(variable.size, dtype=float)
        if not variable.ordered:
            return self.rng.permutation(int(variable.size))[: _MOST_VALUES_TRIED**2].astype(float)
        shares = (np.arange(_MOST_VALUES_TRIED) + self.rng.random(_MOST_VALUES_TRIED)) / _MOST_VALUES_TRIED
        if self.space.discrete[column]:
            return variable.low + np.floor(shares * variable.size)
        return code_at(variable, shares)

    @staticmethod
    def _different(rows: Floats) -> Iterator[Floats]:
        seen: set[bytes] = set()
        for row in rows:
            if len(seen) == _MOST_PROPOSALS:
                return
            if row.tobytes() not in seen:
                seen.add(row.tobytes())
                yield row

    def _completed(self, hypothetical: Floats, inputs: list[int], intervened: int) -> Floats | None:
        """An untried point with the hypothetical test's values, and the other variables at random."""
        drawn = self.space.sample(self.rng, _FILLINGS)
        fillings = drawn.copy()
        fillings[:, inputs] = hypothetical
        fillings = self.space.allowed_near(self.space.repair(fillings), drawn)
        # A conditional variable keeps its value only where the filling makes it active, a tied one where it allows it.
        kept = (fillings[:, inputs] == hypothetical).sum(axis=1)
        fillings = fillings[kept == kept.max()]
        if self.space.pool is None:
            return next((point for point in fillings if point in self.untried), None)
        weights = np.ones(len(self.space.names))
        weights[inputs] = self._graph_weight
        return self.untried.nearest_keeping(fillings[0], intervened, weights)
