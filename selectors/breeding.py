"""pymoo operators for points whose variables are of mixed kinds."""

from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation

from ..scenarios.space import Space
from ..scenarios.variables import Floats

_BLEND_OVERSHOOT = 0.25
_STEP_SHARE = 0.15


class MixedCrossover(Crossover):
    """Unordered values go whole to one child or the other; ordered ones are swapped or blended."""

    def __init__(self, space: Space) -> None:
        super().__init__(n_parents=2, n_offsprings=2)
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        first, second = X
        blend = self._space.ordered & (random_state.random(first.shape) < 0.5)
        share = np.where(
            blend,
            random_state.uniform(-_BLEND_OVERSHOOT, 1 + _BLEND_OVERSHOOT, first.shape),
            random_state.integers(2, size=first.shape),
        )
        children = first * (1 - share) + second * share, second * (1 - share) + first * share
        return np.array([self._space.clamp(child) for child in children])


class MixedMutation(Mutation):
    """About one variable per child changes: an unordered one to any value, an ordered one by a step."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        space = self._space
        spread = np.maximum(_STEP_SHARE * (space.high - space.low), space.discrete)
        stepped = X + spread * random_state.standard_normal(X.shape)
        changed = np.where(space.ordered, stepped, space.sample(random_state, len(X)))
        mutates = random_state.random(X.shape) < min(0.5, 1 / X.shape[1])
        return space.clamp(np.where(mutates, changed, X))
