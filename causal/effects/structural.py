"""What would happen under do(variable = value): a structural causal model in DoWhy-GCM, and treatment effects."""

import math
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import gcm
from dowhy.gcm.causal_mechanisms import StochasticModel
from dowhy.gcm.ml import PredictionModel
from dowhy.graph import get_ordered_predecessors
from numpy.typing import NDArray
from scipy.special import stdtrit
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ...scenarios.geometry import variable_features
from ...scenarios.space import Space
from ...scenarios.variables import Floats, code_at

Estimand = Literal["ate", "att", "cate"]

_TREES = 24
_RUNS_PER_PARAMETER = 2.5
_RESAMPLES = 12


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
        return code_at(variable, np.random.uniform(size=num_samples))  # noqa: NPY002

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
        return np.mean([tree.tree_.predict(inputs) for tree in self._trees], axis=0).reshape(-1, 1)

    def clone(self) -> "_Forest":
        return _Forest(self._space, self._columns, self._seed)

    def _features(self, codes: Floats) -> NDArray[np.float32]:
        return np.hstack(
            [variable_features(self._space, c, codes[:, i]) for i, c in enumerate(self._columns)],
            dtype=np.float32,
        )


class TreatmentEffect(NamedTuple):
    """The outcome under one value, less its mean under the other values, with a 95% interval."""

    code: float
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Query:
    """Each code's effect is averaged over its own contexts: points whose other variables stay as they are."""

    column: int
    codes: Floats
    contexts: Sequence[Floats]

    @classmethod
    def of(cls, estimand: Estimand, column: int, codes: Floats, points: Floats, context: Floats) -> "Query":
        """Over all runs (ATE), over the runs that had the value (ATT), or in one context (CATE)."""
        if estimand == "att":
            treated = nearest_code(points[:, column], codes)
            groups = [points[treated == position] for position in range(len(codes))]
            return cls(column, codes, [group if len(group) else points for group in groups])
        return cls(column, codes, [points if estimand == "ate" else context[np.newaxis]] * len(codes))

    def contrasts(self, outcomes: Callable[[Floats], Floats], rows: int, rng: np.random.Generator) -> Floats:
        """For each code, the mean of `outcomes` under it less that under the others, over at most `rows` contexts."""
        count, found = len(self.codes), dict[int, Floats]()
        for contexts in self.contexts:
            if id(contexts) not in found:
                drawn = contexts if len(contexts) <= rows else rng.choice(contexts, rows, replace=False)
                treated = np.tile(drawn, (count, 1))
                treated[:, self.column] = np.repeat(self.codes, len(drawn))
                found[id(contexts)] = outcomes(treated).reshape(count, len(drawn), -1).mean(axis=1)
        means = [found[id(contexts)] for contexts in self.contexts]
        return np.array(
            [(count * own[k] - own.sum(axis=0)) / max(count - 1, 1) for k, own in enumerate(means)]
        )


def nearest_code(codes: Floats, among: Floats) -> np.ndarray:
    return np.abs(codes[:, np.newaxis] - among).argmin(axis=1)


def simulated_effects(
    model: StructuralModel, query: Query, samples: int, seed: int, intervals: bool
) -> list[TreatmentEffect]:
    """From draws of the structural model. An interval takes refits to resampled runs; without, its ends are NaN."""
    rng = np.random.default_rng(seed)

    def effects(fitted: StructuralModel) -> Floats:
        return query.contrasts(fitted.expect, samples, rng)[:, 0]

    values, reach = effects(model), np.full(len(query.codes), math.nan)
    if intervals:
        refits = [effects(model.resampled(rng)) for _ in range(_RESAMPLES)]
        reach = stdtrit(_RESAMPLES - 1, 0.975) * np.std(refits, axis=0, ddof=1)
    return _effects(query, values, reach)


def analytic_effects(
    space: Space, points: Floats, outcome: Floats, causes: Sequence[int], query: Query
) -> list[TreatmentEffect]:
    """By regression on the other causes, which closes every back door, with White's standard errors.

    The effect may vary with the other causes once there are runs enough. Until then all estimands agree.
    """
    others = [column for column in causes if column != query.column]

    def design(rows: Floats, interacting: bool) -> Floats:
        treatment = _regressors(space, query.column, rows)
        adjusted = np.hstack(
            [np.ones((len(rows), 1)), *(_regressors(space, column, rows) for column in others)]
        )
        products = treatment[:, :, np.newaxis] * adjusted[:, np.newaxis, : None if interacting else 1]
        return np.hstack([adjusted, products.reshape(len(rows), -1)])

    interacting = len(points) >= _RUNS_PER_PARAMETER * design(points[:1], True).shape[1]
    matrix = design(points, interacting)
    inverse = np.linalg.pinv(matrix, rcond=1e-9)
    spare = len(points) - round(float(np.einsum("ij,ji->", inverse, matrix)))
    contrasts = query.contrasts(lambda rows: design(rows, interacting), len(points), np.random.default_rng(0))
    weights = contrasts @ inverse
    reach = np.full(len(contrasts), math.inf)
    if spare > 0:
        residuals = outcome - matrix @ (inverse @ outcome)
        reach = stdtrit(spare, 0.975) * np.sqrt(weights**2 @ residuals**2 * len(points) / spare)
    # No run bears on the effect of a value that was never tried.
    if not space.ordered[query.column]:
        reach[~np.isin(query.codes, points[:, query.column])] = math.inf
    return _effects(query, weights @ outcome, reach)


def _regressors(space: Space, column: int, points: Floats) -> Floats:
    variable, features = space.variables[column], variable_features(space, column, points[:, column])
    if variable.size <= 2:
        return features
    return np.hstack([features, features**2]) if variable.ordered else features[:, 1:]


def _effects(query: Query, values: Floats, reach: Floats) -> list[TreatmentEffect]:
    rows = np.column_stack([query.codes, values, values - reach, values + reach])
    return [TreatmentEffect(*row) for row in rows.tolist()]
