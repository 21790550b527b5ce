"""A model of one margin, from the runs so far. It only steers: no rate is read off it."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ...causal.gaussian_process import AT_LEAST, AT_MOST, EXACTLY, GaussianProcess, Hyperprior, Observations
from ...scenarios.variables import Flags, Floats
from .branches import Branches
from .scores import Indices

_HYPERPRIOR = Hyperprior(curved=-1.0, straight=0.0, noise=-5.0)
_MOST_RUNS, _MOST_RUNS_FOR_BRANCHES = 300, 1000
_FEWEST_RUNS = 6
_MOST_INPUTS_FOR_BRANCHES = 60
_TYPICAL_RELEVANCE, _BRANCH_RELEVANCE = 0.1, 0.5  # of all inputs together, and of what the branches predict
#: A margin's scale comes from the first runs, since the later ones crowd round 0.
_RUNS_FOR_SCALE = 60
_SAME, _FURTHEST = 1e-9, 100.0  # a spread that only rounding gives, and an input in spreads
_UNEXPECTED = 1.5  # in the model's standard deviations


class Expectation(NamedTuple):
    """Of a margin at each point, with the variances from what is not known and from the rig's noise."""

    mean: Floats
    unknown: Floats
    noise: float

    @property
    def deviations(self) -> Floats:
        return np.asarray(self.mean / np.sqrt(self.unknown + self.noise))

    def log_chance(self, doubt: float = 1.0, noisiness: float = 1.0) -> Floats:
        """Of a failure, with the two variances multiplied by these."""
        return np.asarray(log_ndtr(-self.mean / np.sqrt(doubt * self.unknown + noisiness * self.noise)))


class MarginModel:
    """A rig that only says pass or fail gives it bounds, which makes it a classifier."""

    def __init__(self, columns: Indices, rng: np.random.Generator) -> None:
        relevances, self._rng = int(columns.max()) + 1, rng
        self._process = GaussianProcess(np.r_[columns, relevances], _HYPERPRIOR, rng)
        self._expected = np.log(
            np.r_[np.full(relevances, _TYPICAL_RELEVANCE / relevances), _BRANCH_RELEVANCE]
        )
        self._kinds = [Branches(rng, rooted) for rooted in (False, True)]
        self._branches: Branches | None = None
        self._scale = self._centre = self._spread = 1.0
        self._worth = np.empty(0)
        self.is_fitted = False
        #: Which runs failed where the model of that time had expected a pass.
        self.unexpected: Flags = np.empty(0, dtype=bool)

    def learn(self, inputs: Floats, margins: Floats, steps: int | None = None) -> None:
        """From all runs so far, in the order in which they came. A margin is NaN where it is not known."""
        self._judge_news(inputs[len(self._worth) :], margins[len(self._worth) :])
        known = np.flatnonzero(~np.isnan(margins))
        if len(known) < _FEWEST_RUNS or len(np.unique(margins[known])) < 2:
            return
        values, sides = _as_observed(margins[known])
        exact, best = sides == EXACTLY, np.argsort(-self._worth[known], kind="stable")
        self._scale = _scale_of(np.abs(values[exact]))
        eased = np.arcsinh(values / self._scale)
        self._centre, self._spread = (
            eased[:_RUNS_FOR_SCALE].mean(),
            eased.std() if eased.std() > _SAME else 1.0,
        )
        if exact.sum() >= 2 * _FEWEST_RUNS and inputs.shape[1] <= _MOST_INPUTS_FOR_BRANCHES:
            rows = best[exact[best]][:_MOST_RUNS_FOR_BRANCHES]
            self._learn_branches(inputs[known[rows]], values[rows] / self._scale)
        kept = np.sort(best[:_MOST_RUNS])
        targets = (eased[kept] - self._centre) / self._spread
        seen = Observations(known[kept], self._with_branches(inputs[known[kept]]), targets, sides[kept])
        self._process.fit(seen, self._expected, steps or int(np.clip(1200 // len(known), 3, 20)))
        self.is_fitted = True

    def predict(self, inputs: Floats) -> Expectation:
        mean, sd = self._process.predict(self._with_branches(inputs))
        noise = self._process.noise
        unknown = np.maximum((sd**2).mean(axis=0) + mean.var(axis=0) - noise, 1e-6)
        return Expectation(mean.mean(axis=0) + self._centre / self._spread, unknown, noise)

    def branches(self, inputs: Floats) -> Floats:
        """A row for each: how many of its own typical errors it lies above 0."""
        if self._branches is None:
            return np.empty((0, len(inputs)))
        return self._branches.each(inputs)

    def _learn_branches(self, inputs: Floats, margins: Floats) -> None:
        for kind in self._kinds:
            kind.learn(inputs, margins)
            if kind.is_exact:
                self._branches = kind
                return
        self._branches = min(self._kinds, key=lambda kind: kind.cost)

    def _with_branches(self, inputs: Floats) -> Floats:
        if self._branches is None:
            return np.column_stack([inputs, np.zeros(len(inputs))])
        eased = (np.arcsinh(self._branches.predict(inputs)) - self._centre) / self._spread
        return np.column_stack([inputs, eased.clip(-_FURTHEST, _FURTHEST)])

    def _judge_news(self, inputs: Floats, margins: Floats) -> None:
        """A run is worth keeping as far as its verdict was not foreseen."""
        expected = (
            self.predict(inputs).deviations if self.is_fitted and len(inputs) else np.zeros(len(inputs))
        )
        failed = margins <= 0
        surprise = np.where(failed, expected, -expected).clip(-2, 3)
        self._worth = np.r_[self._worth, surprise + self._rng.gumbel(size=len(margins))]
        self.unexpected = np.r_[self.unexpected, failed & ((expected > _UNEXPECTED) | (not self.is_fitted))]


def _scale_of(sizes: Floats) -> float:
    """Beyond it, a margin is merely large."""
    return float(max(3 * np.median(sizes[:_RUNS_FOR_SCALE]), np.quantile(sizes, 0.9))) if len(sizes) else 1.0


def _as_observed(margins: Floats) -> tuple[Floats, Floats]:
    """Values and sides. Rigs stop a margin at a crash, and write one huge number for "nothing near"."""
    margins = margins.clip(-1e100, 1e100)
    different, places, counts = np.unique(margins, return_inverse=True, return_counts=True)
    is_repeated = counts[places] > 1
    is_floor = (margins <= 0) & (is_repeated | (margins == 0) | (len(different) == 2))
    is_ceiling = (margins > 0) & (margins == different[-1]) & is_repeated
    graded = margins[(margins > 0) & ~is_ceiling]
    ceiling = float(np.quantile(graded, 0.9)) if len(graded) else 0.0
    values = np.where(is_floor, 0.0, np.where(is_ceiling, ceiling, margins))
    return values, np.where(is_floor, AT_MOST, np.where(is_ceiling, AT_LEAST, EXACTLY))
