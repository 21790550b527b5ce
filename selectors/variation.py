"""New points made from given ones, with variables of mixed kinds: crossover and mutation."""

import numpy as np

from ..scenarios.space import Space
from ..scenarios.variables import Floats

_BLEND_OVERSHOOT = 0.25
_STEP_SHARE = 0.15

_VARIED_STEPS = (0.05, 0.15, 0.4)  # as shares of a range
_MOST_VALUES_REDRAWN = 5


def cross(space: Space, first: Floats, second: Floats, rng: np.random.Generator) -> Floats:
    """Two children per pair. Unordered values go whole to one or the other; ordered ones are swapped or blended."""
    blend = space.ordered & (rng.random(first.shape) < 0.5)
    blended = rng.uniform(-_BLEND_OVERSHOOT, 1 + _BLEND_OVERSHOOT, first.shape)
    share = np.where(blend, blended, rng.integers(2, size=first.shape))
    first, second = space.evened(first), space.evened(second)
    step = (second - first) * share
    return np.array(
        [space.allowed_near(space.clamp(space.unevened(rows))) for rows in (first + step, second - step)]
    )


def mutate(
    space: Space,
    points: Floats,
    rate: float | Floats,
    rng: np.random.Generator,
    step: float | Floats = _STEP_SHARE,
) -> Floats:
    """Each variable changes with the chance `rate`: an unordered one to any value, an ordered one by a step."""
    spread = np.maximum(step * (space.high - space.low), space.discrete)
    stepped = space.unevened(space.evened(points) + spread * rng.standard_normal(points.shape))
    changed = np.where(space.ordered, stepped, space.sample(rng, len(points)))
    children = space.clamp(np.where(rng.random(points.shape) < rate, changed, points))
    return space.allowed_near(children, points)


def varied(space: Space, parents: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Children that differ from a parent in few variables or many, by a little or a lot."""
    parents = parents[rng.integers(len(parents), size=count)]
    unit = space.to_unit(parents)
    changed = rng.random(unit.shape) < rng.choice([1.5 / unit.shape[1], 0.3, 0.7], (count, 1))
    stepped = unit + rng.standard_normal(unit.shape) * rng.choice(_VARIED_STEPS, (count, 1))
    redrawn = ~space.ordered | (space.discrete & (space.high - space.low < _MOST_VALUES_REDRAWN))
    # Clipping reaches the ends of a range exactly, where many failures lie.
    unit = np.where(changed, np.where(redrawn, rng.random(unit.shape), stepped), unit).clip(0, 1)
    return space.allowed_near(space.from_unit(unit), parents)
