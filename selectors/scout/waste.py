"""Where a test is wasted: its run gives no verdict, or it fails where the reference fails too."""

import numpy as np
from scipy.special import ndtr

from ...causal.gaussian_process import AT_LEAST, AT_MOST, GaussianProcess, Hyperprior, Observations
from ...scenarios.history import Rows
from ...scenarios.variables import Floats
from .features import Features
from .forecast import training_rows

_HYPERPRIOR = Hyperprior(curved=1.0, straight=2.0, noise=-3.0)
_MOST_RUNS = 180
_GROWTH_BETWEEN_FITS = 1.02


class Waste:
    """Learns one cause of waste from runs that did and did not show it. `caution` is how hard to shun it."""

    def __init__(self, features: Features, rng: np.random.Generator, caution: float) -> None:
        self._features, self._caution = features, caution
        self._process = GaussianProcess(features.columns, _HYPERPRIOR, rng)
        self._points, self._sides = Rows(len(features.space.names)), Rows(1)
        self._ever_seen = False
        self._fitted_to = 0

    def add(self, point: Floats, wasted: bool) -> None:
        self._points.append(point)
        self._sides.append([AT_MOST if wasted else AT_LEAST])
        self._ever_seen |= wasted

    def worth(self, points: Floats) -> Floats:
        """A factor on each point's worth: 1 where it is surely not wasted."""
        if not self._ever_seen:
            return np.ones(len(points))
        if len(self._points) > _GROWTH_BETWEEN_FITS * self._fitted_to:
            self._fitted_to, rows = len(self._points), training_rows(self._sides.array, _MOST_RUNS)
            inputs, sides = self._features.inputs(self._points.array[rows]), self._sides.array[rows, 0]
            self._process.fit(Observations(rows, inputs, 0 * sides, sides), self._features.expected_relevance)
        mean, deviation = self._process.predict(self._features.inputs(points))
        return ndtr(mean / deviation).mean(axis=0) ** self._caution + 1e-12
