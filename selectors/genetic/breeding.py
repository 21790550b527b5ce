"""Crossover and mutation for points whose variables are of mixed kinds, also as pymoo operators."""

from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation

from ...scenarios.space import Space
from ...scenarios.variables import Floats

_BLEND_OVERSHOOT = 0.25
_STEP_SHARE = 0.15


def cross(space: Space, first: Floats, second: Floats, rng: np.random.Generator) -> Floats:
    """Two children per pair. Unordered values go whole to one or the other; ordered ones are swapped or blended."""
    blend = space.ordered & (rng.random(first.shape) < 0.5)
    blended = rng.uniform(-_BLEND_OVERSHOOT, 1 + _BLEND_OVERSHOOT, first.shape)
    share = np.where(blend, blended, rng.integers(2, size=first.shape))
    step = (second - first) * share
    return np.array([space.clamp(first + step), space.clamp(second - step)])


def mutate(
    space: Space,
    points: Floats,
    rate: float | Floats,
    rng: np.random.Generator,
    step: float | Floats = _STEP_SHARE,
) -> Floats:
    """Each variable changes with the chance `rate`: an unordered one to any value, an ordered one by a step."""
    spread = np.maximum(step * (space.high - space.low), space.discrete)
    stepped = points + spread * rng.standard_normal(points.shape)
    changed = np.where(space.ordered, stepped, space.sample(rng, len(points)))
    return space.clamp(np.where(rng.random(points.shape) < rate, changed, points))


class MixedCrossover(Crossover):
    def __init__(self, space: Space) -> None:
        super().__init__(n_parents=2, n_offsprings=2)
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        return cross(self._space, X[0], X[1], random_state)


class MixedMutation(Mutation):
    """Changes about one variable per child."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self._space = space

    def _do(
        self, problem: Any, X: Floats, *args: Any, random_state: np.random.Generator, **kwargs: Any
    ) -> Floats:
        return mutate(self._space, X, min(0.5, 1 / X.shape[1]), random_state)
