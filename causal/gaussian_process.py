"""Gaussian process regression that learns which variables matter.

The kernel is a constant, a straight part and a Matérn 5/2, with one relevance per variable.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import erfcx

from ..scenarios.variables import Floats

AT_MOST, EXACTLY, AT_LEAST = -1.0, 0.0, 1.0

# How far the runs are expected to move the logarithm of a relevance, and of the three variances.
_RELEVANCE_WIDTH, _VARIANCE_WIDTHS = 1.3, (1.0, 1.0, 1.5)
_LEAST_NOISE = 1e-4
_STRONGEST_SITE = 1e4
_SITE_DAMPING = 0.6
_STRIDE = 0.2
_MOST_STEPS = 30
# The most that members times runs may come to. With more runs the members agree, and fewer are needed.
_ENSEMBLE_RUNS = 160


@dataclass(frozen=True)
class Hyperprior:
    """The logarithms of the variances that are expected before any run."""

    curved: float
    straight: float
    noise: float
    pairs_of_members: int = 1


class Observations(NamedTuple):
    rows: NDArray[np.intp]  # their places among all runs, which identify them from one fit to the next
    inputs: Floats
    values: Floats
    sides: Floats  # AT_MOST, EXACTLY or AT_LEAST


class Kernel:
    """The covariances among the runs, for each member of an ensemble.

    A member's row of `settings` has each variable's relevance, then the curved, straight and noise variances.
    `columns` gives the variable of each input, and `slack` is further noise on each run.
    """

    def __init__(
        self, settings: Floats, columns: NDArray[np.intp], inputs: Floats, slack: Floats | float = 0.0
    ) -> None:
        self._columns = columns
        self.relevance = settings[:, columns]
        self.curved, self.straight, self.noise = settings[:, -3:].T[..., np.newaxis]
        self.inputs = inputs * np.sqrt(self.relevance)[:, np.newaxis]
        products = self.inputs @ self.inputs.mT
        self.norms = np.diagonal(products, axis1=1, axis2=2)[..., np.newaxis]
        self._squares = np.maximum(self.norms + self.norms.mT - 2 * products, 0.0)
        self._shape = _matern(self._squares.copy())
        covariance = (
            self.curved[..., np.newaxis] * self._shape + self.straight[..., np.newaxis] * products + 1
        )
        diagonal = np.arange(len(inputs))
        covariance[:, diagonal, diagonal] += self.noise + _LEAST_NOISE + slack
        #: The inverse of the Cholesky factor.
        self.whitener = np.array([lapack.dtrtri(root, lower=1)[0] for root in np.linalg.cholesky(covariance)])

    def gradient(self, inverse: Floats, weights: Floats) -> Floats:
        """Of the log likelihood, by the logarithm of each setting. `weights` is `inverse` times the targets."""
        surprise = 0.5 * (weights * weights.mT - inverse)
        reach = np.sqrt(5 * self._squares)
        bent = surprise * (1 + reach) * np.exp(-reach)
        spread = (bent.sum(axis=2)[:, np.newaxis] @ self.inputs**2)[:, 0]
        curved = -5 / 3 * self.curved * (spread - (self.inputs * (bent @ self.inputs)).sum(axis=1))
        straight = self.straight * (self.inputs * (surprise @ self.inputs)).sum(axis=1)
        return np.column_stack(
            [
                [np.bincount(self._columns, by_input) for by_input in curved + straight],
                self.curved[:, 0] * np.einsum("mij,mij->m", surprise, self._shape),
                straight.sum(axis=1),
                self.noise[:, 0] * np.trace(surprise, axis1=1, axis2=2),
            ]
        )


class Posterior:
    """What a kernel predicts, given the runs' `inputs` and each member's column of `targets`."""

    def __init__(self, kernel: Kernel, inputs: Floats, targets: Floats) -> None:
        self.kernel = kernel
        # Predicting is most of the work, and single precision halves it.
        self._whitener = kernel.whitener.astype(np.float32)
        self._whitened_targets = (kernel.whitener @ targets).mT.astype(np.float32)
        self._weighted_inputs = (inputs * kernel.relevance[:, np.newaxis]).astype(np.float32)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of a run at each point, with one row per member."""
        kernel = self.kernel
        norms = kernel.relevance @ (inputs**2).T
        covariance = self._weighted_inputs @ inputs.T.astype(np.float32)
        squares = np.float32(-2) * covariance
        squares += norms.astype(np.float32)[:, np.newaxis]
        squares += kernel.norms.astype(np.float32)
        shape = _matern(np.maximum(squares, 0, out=squares))
        shape *= kernel.curved.astype(np.float32)[..., np.newaxis]
        covariance *= kernel.straight.astype(np.float32)[..., np.newaxis]
        covariance += shape
        covariance += 1
        whitened = self._whitener @ covariance
        variance = kernel.curved + kernel.straight * norms + 1 - np.einsum("mij,mij->mj", whitened, whitened)
        mean = (self._whitened_targets @ whitened)[:, 0].astype(float)
        return mean, np.sqrt(np.maximum(variance, 0.0) + kernel.noise + _LEAST_NOISE)


class GaussianProcess:
    """Fitted again and again to a growing set of runs, some of whose values are only bounds.

    Few runs leave the relevances open, so it is a small ensemble whose members start from different guesses.
    Bounds enter by expectation propagation. Each fit goes on from the last, so a step or two is enough.
    """

    def __init__(self, columns: NDArray[np.intp], hyperprior: Hyperprior, rng: np.random.Generator) -> None:
        """`columns` gives the variable of each input."""
        self._columns, variables = columns, int(columns.max()) + 1
        self._expected = np.array(
            [*np.zeros(variables), hyperprior.curved, hyperprior.straight, hyperprior.noise]
        )
        self._widths = np.array([*np.full(variables, _RELEVANCE_WIDTH), *_VARIANCE_WIDTHS])
        guesses = rng.standard_normal((hyperprior.pairs_of_members, variables + 3))
        guesses[:, -3:] /= 2
        self._guesses = np.stack([guesses, -guesses], axis=1).reshape(-1, variables + 3)
        self._departures = np.zeros_like(self._guesses)
        self._steepness = np.zeros_like(self._guesses)
        self._rows = np.empty(0, dtype=np.intp)
        self._sites = np.empty((2, len(self._guesses), 0))

    @property
    def relevance(self) -> Floats:
        """What a squared step along each input counts for."""
        return self._posterior.kernel.relevance.mean(axis=0)

    @property
    def noise(self) -> float:
        """The variance of a run that no input explains."""
        return float(self._posterior.kernel.noise.mean())

    def fit(self, seen: Observations, expected_relevance: Floats, steps: int | None = None) -> None:
        """`expected_relevance` has a logarithm for each variable."""
        members = int(np.clip(_ENSEMBLE_RUNS // len(seen.rows), 1, len(self._guesses)))
        expected = (
            self._expected + np.pad(expected_relevance, (0, 3)) + self._guesses[:members] * (members > 1)
        )
        departures, steepness = self._departures[:members], self._steepness[:members]
        bounded, steps = seen.sides != EXACTLY, steps or self._steps(seen)
        self._carry_sites(seen)
        sites = self._sites[:, :members]
        while True:
            slack = np.where(bounded, 1 / sites[0], 0.0)
            targets = np.where(bounded, sites[1] / sites[0], seen.values)[..., np.newaxis]
            kernel = Kernel(np.exp(expected + departures), self._columns, seen.inputs, slack)
            if (steps := steps - 1) < 0:
                break
            inverse = kernel.whitener.mT @ kernel.whitener
            weights = inverse @ targets
            gradient = kernel.gradient(inverse, weights) - departures / self._widths**2
            steepness[:] = np.where(steepness == 0, gradient**2, 0.9 * steepness + 0.1 * gradient**2)
            departures += _STRIDE * np.clip(gradient / np.sqrt(steepness + 0.1), -2, 2)
            # What the other runs predict of each one.
            variance = 1 / np.diagonal(inverse, axis1=1, axis2=2)
            mean = targets[..., 0] - weights[..., 0] * variance
            wanted = _sites(mean, np.maximum(variance - slack, _LEAST_NOISE), seen)
            sites += _SITE_DAMPING * bounded * (wanted - sites)
        self._posterior = Posterior(kernel, seen.inputs, targets)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        return self._posterior.predict(inputs)

    def _steps(self, seen: Observations) -> int:
        """The more runs are known, the less one more can move the fit."""
        news = int((~np.isin(seen.rows, self._rows)).sum())
        return min(max(1, 160 // (len(seen.rows) + 30), 100 * news // (len(seen.rows) + 60)), _MOST_STEPS)

    def _carry_sites(self, seen: Observations) -> None:
        """A site is the noisy value that stands for a bound: its precision, and that times the value."""
        start = np.array([np.full(len(seen.rows), 2.0), 2 * seen.values + seen.sides])
        sites = np.repeat(start[:, np.newaxis], len(self._guesses), axis=1)
        _, before, now = np.intersect1d(self._rows, seen.rows, assume_unique=True, return_indices=True)
        sites[..., now] = np.where(seen.sides[now] != EXACTLY, self._sites[..., before], sites[..., now])
        self._rows, self._sites = seen.rows, sites


def _matern(squares: NDArray[Any]) -> NDArray[Any]:
    """Works in place."""
    squares *= 5
    reach = np.sqrt(squares)
    squares /= 3
    squares += reach
    squares += 1
    squares *= np.exp(np.negative(reach, out=reach), out=reach)
    return squares


def _sites(mean: Floats, variance: Floats, seen: Observations) -> Floats:
    """The sites that give each prediction the mean and variance that it has once it is cut at its bound."""
    deviation = np.sqrt(variance)
    inside = np.clip(seen.sides * (mean - seen.values) / deviation, -20, 20)
    hazard = np.sqrt(2 / np.pi) / erfcx(-inside / np.sqrt(2))
    narrowing = hazard * (hazard + inside)
    precision = np.clip(narrowing / (variance * (1 - narrowing)), 1 / _STRONGEST_SITE, _STRONGEST_SITE)
    return np.array([precision, precision * (mean + seen.sides * deviation / (hazard + inside))])
