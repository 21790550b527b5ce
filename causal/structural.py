"""A structural causal model in DoWhy-GCM, which says what would happen under do(variable = value)."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import gcm
from dowhy.gcm.causal_mechanisms import StochasticModel
from dowhy.gcm.ml import PredictionModel
from dowhy.graph import get_ordered_predecessors
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ..scenarios.geometry import variable_features
from ..scenarios.space import Space
from ..scenarios.variables import Floats

_TREES = 24


class CausalModel(Protocol):
    @property
    def inputs(self) -> Sequence[int]:
        """The columns of the variables in the graph."""

    def intervene(self, column: int, codes: Floats, samples: int, seed: int) -> tuple[Floats, Floats]:
        """`samples` draws under each code: the codes of `inputs`, and a score that is higher nearer failure."""


@contextmanager
def seeded_dowhy(seed: int) -> Iterator[None]:
    """DoWhy draws from the global generators and reads global settings. Both are put back afterwards."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    settings = gcm.config.show_progress_bars, gcm.config.default_n_jobs
    gcm.util.general.set_random_seed(seed)
    gcm.config.show_progress_bars, gcm.config.default_n_jobs = False, 1
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        gcm.config.show_progress_bars, gcm.config.default_n_jobs = settings


class StructuralModel:
    """Inputs as the tester can set them, and the outcome as a forest of its causes plus noise."""

    def __init__(
        self, space: Space, graph: nx.DiGraph, points: Floats, outcome: Floats, outcome_name: str, seed: int
    ) -> None:
        causes = get_ordered_predecessors(graph, outcome_name)
        self.inputs = [space.column(name) for name in causes]
        self.points, self.outcome = points, outcome
        self._space, self._causes, self._graph = space, causes, graph
        self._model = gcm.StructuralCausalModel(graph.copy())
        for name, column in zip(causes, self.inputs, strict=True):
            self._model.set_causal_mechanism(name, _SetByTester(space, column))
        self._forest = _Forest(space, self.inputs, seed)
        self._model.set_causal_mechanism(outcome_name, gcm.AdditiveNoiseModel(self._forest))
        data = pd.DataFrame(points[:, self.inputs], columns=causes)
        data[outcome_name] = outcome
        self._outcome_name = outcome_name
        with seeded_dowhy(seed):
            gcm.fit(self._model, data)

    def intervene(self, column: int, codes: Floats, samples: int, seed: int) -> tuple[Floats, Floats]:
        # One query serves all values: the intervention hands them out sample by sample.
        settings = iter(np.repeat(codes, samples))
        count = len(codes) * samples
        with seeded_dowhy(seed):
            roots = {name: self._model.causal_mechanism(name).draw_samples(count) for name in self._causes}
            drawn = gcm.interventional_samples(
                self._model,
                {self._space.names[column]: lambda _: next(settings)},
                observed_data=pd.DataFrame(roots | {self._outcome_name: np.nan}),
            )
        return drawn[self._causes].to_numpy(), drawn[self._outcome_name].to_numpy()

    def expect(self, points: Floats) -> Floats:
        """The mean outcome with every input set, in which the noise cancels."""
        return self._forest.predict(points[:, self.inputs])[:, 0]

    def resampled(self, rng: np.random.Generator) -> "StructuralModel":
        """The same graph, fitted to as many runs drawn with replacement."""
        rows, seed = rng.integers(len(self.points), size=len(self.points)), int(rng.integers(2**31))
        return StructuralModel(
            self._space, self._graph, self.points[rows], self.outcome[rows], self._outcome_name, seed
        )


class _SetByTester(StochasticModel):
    """An input may take any value of the space, however often the search has picked each so far."""

    def __init__(self, space: Space, column: int) -> None:
        self._space, self._column = space, column

    def fit(self, X: Floats) -> None:
        pass

    def draw_samples(self, num_samples: int) -> Floats:
        variable = self._space.variables[self._column]
        if self._space.discrete[self._column]:
            return variable.low + np.floor(np.random.random(num_samples) * variable.size)  # noqa: NPY002
        return np.random.uniform(variable.low, variable.high, num_samples)  # noqa: NPY002

    def clone(self) -> "_SetByTester":
        return _SetByTester(self._space, self._column)


class _Forest(PredictionModel):
    """One mechanism for every outcome: DoWhy's own search among models takes seconds per step."""

    def __init__(self, space: Space, columns: Sequence[int], seed: int) -> None:
        self._space, self._columns, self._seed = space, columns, seed
        self._trees: list[ExtraTreeRegressor] = []

    def fit(self, X: Floats, Y: Floats) -> None:
        # Tree by tree: on a hundred runs, the ensemble class spends several times longer on its checks.
        inputs, state = self._features(X), np.random.RandomState(self._seed)
        with config_context(skip_parameter_validation=True):
            self._trees = [
                ExtraTreeRegressor(random_state=state).fit(inputs, Y.ravel(), check_input=False)
                for _ in range(_TREES)
            ]

    def predict(self, X: Floats) -> Floats:
        inputs = self._features(X)
        return np.mean([tree.predict(inputs, check_input=False) for tree in self._trees], axis=0)[
            :, np.newaxis
        ]

    def clone(self) -> "_Forest":
        return _Forest(self._space, self._columns, self._seed)

    def _features(self, codes: Floats) -> NDArray[np.float32]:
        return np.hstack(
            [variable_features(self._space, c, codes[:, i]) for i, c in enumerate(self._columns)],
            dtype=np.float32,
        )
