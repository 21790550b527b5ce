"""The chance that a scenario breaks one requirement, learnt from how close earlier runs came."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ...causal.independence import RegressionTest
from ...scenarios.variables import Flags, Floats
from .features import Spots, Terrain
from .gaussian_process import AT_LEAST, AT_MOST, EXACTLY, Beliefs, Observations, Process
from .switches import Switches

_MARGIN = Beliefs(curved=-0.5, straight=-0.5, noise=-3.5, pairs_of_members=2)
_PRESENCE = Beliefs(curved=1.0, straight=1.0, noise=-3.0)
# Widening the model's doubt makes it try what it is unsure of.
_OPTIMISM = 1.4
_CAUSE_LEANING = 0.7
_FEWEST_FOR_CAUSES, _GROWTH_BETWEEN_SCREENINGS = 10, 1.15
_ABSENT_FACTOR = 10
_NEGLIGIBLE_DOUBT = 0.1


class Risk:
    def __init__(self, terrain: Terrain, rng: np.random.Generator) -> None:
        self._terrain = terrain
        self.margin = Process(terrain.space, _MARGIN, rng)
        self._presence = Process(terrain.space, _PRESENCE, rng)
        self._switches = Switches(terrain.space)
        self._sometimes_absent = False
        self._leanings, self._screened_at = terrain.leanings, 0
        #: The variables that the runs show to cause the margin.
        self.causes: list[int] = []

    def fit(self, rows: NDArray[np.intp], runs: Spots, margins: Floats) -> None:
        absent = absences(margins)
        self._sometimes_absent = bool(absent.any())
        if self._sometimes_absent:
            self._switches.fit(runs.points, ~absent)
            if self._switches.doubt > _NEGLIGIBLE_DOUBT:
                sides = np.where(absent, AT_MOST, AT_LEAST)
                self._presence.fit(Observations(rows, runs.inputs, 0 * sides, sides), self._terrain.leanings)
            rows, runs, margins = rows[~absent], runs.take(~absent), margins[~absent]
        values, sides = _values_and_sides(margins)
        rough = values + sides / 2
        # A few runs say little about the spread.
        middle, unit = rough.mean(), np.sqrt((rough.var() * len(rough) + 0.5) / (len(rough) + 2))
        self._threshold = -middle / unit
        if len(rows) >= _FEWEST_FOR_CAUSES and rows[-1] > _GROWTH_BETWEEN_SCREENINGS * self._screened_at:
            self._screened_at = rows[-1]
            self.causes = RegressionTest(self._terrain.space, runs.points, rough).covariates()
            is_cause = np.isin(np.arange(runs.points.shape[1]), self.causes)
            self._leanings = self._terrain.leanings + _CAUSE_LEANING * is_cause
        self.margin.fit(Observations(rows, runs.inputs, (values - middle) / unit, sides), self._leanings)

    def chance(self, spots: Spots) -> Floats:
        mean, deviation = self.margin.predict(spots.inputs)
        shortfall = (self._threshold - mean) / (_OPTIMISM * deviation)
        # The second term keeps an order among the hopeless.
        chance = ndtr(shortfall).mean(axis=0) + 1e-9 / (1 + np.abs(shortfall.mean(axis=0)))
        return np.minimum(chance * self._chance_present(spots) if self._sometimes_absent else chance, 1.0)

    def _chance_present(self, spots: Spots) -> Floats:
        otherwise: Floats | float = 0.5
        if self._switches.doubt > _NEGLIGIBLE_DOUBT:
            mean, deviation = self._presence.predict(spots.inputs)
            otherwise = ndtr(mean / deviation).mean(axis=0)
        return self._switches.chance_on(spots.points) + self._switches.doubt * otherwise


def absences(margins: Floats) -> Flags:
    """Rigs write a huge number for "no such actor". It shows as a top value far above all the others."""
    top = margins >= 0.9 * margins.max()
    below = margins[~top]
    if margins.max() <= 0 or not len(below):
        return np.zeros(len(margins), dtype=bool)
    return top & (margins.max() == np.inf or 0 < _ABSENT_FACTOR * below.max() < margins.max())


def _values_and_sides(margins: Floats) -> tuple[Floats, Floats]:
    """Margins on a scale that is even near zero and logarithmic beyond, and which of them are only bounds.

    A distance stops at zero however bad the crash, and a measure that many runs share at its top has a cap.
    """
    different = np.unique(margins)
    if len(margins) > len(different) == len(np.unique(margins > 0)):  # a mere verdict
        return np.zeros(len(margins)), np.where(margins > 0, AT_LEAST, AT_MOST)
    sizes = np.abs(different[np.isfinite(different) & (different != 0)])
    values = np.arcsinh(
        np.nan_to_num(margins / (np.median(sizes) if len(sizes) else 1.0), posinf=0, neginf=0)
    )
    lowest, highest = margins == margins.min(), margins == margins.max()
    floored = (margins == 0) | (margins == -np.inf) | (lowest & (margins < 0) & (lowest.sum() > 1))
    capped = (margins == np.inf) | (highest & (margins > 0) & (highest.sum() > 1))
    return values, np.select([floored, capped], [AT_MOST, AT_LEAST], EXACTLY)
