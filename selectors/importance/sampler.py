"""Draws tests in rounds, each steered by the results so far, and gives every test its exact weight.

A round draws many candidates from a mixture whose density is known, and picks its tests among them with known
chances. So the mean of weight times failure is the rate, whatever the models believe.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ...scenarios.history import PackedOutcomes, Rows
from ...scenarios.near_misses import is_graded
from ...scenarios.operating_conditions import OperatingConditions
from ...scenarios.outcome import Draw, Outcome
from ...scenarios.plugin import Rehearse
from ...scenarios.variables import Floats, Scenario
from .mixture import Mixture
from .risk import Expectation, MarginModel
from .scores import Scores, ScoreSpace

_SMALLEST_ROUND, _USUAL_ROUND, _LARGEST_ROUND = 16, 100, 2000
_CANDIDATES, _CANDIDATES_A_TEST = 2500, 20
_MOST_FITTED, _FITS_REMEMBERED = 500, 3
_MOST_GOES, _ENOUGH_EFFECTIVE = 4, 40
_MOST_MODELS = 6
_MOST_CENTRES = 6
#: Factors on a model's two variances. On a noisy rig, tests are best spent by the root of the chance of a failure,
#: which is much like twice the noise.
_SHARP, _DOUBTING, _SUSPECTING = (1.0, 2.0), (6.0, 2.5), (3.0, 1.0)
_REHEARSALS, _MOST_HINTS = 600, 5000
# Beyond these, steering costs more than it gives, and every test is drawn straight from the conditions.
_MOST_VARIABLES, _LEAST_ALLOWED = 300, 0.002


class Candidates(NamedTuple):
    scores: Scores
    points: Floats
    #: The logarithm of the share of the conditions that each stands for.
    log_masses: Floats
    #: The same for the widened conditions, and for the neighbourhoods of unexpected failures.
    log_wide: Floats
    log_around: Floats | None


class Forecast(NamedTuple):
    """Logarithms of the chance of a failure, with a row for each model and a column for each candidate."""

    sharp: Floats
    doubting: Floats
    hinted: Floats
    suspicions: Floats
    leads: Floats
    #: No logarithms: how far above 0 each branch of a margin lies.
    branches: Floats


class ImportanceSampler:
    """Its state depends only on its arguments and the order of the calls, as a generator's does."""

    def __init__(
        self,
        conditions: OperatingConditions,
        seed: int,
        prior: Sequence[Outcome] = (),
        rehearse: Rehearse | None = None,
        plain: bool = False,
    ) -> None:
        self._conditions, self._space = conditions, conditions.space
        self._rng, self._prior, self._rehearse = np.random.default_rng(seed), prior, rehearse
        self._waiting: deque[tuple[Scenario, Draw]] = deque()
        self._drawn = 0
        free = sum(variable.size > 1 for variable in self._space.variables)
        self._is_plain = plain or not 0 < free <= _MOST_VARIABLES or conditions.allowed_share < _LEAST_ALLOWED
        if self._is_plain:
            return
        self._scores = ScoreSpace(conditions, self._rng)
        # A margin for each target, then one that an error breaks, and one that an invalid scenario breaks.
        self._points, self._margins = Rows(len(self._space.names)), Rows(len(self._space.targets) + 2)
        self._models: dict[int, MarginModel] = {}
        self._hints: dict[int, MarginModel] = {}
        self._hinted_failures = self._points.array
        self._fitted: deque[tuple[np.ndarray, ...]] = deque(maxlen=_FITS_REMEMBERED)
        self._last: Candidates | None = None

    def ask(self, wanted: int) -> list[tuple[Scenario, Draw]]:
        while len(self._waiting) < wanted:
            self._waiting.extend(self._plain_round() if self._is_plain else self._round())
        return [self._waiting.popleft() for _ in range(wanted)]

    def tell(self, outcome: Outcome) -> None:
        if not self._is_plain:
            margins = [r.margin(outcome.measures.get(r.measure, math.nan)) for r in self._space.targets]
            erred = math.nan if outcome.invalid else -1.0 if outcome.error else 1.0
            self._points.append(self._space.point(outcome.scenario))
            self._margins.append([*margins, erred, -1.0 if outcome.invalid else 1.0])

    def _plain_round(self) -> list[tuple[Scenario, Draw]]:
        points = self._conditions.sample(self._rng, _USUAL_ROUND)
        return [(scenario, Draw(1.0, 1.0, 0.0)) for scenario in self._space.decode(points)]

    def _round(self) -> list[tuple[Scenario, Draw]]:
        if not self._drawn:
            self._take_hints()
        drawn = self._drawn
        size = int(min(max(min(0.3 * drawn, _USUAL_ROUND), drawn / 8, _SMALLEST_ROUND), _LARGEST_ROUND))
        self._learn()
        candidates, forecast = self._candidates(max(_CANDIDATES, _CANDIDATES_A_TEST * size))
        log_chance = logsumexp(forecast.sharp, axis=0).clip(max=0) if len(forecast.sharp) else None
        plain_share, shares = self._shares(candidates, forecast, log_chance)
        inclusion = _capped(size * shares)
        order = np.argsort(candidates.log_masses if log_chance is None else log_chance, kind="stable")
        picked = self._rng.permutation(order[_systematic(inclusion[order], self._rng)])
        weights = np.exp(candidates.log_masses[picked]) * len(picked) / inclusion[picked]
        suspicions = np.exp(forecast.suspicions[:, picked]).sum(axis=0).clip(max=1)
        self._drawn += len(picked)
        return [
            (self._space.scenario(point), Draw(weight, plain_share, suspicion))
            for point, weight, suspicion in zip(
                candidates.points[picked], weights.tolist(), suspicions.tolist(), strict=True
            )
        ]

    def _shares(
        self, candidates: Candidates, forecast: Forecast, log_chance: Floats | None
    ) -> tuple[float, Floats]:
        """Of the round's tests: those that are drawn plainly, and each candidate's."""
        margins, told, masses = self._margins.array[:, :-1], len(self._margins), candidates.log_masses
        youth = 60 / (60 + told)
        plain, wide, steered = 0.15 + 0.1 * youth, 0.14 + 0.4 * youth, 0.5
        if not (margins <= 0).any():
            plain += 3 * (told / (told + 400)) ** 2  # then only plain tests can bound the rate
        elif log_chance is not None and logsumexp(masses + log_chance) > math.log(0.02):
            plain, wide = 0.5, 0.05
        if told > 60 and not all(map(is_graded, margins[:, :-1].T)):
            plain = max(plain, 0.6)
        parts = [(plain, masses), (wide, candidates.log_wide)]
        if candidates.log_around is not None:
            parts.append((0.08, candidates.log_around))
        if log_chance is not None:
            parts.append((0.6 * steered, masses + log_chance))
            parts += [(0.4 * steered / len(forecast.doubting), masses + row) for row in forecast.doubting]
        parts += [(0.18 / len(forecast.leads), masses + row) for row in forecast.leads]
        parts += [(youth / len(forecast.hinted), masses + row) for row in forecast.hinted]
        total = sum(share for share, _ in parts)
        return plain / total, np.sum([share / total * softmax(logs) for share, logs in parts], axis=0)

    # The models

    def _learn(self) -> None:
        if not len(self._points):
            return
        inputs, margins = self._inputs(self._points.array)[0], self._margins.array
        extra = self._scores.input_columns.max() + 1 + np.arange(len(self._hints))
        columns = np.r_[self._scores.input_columns, extra]
        chosen = [*_closest(margins[:, :-2]), margins.shape[1] - 2, margins.shape[1] - 1]
        self._models = {at: self._models.get(at) or MarginModel(columns, self._rng) for at in chosen}
        for at, model in self._models.items():
            model.learn(inputs, margins[:, at])

    def _take_hints(self) -> None:
        """A prior and rehearsals get models of their own, so that wrong ones cannot outvote real results."""
        known = (
            self._prior
            if isinstance(self._prior, PackedOutcomes)
            else PackedOutcomes.of(self._space, self._prior)
        )
        parts = [known, PackedOutcomes.of(self._space, self._rehearsed())]
        points = np.concatenate([part.points for part in parts])
        measures = dict(
            zip(self._space.measures, np.concatenate([part.numbers for part in parts]).T, strict=False)
        )
        margins = np.column_stack([r.margin(measures[r.measure]) for r in self._space.targets])
        failed = (margins <= 0).any(axis=1)
        order = self._rng.permutation(len(points))
        halves = (order[failed[order] == side][: _MOST_HINTS // 2] for side in (False, True))
        rows = self._rng.permutation(np.concatenate([*halves]))
        self._hinted_failures = points[rows[failed[rows]]]
        inputs = self._scores.inputs(points[rows])
        for at in _closest(margins) if len(rows) else ():
            model = MarginModel(self._scores.input_columns, self._rng)
            for count in sorted({min(count, len(rows)) for count in (100, 300, 1000, _MOST_HINTS)}):
                model.learn(inputs[:count], margins[rows[:count], at], steps=10)
            if model.is_fitted:
                self._hints[at] = model

    def _rehearsed(self) -> list[Outcome]:
        outcomes: list[Outcome] = []
        if self._rehearse:
            stand_in = ImportanceSampler(self._conditions, int(self._rng.integers(2**31)), self._prior)
            while len(outcomes) < _REHEARSALS and (not outcomes or any(o.error is None for o in outcomes)):
                for outcome in self._rehearse([scenario for scenario, _ in stand_in.ask(_SMALLEST_ROUND)]):
                    stand_in.tell(outcome)
                    outcomes.append(outcome)
        return outcomes

    def _inputs(self, points: Floats) -> tuple[Floats, list[Expectation]]:
        """What the hints predict is one more input, which a model heeds as far as it proves true."""
        inputs = self._scores.inputs(points)
        hinted = [model.predict(inputs) for model in self._hints.values()]
        return np.column_stack([inputs, *(np.arcsinh(hint.deviations) for hint in hinted)]), hinted

    def _forecast(self, points: Floats) -> Forecast:
        inputs, hinted = self._inputs(points)
        expected = {at: model.predict(inputs) for at, model in self._models.items() if model.is_fitted}
        validity = expected.pop(self._margins.array.shape[1] - 1, None)
        valid = 0.0 if validity is None else validity._replace(mean=-validity.mean).log_chance()

        def logs(each: Sequence[Expectation], factors: tuple[float, float]) -> Floats:
            return np.array([one.log_chance(*factors) + valid for one in each]).reshape(-1, len(points))

        own = list(expected.values())
        branches = np.concatenate(
            [np.empty((0, len(points))), *(self._models[at].branches(inputs) for at in expected)]
        )
        # Largest where a branch comes closest to failing, however far off that is.
        leads = -(np.maximum(branches + 0.5, 0) ** 2) / 2
        return Forecast(
            logs(own, _SHARP),
            logs(own, _DOUBTING),
            logs(hinted, _DOUBTING),
            logs(own, _SUSPECTING),
            leads + valid,
            branches,
        )

    # The candidates

    def _candidates(self, count: int) -> tuple[Candidates, Forecast]:
        """Those of the last round show where to draw the next. It takes a few goes where the models have moved."""
        around = self._around()
        candidates = self._last or self._draw(None, around, count)
        forecast = self._forecast(candidates.points)
        for _ in range(_MOST_GOES):
            # Decided before they are drawn: to discard candidates for what they are would bias the rate.
            aims = [logsumexp(rows, axis=0) for rows in (forecast.sharp, forecast.hinted) if len(rows)]
            is_last = all(_effective(candidates.log_masses + aim) > _ENOUGH_EFFECTIVE for aim in aims)
            candidates = self._last = self._draw(self._fit(candidates, forecast), around, count)
            forecast = self._forecast(candidates.points)
            if is_last:
                break
        return candidates, forecast

    def _fit(self, candidates: Candidates, forecast: Forecast) -> Mixture | None:
        rows = [*forecast.doubting, *forecast.hinted, *forecast.leads]
        if not rows:
            return None
        weights = np.mean([_tempered(candidates.log_masses + row) for row in rows], axis=0)
        if len(forecast.sharp):
            weights += _tempered(candidates.log_masses + logsumexp(forecast.sharp, axis=0))
        inclusion = _capped(_MOST_FITTED * weights / weights.sum())
        kept = _systematic(inclusion, self._rng)
        self._fitted.append((*candidates.scores.take(kept), weights[kept] / inclusion[kept]))
        normal, choices, all_weights = map(np.concatenate, zip(*self._fitted, strict=True))
        fitted = Mixture.fitted(self._scores, Scores(normal, choices), all_weights, self._rng)
        # Where candidates were too few to fit to, each one stands for much.
        heaviest = [(candidates.log_masses + row).argmax() for row in (*forecast.sharp, *forecast.leads)]
        heaviest += np.argsort(-weights)[:4].tolist()
        around = Mixture.around(self._scores, candidates.scores.take(np.unique(heaviest)))
        beyond = Mixture.beyond(self._scores, candidates.scores, forecast.branches)
        return Mixture.joined([(0.6, fitted), (0.1, around), (0.3, beyond)])

    def _around(self) -> Mixture | None:
        """Failures that no model foresaw may be the tip of a region that none can describe."""
        models = [model for at, model in self._models.items() if at != self._margins.array.shape[1] - 1]
        points = self._points.array[np.any([model.unexpected for model in models], axis=0) if models else []]
        if self._drawn < 3 * _USUAL_ROUND:
            points = np.concatenate([points, self._hinted_failures])
        if not len(points):
            return None
        scores = self._scores.scores(points)
        # The likeliest always, and some others by lot.
        oddness = (scores.normal**2).sum(axis=1) / 2
        for masses, own in zip(self._scores.masses, scores.choices.T, strict=True):
            oddness -= np.log(np.maximum(masses[own], 1e-300))
        order = np.argsort(oddness, kind="stable")
        return Mixture.around(
            self._scores, scores.take(np.r_[order[:2], self._rng.permutation(order[2:])][:_MOST_CENTRES])
        )

    def _draw(self, fitted: Mixture | None, around: Mixture | None, count: int) -> Candidates:
        space, allowed = self._scores, self._conditions.allowed_share
        wide = Mixture.widened(space)
        parts = [(0.2, Mixture.plain(space)), (0.12, wide), (0.6, fitted), (0.08, around)]
        mixture = Mixture.joined(parts)
        count = math.ceil(count / max(allowed, 0.02) ** 0.85)
        scores = mixture.draw(self._rng, count)
        points = space.points(scores, self._rng)
        if not (kept := self._space.allows(points)).all():
            scores, points = scores.take(kept), points[kept]
        log_masses = -mixture.log_ratio(space, scores) - math.log(count * allowed)
        log_around = around and log_masses + around.log_ratio(space, scores)
        return Candidates(scores, points, log_masses, log_masses + wide.log_ratio(space, scores), log_around)


def _closest(margins: Floats) -> list[int]:
    """The columns that came closest to failing, as many as there may be models."""
    if margins.shape[1] <= _MOST_MODELS:
        return list(range(margins.shape[1]))
    known = np.ma.masked_invalid(margins)
    room = (known.min(axis=0) / (known.std(axis=0) + 1e-300)).filled(np.inf)
    return sorted(np.argsort(room, kind="stable")[:_MOST_MODELS].tolist())


def _effective(log_weights: Floats) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum())


def _tempered(log_weights: Floats) -> Floats:
    """Flattened until enough of them count to fit a mixture to."""
    while _effective(log_weights) < min(25, len(log_weights) / 2):
        log_weights = 0.7 * log_weights
    weights = softmax(log_weights)
    weights = np.minimum(weights, 3 * (weights**2).sum())
    return np.asarray(weights / weights.sum())


def _capped(expected: Floats) -> Floats:
    """Chances from expected counts: none is above 1, and what is cut off goes to the others."""
    chances = np.minimum(expected, 1.0)
    for _ in range(10):
        below = chances < 1
        if not (room := chances[below].sum()) or (missing := expected.sum() - chances.sum()) < 1e-9:
            break
        chances = np.minimum(np.where(below, chances * (1 + missing / room), 1.0), 1.0)
    return chances


def _systematic(chances: Floats, rng: np.random.Generator) -> np.ndarray:
    """Picks each row with its chance, and spreads the picks evenly along the rows."""
    return np.flatnonzero(np.diff(np.floor(np.r_[0, np.cumsum(chances)] + rng.random())))
