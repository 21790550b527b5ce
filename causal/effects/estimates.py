"""Each variable's effect on the verdict and on the margin, from tests that a search may have chosen.

A search sees only earlier results, so whatever it does, a test's outcome depends on that test's inputs alone.
What it does spoil is the independence of the inputs: an idle variable comes to go with a cause. So each variable
is judged on what the others leave unexplained, both of the outcome and of the variable itself (double machine
learning). Which of its values is the worse one may depend on the others, and is learnt from the other tests.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .dataset import MARGIN, VERDICT, Dataset, VariableLevels, association, levels_of
from .forest import HeldOutForest, Inputs

_ROWS_PER_FOREST = 4000  # each run is held out this often in all, within the limits below
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 12
_SHARE_KEPT = 0.7
_LOSS_TOLERATED, _SMALL_LOSS = 1.03, 0.002
_FEWEST_TO_CALIBRATE = 100
_GAIN_FROM_SHARP_TREES = 0.8
_MOST_COMPANIONS = 2
_COMPANION_STRENGTH = 0.2
_COMPANION_LEVEL = 0.001
_COPY_CORRELATION = 0.999
_OVERALL_WEIGHT = 0.3
_MARGIN_WEIGHT = 0.1
# Two tests each help to find the other's worse value, so by chance alone their terms agree, and count twice.
_VARIANCE_UNDER_CHANCE = 2.0
_CRITICAL = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    """The outcome at the variable's worst value less that at its safest, with a 95% interval."""

    value: float
    low: float
    high: float
    z: float
    worst: float  # codes, on average over the tests
    safest: float
    direction_z: float  # the evidence that this order of the values holds on average

    @property
    def p_value(self) -> float:
        return float(2 * ndtr(-max(self.z, 0.0)))


@dataclass(frozen=True)
class Effect:
    column: int
    estimates: tuple[Estimate, Estimate]  # on the verdict, on the margin
    companions: tuple[int, ...]  # the variables that it goes with, closest first


class EffectModel:
    def __init__(self, space: Space, data: Dataset, columns: Sequence[int], seed: int) -> None:
        points, outcomes, weights = data.points, data.outcomes, data.weights
        self._active = [space.active(points, column) for column in range(len(space.names))]
        self.points = points = _imputed(points, self._active, seed)
        self._outcomes, self._seed = outcomes, seed
        self._weights = weights / weights.mean()
        self._inputs = Inputs(space, points, self._weights)
        self._rounds = int(np.clip(_ROWS_PER_FOREST // len(points), _FEWEST_ROUNDS, _MOST_ROUNDS))
        self._scale = np.where(outcomes.std(axis=0) > 0, outcomes.std(axis=0), 1.0)
        self._forests: dict[tuple[int, ...], HeldOutForest] = {}
        self.varied = [c for c in columns if _varies(points[self._active[c], c])]
        self.levels = {column: levels_of(space, column, points[:, column]) for column in self.varied}
        self.coarse = {
            column: levels_of(space, column, points[:, column], 4).of_run for column in self.varied
        }
        ranks = rankdata(points[:, self.varied], axis=0)
        self._ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
        self._sharp = self._suits_sharp_trees(self.varied)
        #: The few variables that predict the outcomes as well as all do.
        self.predictors = self._eliminate()
        self._sharp = self._suits_sharp_trees(self.predictors)

    def effect(self, column: int, together_with: Sequence[int] = ()) -> Effect:
        """The variables in `together_with` are not held, so their effect counts as this one's."""
        companions = self._companions(column)
        held = {*self.predictors, *companions} - {column, *together_with}
        levels = self.levels[column]
        unexplained = self._outcomes - self._expected(self._forest(held))
        surprise = levels.indicators - self._propensities(levels, sorted(held))
        weights = self._weights * self._active[column]
        own, overall = self._forest({*self.predictors, column} - {*together_with}).at(self._variants(column))
        profiles = own + _OVERALL_WEIGHT * overall
        profiles[..., VERDICT] += _MARGIN_WEIGHT * profiles[..., MARGIN]

        def estimate(outcome: int) -> Estimate:
            profile = profiles[..., outcome]
            spread = np.ptp(profile, axis=1, keepdims=True)
            doses = (profile - profile.min(axis=1, keepdims=True)) / np.where(spread > 1e-9, spread, np.inf)
            mean = np.average(profile, axis=0, weights=weights)
            alike = surprise @ (mean - mean.min()) / (np.ptp(mean) or 1.0)
            return Estimate(
                *_slope((doses * surprise).sum(axis=1), unexplained[:, outcome], weights, outcome == VERDICT),
                worst=float(levels.codes[mean.argmax()]),
                safest=float(levels.codes[mean.argmin()]),
                direction_z=_slope(alike, unexplained[:, outcome], weights, outcome == VERDICT)[3],
            )

        return Effect(column, (estimate(VERDICT), estimate(MARGIN)), companions)

    def prediction_error(self) -> float:
        """The root mean square error of the verdicts, each predicted from the other runs."""
        errors = (self._outcomes - self._expected(self._forest(self.predictors)))[:, VERDICT]
        return float(np.sqrt(np.average(errors**2, weights=self._weights)))

    def copies(self, column: int) -> list[int]:
        """The variables that put the tests in the same order, as one quantity does in other units."""
        ranks = self._ranks
        alike = np.abs(ranks[:, self.varied.index(column)] @ ranks) >= _COPY_CORRELATION * len(ranks)
        return [other for other, same in zip(self.varied, alike, strict=True) if same and other != column]

    def _forest(self, columns: Iterable[int], sharp: bool | None = None) -> HeldOutForest:
        held, sharp = sorted(columns), self._sharp if sharp is None else sharp
        if (key := (*held, sharp)) not in self._forests:
            outcomes = self._outcomes / self._scale
            self._forests[key] = HeldOutForest(
                self._inputs, held, outcomes, self._rounds, 2, self._seed, sharp=sharp
            )
        return self._forests[key]

    def _expected(self, forest: HeldOutForest) -> Floats:
        """Each run's outcomes as predicted from the other runs.

        A forest blurs a border, and whatever goes with the outcome would get credit for sharpening it.
        """
        expected = forest.predicted * self._scale
        if len(expected) >= _FEWEST_TO_CALIBRATE:
            for own, seen in zip(expected.T, self._outcomes.T, strict=True):
                _, group = np.unique(own.round(6), return_inverse=True)
                weights = np.bincount(group, self._weights)
                own[:] = isotonic_regression(
                    np.bincount(group, self._weights * seen) / weights, weights=weights
                ).x[group]
        return expected

    def _suits_sharp_trees(self, columns: Sequence[int]) -> bool:
        sharp, smooth = (self._loss(self._expected(self._forest(columns, kind))) for kind in (True, False))
        return sharp < _GAIN_FROM_SHARP_TREES * smooth

    def _variants(self, column: int) -> Floats:
        codes = self.levels[column].codes
        variants = np.repeat(self.points, len(codes), axis=0)
        variants[:, column] = np.tile(codes, len(self.points))
        return variants.reshape(len(self.points), len(codes), -1)

    def _loss(self, predicted: Floats) -> float:
        errors = ((predicted - self._outcomes) / self._scale) ** 2
        return float(np.average(errors.sum(axis=1), weights=self._weights))

    def _eliminate(self) -> list[int]:
        """Drop the least useful variables step by step, and keep the smallest set that predicts well."""
        rng, kept, tried = np.random.default_rng(self._seed), list(self.varied), []
        while kept:
            forest = self._forest(kept)
            tried.append((self._loss(self._expected(forest)), kept))
            if len(tried) > 2 and tried[-1][0] > 1.5 * min(loss for loss, _ in tried) + _SMALL_LOSS:
                break
            shuffled = np.repeat(self.points[:, np.newaxis], len(kept), axis=1)
            for position, column in enumerate(kept):
                shuffled[:, position, column] = rng.permutation(self.points[:, column])
            predicted = forest.at(shuffled)[0] * self._scale
            order = np.argsort([-self._loss(predicted[:, position]) for position in range(len(kept))])
            count = len(kept) - 1 if len(kept) <= 7 else int(len(kept) * _SHARE_KEPT)
            kept = [kept[position] for position in order[:count]]
        best = min((loss for loss, _ in tried), default=0.0)
        return next(
            (kept for loss, kept in reversed(tried) if loss <= best * _LOSS_TOLERATED + _SMALL_LOSS), []
        )

    def _companions(self, column: int) -> tuple[int, ...]:
        """A cause that hides behind its stand-in is missing from the predictors, and must be held too."""
        found = [
            (*association(self.coarse[column], self.coarse[other]), other)
            for other in self.varied
            if other != column
        ]
        close = [(-v, other) for v, p, other in found if v >= _COMPANION_STRENGTH and p < _COMPANION_LEVEL]
        closest = [other for _, other in sorted(close)[:_MOST_COMPANIONS]]
        return tuple(dict.fromkeys([*self.copies(column), *closest]))

    def _propensities(self, levels: VariableLevels, held: Sequence[int]) -> Floats:
        """Each level's chance in each test, given the held variables; its plain share where they say nothing."""
        indicators = levels.indicators
        shares = np.average(indicators, axis=0, weights=self._weights)
        if not held:
            return np.broadcast_to(shares, indicators.shape)
        rounds = max(_FEWEST_ROUNDS, self._rounds // 2)
        forest = HeldOutForest(self._inputs, held, indicators, rounds, 3, self._seed + 1, trend=False)
        claimed, seen = forest.predicted - shares, indicators - shares
        trust = self._weights @ (claimed * seen).sum(1) / max(self._weights @ (claimed**2).sum(1), 1e-12)
        return np.asarray(shares + np.clip(trust, 0.0, 1.0) * claimed)


def _imputed(points: Floats, active: Sequence[Flags], seed: int) -> Floats:
    """An inactive variable takes the value of a random run in which it was active.

    Left at its first value it would give away the variable that it depends on, and take that one's credit.
    """
    rng, points = np.random.default_rng(seed), points.copy()
    for codes, awake in zip(points.T, active, strict=True):
        if awake.any():
            codes[~awake] = rng.choice(codes[awake], (~awake).sum())
    return points


def _varies(codes: Floats) -> bool:
    return len(codes) > 0 and bool(np.ptp(codes) > 0)


def _slope(dose: Floats, outcome: Floats, weights: Floats, binary: bool) -> tuple[float, float, float, float]:
    """The slope, the ends of the slopes that a score test accepts, and that test's statistic at zero."""
    products, squares = weights * dose * outcome, weights * dose**2
    total, information = products.sum(), squares.sum()
    if information < 1e-9:
        return 0.0, -1.0, 1.0, 0.0
    # One more test might have gone the other way, however cleanly these did.
    one_more = weights[weights > 0].min() ** 2 * (1.0 if binary else np.mean(outcome**2))
    variance = _VARIANCE_UNDER_CHANCE * (products @ products) + one_more * information / weights.sum() + 1e-18
    # Fieller's interval: where (total − slope × information)² is at most the critical value² × its variance.
    factor = _CRITICAL**2 * _VARIANCE_UNDER_CHANCE
    a = information**2 - factor * (squares @ squares)
    b = total * information - factor * (products @ squares)
    c = total**2 - _CRITICAL**2 * variance
    reach = np.sqrt(max(b * b - a * c, 0.0))
    low, high = ((b - reach) / a, (b + reach) / a) if a > 0 else (-1.0, 1.0)
    value, low, high = np.clip([total / information, low, high], -1, 1).tolist()
    return value, low, high, float(total / np.sqrt(variance))
