"""Reasoning-based software testing (Giamattei, Pietrantuono and Russo, 2023)."""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from pydantic import Field

from ..causal.discovery import discover
from ..causal.structural import CausalModel, StructuralModel
from ..scenarios.options import Options as BaseOptions
from ..scenarios.requirements import closeness
from ..scenarios.variables import Floats
from .learning import LearningGenerator

_MOST_VALUES_TRIED = 8
_MOST_PROPOSALS = 200
_FILLINGS = 32


class Rbst(LearningGenerator[CausalModel]):
    """Learns a causal model, intervenes on one of its variables, and runs the worst hypothetical test."""

    class Options(BaseOptions):
        alpha: float = Field(default=0.05, gt=0, lt=1)
        samples: int = Field(default=1000, ge=1, le=1_000_000)

    #: The causal graph behind the latest proposal.
    graph: nx.DiGraph | None = None
    #: On a pool, how much more the graph's variables count than those filled at random.
    _graph_weight = 100.0

    def learn(self, target: int) -> CausalModel | None:
        points, margins = self.history.measured(target)
        name, outcome = self.space.targets[target].measure, closeness(margins)
        self.graph = discover(self.space, points, outcome, name, self.options.alpha)
        if not self.graph.edges:
            return None
        return StructuralModel(self.space, self.graph, points, outcome, name, self.next_seed())

    def search(self, model: CausalModel) -> Floats | None:
        column = int(self.rng.choice(model.inputs))
        drawn, scores = model.intervene(column, self._values(column), self.options.samples, self.next_seed())
        # Equal scores are common with few values, and must not favour the first of them.
        best_first = np.lexsort((self.rng.random(len(scores)), -scores))
        for hypothetical in self._different(drawn[best_first]):
            point = self._completed(hypothetical, model, column)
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
        return variable.low + shares * (variable.high - variable.low)

    @staticmethod
    def _different(rows: Floats) -> Iterator[Floats]:
        seen: set[bytes] = set()
        for row in rows:
            if len(seen) == _MOST_PROPOSALS:
                return
            if row.tobytes() not in seen:
                seen.add(row.tobytes())
                yield row

    def _completed(self, hypothetical: Floats, model: CausalModel, intervened: int) -> Floats | None:
        """An untried point with the hypothetical test's values, and the other variables at random."""
        inputs = list(model.inputs)
        fillings = self.space.sample(self.rng, _FILLINGS)
        fillings[:, inputs] = hypothetical
        fillings = self.space.repair(fillings)
        # A conditional variable keeps its value only where the filling makes it active.
        kept = (fillings[:, inputs] == hypothetical).sum(axis=1)
        fillings = fillings[kept == kept.max()]
        if self.space.pool is None:
            return next((point for point in fillings if point in self.untried), None)
        weights = np.ones(len(self.space.names))
        weights[inputs] = self._graph_weight
        return self.untried.nearest_keeping(fillings[0], intervened, weights)
