"""A failure rate and its interval: exact from plain draws, and from weighted ones as wide as their weights demand."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, gammaincinv

from ...scenarios.near_misses import warns
from ...scenarios.variables import Flags, Floats

#: The chance that the rate lies beyond one end of its interval.
TAIL = 0.025
#: With fewer effective failures, there is no rate, only a bound.
FEWEST_EFFECTIVE = 3.0
_FEWEST_FOR_STEERED_BOUND = 5.0
_MISSED_SHARE = 0.1  # of the rate

#: What the upper bound rests on. `exact`: all tests were drawn plainly. `plain`: it leaves room for any region that
#: the plain tests could have missed. `steered`: only for those that the margins hint at.
Basis = Literal["exact", "plain", "steered"]


class Rate(NamedTuple):
    rate: float | None
    low: float
    high: float
    basis: Basis
    #: How many failures plain sampling would need to be as precise.
    effective: float
    #: What a region that gives no warning could add, unseen.
    unwarned: float


def binomial_rate(violations: int, errors: int, tests: int, tail: float = TAIL) -> Rate:
    """Clopper and Pearson's interval. The upper bound counts errors as violations."""
    low = float(betaincinv(violations, tests - violations + 1, tail)) if violations else 0.0
    rate = violations / tests if violations else None
    return Rate(rate, low, _binomial_high(violations + errors, tests, tail), "exact", violations, 0.0)


@dataclass(frozen=True)
class WeightedTests:
    """In the order in which they were drawn. The first three are the fields of each test's `Draw`."""

    weights: Floats
    plain_shares: Floats
    suspicions: Floats
    statuses: np.ndarray
    #: A column for each targeted requirement.
    margins: Floats

    def first(self, count: int) -> Self:
        return type(self)(*(values[:count] for values in vars(self).values()))

    @property
    def is_plain(self) -> bool:
        return bool((self.plain_shares == 1).all())

    @property
    def parts(self) -> Floats:
        """The share of the conditions that each test stands for.

        Early tests were steered badly, so they count for less, by a rule that no result has a say in.
        """
        count = len(self.weights)
        trust = np.ones(count) if self.is_plain else np.minimum(np.arange(1, count + 1), count / 2) ** 2
        return np.asarray(self.weights * trust / trust.sum())

    @property
    def unwarning(self) -> Flags:
        """Which targeted requirements give no warning before they break."""
        return np.array([not warns(margins, self.weights) for margins in self.margins.T])

    def rate(self, tail: float = TAIL) -> Rate:
        """Among the scenarios that can be set up."""
        violated, erred, invalid = (self.statuses == status for status in ("violation", "error", "invalid"))
        if self.is_plain or invalid.all():
            return binomial_rate(int(violated.sum()), int(erred.sum()), int((~invalid).sum()), tail)
        parts, feared = self.parts, violated | erred
        unwarned = _binomial_high(0, float(self.plain_shares.sum()), tail)
        effective = _effective(parts[violated])
        is_steered = effective >= _FEWEST_FOR_STEERED_BOUND and not self.unwarning.any()
        # The part that one more failure might well have had.
        further = self._plausible_part(parts, feared) if is_steered else 1 / self.plain_shares.sum()
        high = _gamma_quantile(np.r_[parts[feared], further], 1 - tail) if feared.any() else unwarned
        if is_steered:  # a region that was found late has its due only in the last tests
            start = 2 * len(parts) // 3
            last = self.weights[start:][feared[start:]] / (len(parts) - start)
            high = max(high, _gamma_quantile(last, 1 - tail))
        # An early failure counts for little. If it alone outweighs the bound, later tests never came back to it.
        if (early := feared & (self.weights / len(parts) > high)).any():
            evenly = np.where(early, np.maximum(parts, self.weights / len(parts)), parts)
            high = _gamma_quantile(np.r_[evenly[feared], evenly[early].max()], 1 - tail)
        least_valid, valid, most_valid = self._valid_share(parts, invalid, tail)
        high = min(high / least_valid, 1.0)
        rate = min(float(parts[violated].sum()) / valid, high)
        low = min(
            _gamma_quantile(parts[violated], tail) / most_valid, rate, _binomial_low_of_all(parts, tail)
        )
        basis: Basis = "steered" if is_steered else "plain"
        return Rate(
            rate if effective >= FEWEST_EFFECTIVE else None,
            low,
            high,
            basis,
            effective,
            min(unwarned / least_valid, 1.0),
        )

    def _plausible_part(self, parts: Floats, feared: Flags) -> float:
        """The largest that a failure had, that of a small region, or that of the failures that the model half expected."""
        expected = self.suspicions * parts
        expected[: len(parts) // 2] = 0  # an early model suspects everything
        return max(
            float(parts[feared].max()),
            _MISSED_SHARE * float(parts[feared].sum()),
            float(expected @ parts / (expected.sum() or 1.0)),
        )

    def _valid_share(self, parts: Floats, invalid: Flags, tail: float) -> tuple[float, float, float]:
        """With its bounds on either side."""
        if not invalid.any():
            return 1.0, 1.0, 1.0
        share, count = float(parts[~invalid].sum() / parts.sum()), _effective(parts)
        least = 1 - _binomial_high((1 - share) * count, count, tail)
        return max(least, 1e-300), share, _binomial_high(share * count, count, tail)


def _effective(parts: Floats) -> float:
    if not parts.any():
        return 0.0
    scaled = parts / parts.max()
    return float(scaled.sum() ** 2 / (scaled**2).sum())


def _gamma_quantile(parts: Floats, level: float) -> float:
    """Fay and Feuer's bound on a weighted sum of rare events. With equal parts it is Poisson's exact one."""
    shape = _effective(parts)
    return float(gammaincinv(shape, level) * parts.sum() / shape) if shape else 0.0


def _binomial_high(events: float, trials: float, tail: float) -> float:
    return float(betaincinv(events + 1, trials - events, 1 - tail)) if events < trials else 1.0


def _binomial_low_of_all(parts: Floats, tail: float) -> float:
    return math.pow(tail, 1 / _effective(parts))
