"""A genetic algorithm that searches a neural surrogate, so that only its best test costs a real run."""

import warnings
from typing import Any

import numpy as np
from pydantic import Field
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.config import Config
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from ...scenarios.geometry import features
from ...scenarios.options import Options as BaseOptions
from ...scenarios.requirements import closeness
from ...scenarios.space import Space
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats
from ..base import LearningGenerator
from ..variation import cross, mutate

Config.warnings["not_compiled"] = False

_ELITE_SHARE = 0.25
_WEIGHT_DECAY = 0.3
# Networks stopped early disagree where the runs say little. Without a bonus for that, the search
# settles on the first near miss and never tries the value that would turn it into a failure.
_OPTIMISM = 2.0
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 15, 100
_RUNS_PER_ITERATION = 10


class Surrogate:
    """A small ensemble of networks that predicts how close to failing a point comes."""

    def __init__(self, space: Space, points: Floats, nearness: Floats, seeds: list[int], hidden: int) -> None:
        self._space = space
        self.elite = points[np.argsort(-nearness, kind="stable")]
        inputs, standardised = self._inputs(points), (nearness - nearness.mean()) / nearness.std()
        iterations = min(_FEWEST_ITERATIONS + len(points) // _RUNS_PER_ITERATION, _MOST_ITERATIONS)
        settings = {
            "hidden_layer_sizes": (hidden,),
            "solver": "lbfgs",
            "alpha": _WEIGHT_DECAY,
            "max_iter": iterations,
        }
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._networks = [
                MLPRegressor(**settings, random_state=seed).fit(inputs, standardised) for seed in seeds
            ]

    def opinions(self, points: Floats) -> Floats:
        """One row per network: closeness, in standard deviations of the runs so far."""
        inputs = self._inputs(points)
        return np.array([network.predict(inputs) for network in self._networks])

    def predict(self, points: Floats) -> Floats:
        opinions = self.opinions(points)
        return opinions.mean(axis=0) + _OPTIMISM * opinions.std(axis=0)

    def _inputs(self, points: Floats) -> Floats:
        return 2 * features(self._space, points) - 1


class _SurrogateProblem(Problem):
    """Scores an individual by the test that it would become, and remembers the best untried one."""

    def __init__(self, space: Space, surrogate: Surrogate, untried: Untried) -> None:
        super().__init__(n_var=len(space.names), n_obj=1, xl=space.low, xu=space.high)
        self._surrogate, self._untried = surrogate, untried
        self.best: Floats | None = None
        self._best_score = -np.inf

    def _evaluate(self, x: Floats, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        points = self._untried.nearest(x)
        scores = self._surrogate.predict(points)
        for point, score in zip(points, scores, strict=True):
            if score > self._best_score and point in self._untried:
                self.best, self._best_score = point.copy(), score
        out["F"] = -scores


class _MixedCrossover(Crossover):
    def __init__(self, space: Space) -> None:
        super().__init__(n_parents=2, n_offsprings=2)
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        return cross(self._space, X[0], X[1], random_state)


class _MixedMutation(Mutation):
    """Changes about one variable per child."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        return mutate(self._space, X, min(0.5, 1 / X.shape[1]), random_state)


class SurrogateGa(LearningGenerator[Surrogate]):
    class Options(BaseOptions):
        population: int = Field(default=40, ge=4, le=10_000)
        generations: int = Field(default=8, ge=1, le=10_000)
        networks: int = Field(default=3, ge=1, le=100)
        hidden: int = Field(default=16, ge=1, le=10_000)

    # After every result up to 200; from there one more result barely moves the networks.
    refit_growth = 0.005

    def learn(self, target: int) -> Surrogate:
        points, margins = self.history.measured(target)
        seeds = [self.next_seed() for _ in range(self.options.networks)]
        return Surrogate(self.space, points, closeness(margins), seeds, self.options.hidden)

    def search(self, model: Surrogate) -> Floats | None:
        size = self.options.population
        elite = model.elite[: int(size * _ELITE_SHARE)]
        algorithm = GA(
            pop_size=size,
            sampling=np.vstack([elite, self.space.sample(self.rng, size - len(elite))]),
            crossover=_MixedCrossover(self.space),
            mutation=_MixedMutation(self.space),
            eliminate_duplicates=False,  # in a small space pymoo would try for long to breed new ones
        )
        problem = _SurrogateProblem(self.space, model, self.untried)
        minimize(
            problem,
            algorithm,
            ("n_gen", self.options.generations),
            seed=self.next_seed(),
            copy_algorithm=False,
        )
        return problem.best
