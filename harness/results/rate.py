"""A failure rate and its interval: exact from plain draws, and from weighted ones as wide as their weights demand."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, gammaincinv

from ...scenarios.near_misses import warns
from ...scenarios.variables import Flags, Floats

#: The chance that the rate lies beyond one end of its interval.
TAIL = 0.025
# In effective failures: for any rate beside the bounds, and for an upper bound that relies on the steering.
_FEWEST_FOR_A_RATE, _FEWEST_FOR_STEERED = 3.0, 5.0
#: After so many tests, the steering may still have missed a region with a tenth of the rate.
_TESTS_TO_MISS_A_TENTH = 1000
_MOST_TIMES_MORE = 1e9

#: What the upper bound rests on. `exact`: all tests were drawn plainly. `plain`: it leaves room for any region that
#: the plain tests could have missed. `steered`: only for such regions as the margins lead to.
Basis = Literal["exact", "plain", "steered"]


class Rate(NamedTuple):
    #: None where the tests support only the bounds.
    rate: float | None
    low: float
    high: float
    basis: Basis
    #: How many failures plain sampling would need to be as precise.
    effective: float
    #: The best guess with errors as failures, however rough.
    feared: float
    #: What a region that gives no warning could add, unseen.
    unwarned: float = 0.0

    def from_rows(self, rows: int, tail: float = TAIL) -> Self:
        """Where the conditions are a sample of so many rows, of which another would have had another rate."""
        above = _binomial_high(self.feared * rows, rows, tail) - self.feared
        middle = self.low if self.rate is None else self.rate
        below = middle - _binomial_low(middle * rows, rows, tail)
        return self._replace(
            low=max(middle - math.hypot(middle - self.low, below), 0.0),
            high=min(self.feared + math.hypot(self.high - self.feared, above), 1.0),
        )

    def times_the_tests(self, limit: float, tail: float, next_tail: float) -> float:
        """About how many times as many would put the whole interval on one side of `limit`. May be infinite."""

        def reach(unit: float, level: float) -> float:
            """Of a count of failures that each stand for `unit`."""
            return float(unit * gammaincinv(self.feared / unit + (level > 0.5), level))

        if reach(1e-300 + self.high / _MOST_TIMES_MORE, 1 - tail) >= self.high:
            return math.inf
        unit = brentq(
            lambda u: reach(u, 1 - tail) - self.high, self.high / _MOST_TIMES_MORE, self.high, xtol=1e-300
        )
        for times in np.geomspace(1.1, _MOST_TIMES_MORE, 400):
            if reach(unit / times, 1 - next_tail) < limit or reach(unit / times, next_tail) >= limit:
                return float(times)
        return math.inf


def binomial_rate(violations: int, errors: int, tests: int, tail: float = TAIL) -> Rate:
    """Clopper and Pearson's interval. The upper bound counts errors as violations."""
    bounds = _binomial_low(violations, tests, tail), _binomial_high(violations + errors, tests, tail)
    rate = violations / tests if violations else None
    return Rate(rate, *bounds, "exact", violations, (violations + errors) / max(tests, 1))


@dataclass(frozen=True)
class WeightedTests:
    """In the order in which they were drawn. The first three are the fields of each test's `Draw`."""

    weights: Floats
    plain_shares: Floats
    suspicions: Floats
    statuses: np.ndarray
    #: A column for each targeted requirement.
    margins: Floats
    #: False where the tests were steered towards other requirements than those that judge them now.
    were_steered: bool = True

    def first(self, count: int) -> Self:
        return replace(
            self, **{name: own[:count] for name, own in vars(self).items() if name != "were_steered"}
        )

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
        effective = effective_count(parts[violated])
        is_steered = self.were_steered and effective >= _FEWEST_FOR_STEERED and not self.unwarning.any()
        unwarned = _binomial_high(0, float(self.plain_shares.sum()), tail)
        high = self._high(parts, feared, False, tail) if feared.any() else unwarned
        # Where failures are common, the bound that assumes less is also the lower.
        if is_steered := is_steered and (steered := self._high(parts, feared, True, tail)) < high:
            high = steered
        least_valid, valid, most_valid = _valid_share(parts, invalid, tail)
        high = min(high / least_valid, 1.0)
        rate, with_errors = (min(float(parts[rows].sum()) / valid, high) for rows in (violated, feared))
        # Weights can add up to more than 1, and a few tests that all fail prove no more than they would plainly.
        most_low = min(rate, tail ** (1 / effective_count(parts)))
        low = min(_gamma_quantile(parts[violated], tail) / most_valid, most_low)
        return Rate(
            rate if effective >= _FEWEST_FOR_A_RATE else None,
            *(low, high, "steered" if is_steered else "plain", effective, with_errors),
            min(unwarned / least_valid, 1.0) * is_steered,
        )

    def _high(self, parts: Floats, feared: Flags, is_steered: bool, tail: float) -> float:
        """With room for one failure more than was seen."""
        count = len(parts)
        further = self._plausible_part(parts, feared) if is_steered else 1 / self.plain_shares.sum()
        high = _gamma_quantile(np.r_[parts[feared], further], 1 - tail)
        if is_steered:  # a region that was found late has its due only in the last tests
            start = 2 * count // 3
            high = max(
                high, _gamma_quantile(self.weights[start:][feared[start:]] / (count - start), 1 - tail)
            )
        # An early failure counts for little. If it alone outweighs the bound, later tests never came back to it.
        if (early := feared & (self.weights / count > high)).any():
            evenly = np.where(early, np.maximum(parts, self.weights / count), parts)
            high = _gamma_quantile(np.r_[evenly[feared], evenly[early].max()], 1 - tail)
        return high

    def _plausible_part(self, parts: Floats, feared: Flags) -> float:
        """The largest of three: a failure's, a small region's, and that of the failures that the model expected."""
        missed = 0.1 * math.sqrt(_TESTS_TO_MISS_A_TENTH / len(parts)) * parts[feared].sum()
        expected = self.suspicions * parts
        expected[: len(parts) // 2] = 0  # an early model suspects everything
        return float(max(parts[feared].max(), missed, expected @ parts / (expected.sum() or 1.0)))


def effective_count(parts: Floats) -> float:
    """How many equal parts would vary as little."""
    if not parts.any():
        return 0.0
    scaled = parts / parts.max()
    return float(scaled.sum() ** 2 / (scaled**2).sum())


def _valid_share(parts: Floats, invalid: Flags, tail: float) -> tuple[float, float, float]:
    """With its bounds on either side."""
    if not invalid.any():
        return 1.0, 1.0, 1.0
    share, count = float(parts[~invalid].sum() / parts.sum()), effective_count(parts)
    least, most = (bound(share * count, count, tail) for bound in (_binomial_low, _binomial_high))
    return max(least, 1e-300), max(share, 1e-300), most


def _gamma_quantile(parts: Floats, level: float) -> float:
    """Fay and Feuer's bound on a weighted sum of rare events. With equal parts it is Poisson's exact one."""
    shape = effective_count(parts)
    return float(gammaincinv(shape, level) * parts.sum() / shape) if shape else 0.0


def _binomial_high(events: float, trials: float, tail: float) -> float:
    return float(betaincinv(events + 1, trials - events, 1 - tail)) if events < trials else 1.0


def _binomial_low(events: float, trials: float, tail: float) -> float:
    return float(betaincinv(events, trials - events + 1, tail)) if events else 0.0
