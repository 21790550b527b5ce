"""New points near given ones."""

import numpy as np

from ...scenarios.space import Space
from ...scenarios.variables import Floats

_STEPS = (0.05, 0.15, 0.4)  # as shares of a range
_MOST_VALUES_REDRAWN = 5


def varied(space: Space, parents: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Children that differ from a parent in few variables or many, by a little or a lot."""
    unit = space.to_unit(parents[rng.integers(len(parents), size=count)])
    changed = rng.random(unit.shape) < rng.choice([1.5 / unit.shape[1], 0.3, 0.7], (count, 1))
    stepped = unit + rng.standard_normal(unit.shape) * rng.choice(_STEPS, (count, 1))
    redrawn = ~space.ordered | (space.discrete & (space.high - space.low < _MOST_VALUES_REDRAWN))
    # Clipping reaches the ends of a range exactly, where many failures lie.
    unit = np.where(changed, np.where(redrawn, rng.random(unit.shape), stepped), unit).clip(0, 1)
    return space.from_unit(unit)
