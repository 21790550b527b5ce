"""What the results so far predict of a scenario: whether it fails, and how long it runs."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import ndtr, softmax

from ...causal.discovery.independence import RegressionTest
from ...causal.gaussian_process import AT_LEAST, AT_MOST, EXACTLY, GaussianProcess, Hyperprior, Observations
from ...scenarios.history import History
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .features import EncodedPoints, Features

_DURATION = Hyperprior(curved=-1.0, straight=-1.0, noise=-3.5)
_MOST_RUNS = 360
_MOST_TIMED_RUNS = 120
_FEWEST_RUNS = 2
# Up to this many results, each one is learnt before the next choice.
_RESULTS_PER_REFIT = 250
_MOST_UNLEARNT = 0.03  # as a share of those learnt
_BLIND_CHANCE = 0.3  # of a violation, before any model is fitted

_MARGIN = Hyperprior(curved=-0.5, straight=-0.5, noise=-3.5, pairs_of_members=2)
_PRESENCE = Hyperprior(curved=1.0, straight=1.0, noise=-3.0)
# A factor on the predicted deviation, so that what the model is unsure of gets tried.
_OPTIMISM = 1.4
_CAUSE_BONUS = 0.7
_FEWEST_FOR_CAUSES, _GROWTH_BETWEEN_SCREENINGS = 10, 1.15
_ABSENT_FACTOR = 10
_FARTHEST = 1e4  # in typical margins; one beyond it would swamp all the others
_NEGLIGIBLE_DOUBT = 0.1

_MOST_CUTS = 16
_EXCEPTIONS = 0.005  # the share of runs that may contradict a rule of `Switches`
# The likelihood of each run if no rule holds, and the prior chance of that.
_OTHER_FIT = 0.6
_OTHER_SHARE = 0.3


class Forecast:
    def __init__(self, features: Features, rng: np.random.Generator, timed: bool) -> None:
        self._features = features
        self._risks = [Risk(features, rng) for _ in features.space.targets]
        self._fitted: set[Risk] = set()
        self._duration = GaussianProcess(features.columns, _DURATION, rng) if timed else None
        self._typical_log_s = self._spread_log_s = 0.0
        #: The runs behind the latest fit, and their places in the history.
        self.runs, self.rows = features.encode(features.space.encode([])), np.empty(0, dtype=np.intp)
        #: Whether some runs came closer to failing than others.
        self.informed = False

    @property
    def idle(self) -> Flags:
        """The variables that the runs show to cause no targeted measure."""
        causes = [column for risk in self._risks for column in risk.causes]
        return ~np.isin(np.arange(len(self._features.space.names)), causes)

    def fit(self, history: History) -> None:
        self.rows = training_rows(history.margins, _MOST_RUNS)
        self.runs = self._features.encode(history.points[self.rows])
        for risk, margins in zip(self._risks, history.margins[self.rows].T, strict=True):
            known = ~np.isnan(margins)
            if known.sum() >= _FEWEST_RUNS:
                risk.fit(self.rows[known], self.runs.take(known), margins[known])
                self._fitted.add(risk)
                self.informed |= len(np.unique(margins[known])) > 1
        durations = history.durations[self.rows]
        timed = np.flatnonzero(durations > 0)[-_MOST_TIMED_RUNS:]
        logs = np.log(durations[timed])
        if self._duration is None or not len(timed):
            return
        self._typical_log_s = logs.mean()
        if np.ptp(logs) > 0.01:
            self._spread_log_s = np.sqrt((logs.var() * len(logs) + 0.3) / (len(logs) + 1))
            values = (logs - self._typical_log_s) / self._spread_log_s
            seen = Observations(self.rows[timed], self.runs.inputs[timed], values, 0 * values)
            self._duration.fit(seen, self._features.expected_relevance)

    def chances(self, encoded: EncodedPoints) -> Floats:
        """One row per targeted requirement."""
        blind = np.full(len(encoded.points), _BLIND_CHANCE / len(self._risks))
        return np.array([risk.chance(encoded) if risk in self._fitted else blind for risk in self._risks])

    def log_seconds(self, encoded: EncodedPoints) -> Floats:
        if self._duration is None or not self._spread_log_s:
            return np.full(len(encoded.points), self._typical_log_s)
        mean, _ = self._duration.predict(encoded.inputs)
        return self._typical_log_s + self._spread_log_s * mean.mean(axis=0)

    def similarity(self, first: Floats, second: Floats) -> Floats:
        """From 0 to 1 for each pair of inputs, by the variables that matter."""
        relevances = [risk.margin.relevance for risk in self._fitted]
        stretch = np.sqrt(np.max([*relevances, np.full(first.shape[1], 0.1)], axis=0))
        return np.exp(-cdist(first * stretch, second * stretch, "sqeuclidean"))


def any_of(chances: Floats) -> Floats:
    """The chance of breaking at least one requirement, without losing tiny ones to rounding."""
    return -np.expm1(np.log1p(-np.minimum(chances, 1 - 1e-12)).sum(axis=0))


def is_stale(fitted_to: int, results: int) -> bool:
    """The more results a model knows, the longer it may go without the latest."""
    return results - fitted_to > min((fitted_to // _RESULTS_PER_REFIT) ** 2, _MOST_UNLEARNT * fitted_to)


def training_rows(margins: Floats, most: int) -> NDArray[np.intp]:
    """All rows; of too many, the latest, those that came closest to failing, and an even spread of the rest."""
    count = len(margins)
    if count <= most:
        return np.arange(count)
    # Priorities from a fixed shuffle, so that few rows change from one fit to the next.
    priority = (np.arange(count) * 0.6180339887498949) % 1.0
    share = most // 3
    each = max(share // margins.shape[1], 1)
    for column in margins.T:
        priority[np.argpartition(np.where(column <= 0, -priority, column), each)[:each]] = 2.0
    priority[-share:] = 3.0
    return np.sort(np.argpartition(-priority, most)[:most])


class Risk:
    """The chance that a scenario breaks one requirement, learnt from how close earlier runs came."""

    def __init__(self, features: Features, rng: np.random.Generator) -> None:
        self._features = features
        self.margin = GaussianProcess(features.columns, _MARGIN, rng)
        self._presence = GaussianProcess(features.columns, _PRESENCE, rng)
        self._switches = Switches(features.space)
        self._sometimes_absent = False
        self._expected_relevance, self._screened_at = features.expected_relevance, 0
        #: The variables that the runs show to cause the margin.
        self.causes: list[int] = []

    def fit(self, rows: NDArray[np.intp], runs: EncodedPoints, margins: Floats) -> None:
        absent = absences(margins)
        self._sometimes_absent = bool(absent.any())
        if self._sometimes_absent:
            self._switches.fit(runs.points, ~absent)
            if self._switches.doubt > _NEGLIGIBLE_DOUBT:
                sides = np.where(absent, AT_MOST, AT_LEAST)
                self._presence.fit(
                    Observations(rows, runs.inputs, 0 * sides, sides), self._features.expected_relevance
                )
            rows, runs, margins = rows[~absent], runs.take(~absent), margins[~absent]
        values, sides = _values_and_sides(margins)
        rough = values + sides / 2
        # A few runs say little about the spread.
        middle, unit = rough.mean(), np.sqrt((rough.var() * len(rough) + 0.5) / (len(rough) + 2))
        self._threshold = -middle / unit
        if len(rows) >= _FEWEST_FOR_CAUSES and rows[-1] > _GROWTH_BETWEEN_SCREENINGS * self._screened_at:
            self._screened_at = rows[-1]
            self.causes = RegressionTest(self._features.space, runs.points, rough).covariates()
            is_cause = np.isin(self._features.variables, self.causes)
            self._expected_relevance = self._features.expected_relevance + _CAUSE_BONUS * is_cause
        self.margin.fit(
            Observations(rows, runs.inputs, (values - middle) / unit, sides), self._expected_relevance
        )

    def chance(self, encoded: EncodedPoints) -> Floats:
        mean, deviation = self.margin.predict(encoded.inputs)
        shortfall = (self._threshold - mean) / (_OPTIMISM * deviation)
        # The second term still ranks the points whose chance rounds to zero.
        chance = ndtr(shortfall).mean(axis=0) + 1e-9 / (1 + np.abs(shortfall.mean(axis=0)))
        return np.minimum(chance * self._chance_present(encoded) if self._sometimes_absent else chance, 1.0)

    def _chance_present(self, encoded: EncodedPoints) -> Floats:
        otherwise: Floats | float = 0.5
        if self._switches.doubt > _NEGLIGIBLE_DOUBT:
            mean, deviation = self._presence.predict(encoded.inputs)
            otherwise = ndtr(mean / deviation).mean(axis=0)
        return self._switches.chance_on(encoded.points) + self._switches.doubt * otherwise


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
    scaled = np.nan_to_num(margins / (np.median(sizes) if len(sizes) else 1.0), posinf=0, neginf=0)
    values = np.arcsinh(scaled.clip(-_FARTHEST, _FARTHEST))
    lowest, highest = margins == margins.min(), margins == margins.max()
    floored = (margins == 0) | (margins == -np.inf) | (lowest & (margins < 0) & (lowest.sum() > 1))
    capped = (margins == np.inf) | (highest & (margins > 0) & (highest.sum() > 1))
    return values, np.select([floored, capped], [AT_MOST, AT_LEAST], EXACTLY)


class Switches:
    """The chance that one variable alone switches a measure off, as an absent actor does with its distance.

    It weighs every rule of the form "on where a variable is (or is not) in this interval" by the runs.
    """

    def __init__(self, space: Space) -> None:
        rules = []
        for column, variable in enumerate(space.variables):
            if variable.ordered or variable.size == 2:
                cuts = np.linspace(variable.low, variable.high, int(min(variable.size, _MOST_CUTS)))[:-1]
                intervals = [(variable.low, cut) for cut in cuts]
            else:
                intervals = [
                    (code, code) for code in range(int(variable.size)) if 1 < variable.size <= _MOST_CUTS
                ]
            # Of the variables that switch a measure off, most are flags.
            rules += [(column, *interval, 1 / len(intervals) ** 2) for interval in intervals]
        columns, self._low, self._high, prior = np.array(rules).reshape(-1, 4).T
        self._columns = columns.astype(int)
        self._log_prior = np.log(
            np.append(np.tile(prior / prior.sum() / 2, 2) * (1 - _OTHER_SHARE), _OTHER_SHARE)
        )
        self._inside = self._outside = np.zeros(len(rules))
        #: The chance that no such rule holds.
        self.doubt = 1.0

    def fit(self, points: Floats, on: Flags) -> None:
        right = (self._holds(points) == on[:, np.newaxis]).sum(axis=0)
        right = np.concatenate([right, len(on) - right])
        fits = right * np.log1p(-_EXCEPTIONS) + (len(on) - right) * np.log(_EXCEPTIONS)
        posterior = softmax(self._log_prior + np.append(fits, len(on) * np.log(_OTHER_FIT)))
        (self._inside, self._outside), self.doubt = np.split(posterior[:-1], 2), float(posterior[-1])

    def chance_on(self, points: Floats) -> Floats:
        """The chance that a rule holds and says "on". The caller adds the case that none holds, `doubt`."""
        return np.maximum(self._holds(points) @ (self._inside - self._outside) + self._outside.sum(), 0.0)

    def _holds(self, points: Floats) -> Flags:
        codes = points[:, self._columns]
        return (self._low <= codes) & (codes <= self._high)
