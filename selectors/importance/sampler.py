"""Draws tests in rounds, each steered by the results so far, and gives every test its exact weight.

A round draws many candidates from a mixture whose density is known, and picks its tests among them with known
chances. So the mean of weight times failure is the rate, whatever the models believe.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from ...scenarios.operating_conditions import OperatingConditions
from ...scenarios.outcome import Draw, Outcome
from ...scenarios.plugin import Rehearse
from ...scenarios.variables import Floats, Scenario
from .candidates import Aim, Candidates, pick
from .forecast import RiskForecast, RiskForecaster
from .mixture import Mixture
from .scores import ScoreSpace

_SMALLEST_ROUND, _USUAL_ROUND, _LARGEST_ROUND = 16, 100, 2000
_CANDIDATES, _CANDIDATES_A_TEST = 2500, 20
_MOST_GOES, _ENOUGH_EFFECTIVE = 4, 40
_MOST_CENTRES = 6
_REHEARSALS = 600
_FIRST_TESTS = 60
_COMMON = 0.02  # a rate that plain tests meet often enough
# Beyond these, steering costs more than it gives, and every test is drawn straight from the conditions.
_MOST_VARIABLES, _LEAST_ALLOWED = 300, 0.002

Drawn = tuple[Scenario, Draw]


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
        self._waiting: deque[Drawn] = deque()
        self._drawn = 0
        free = sum(variable.size > 1 for variable in self._space.variables)
        self._is_plain = plain or not 0 < free <= _MOST_VARIABLES or conditions.allowed_share < _LEAST_ALLOWED
        if not self._is_plain:
            self._scores = ScoreSpace(conditions, self._rng)
            self._forecaster = RiskForecaster(self._scores, self._rng)
            self._narrow, self._broad = (Aim(self._scores, self._rng) for _ in range(2))
            self._last: Candidates | None = None

    def ask(self, wanted: int) -> list[Drawn]:
        while len(self._waiting) < wanted:
            self._waiting.extend(self._plain_round() if self._is_plain else self._round())
        return [self._waiting.popleft() for _ in range(wanted)]

    def tell(self, outcome: Outcome) -> None:
        if not self._is_plain:
            self._forecaster.add(outcome)

    def _plain_round(self) -> list[Drawn]:
        points = self._conditions.sample(self._rng, _USUAL_ROUND)
        return [(scenario, Draw(1.0, 1.0, 0.0)) for scenario in self._space.decode(points)]

    def _round(self) -> list[Drawn]:
        """In random order, so that the budget may end anywhere."""
        if not (drawn := self._drawn):
            self._forecaster.take_hints([self._prior, self._rehearsed()])
        size = int(min(max(min(0.3 * drawn, _USUAL_ROUND), drawn / 8, _SMALLEST_ROUND), _LARGEST_ROUND))
        self._forecaster.learn()
        candidates, forecast = self._candidates(max(_CANDIDATES, _CANDIDATES_A_TEST * size))
        plain_share, shares = self._shares(candidates, forecast)
        order = np.argsort([*forecast.sharp, candidates.log_masses][0], kind="stable")
        places, chances = pick(size * shares[order], self._rng)
        rows = order[places]
        weights = np.exp(candidates.log_masses[rows]) * len(rows) / chances
        self._drawn += len(rows)
        return [
            (
                self._space.scenario(candidates.points[rows[at]]),
                Draw(float(weights[at]), plain_share, float(forecast.suspicions[rows[at]])),
            )
            for at in self._rng.permutation(len(rows))
        ]

    def _shares(self, candidates: Candidates, forecast: RiskForecast) -> tuple[float, Floats]:
        """Of the round's tests: those that are drawn plainly, and each candidate's."""
        told, masses = len(self._forecaster), candidates.log_masses
        youth = _FIRST_TESTS / (_FIRST_TESTS + told)
        plain, wide = 0.15 + 0.1 * youth, 0.14 + 0.4 * youth
        if not self._forecaster.has_seen_a_failure:
            plain += 3 * (told / (told + 400)) ** 2  # then only plain tests can bound the rate
        elif any(logsumexp(masses + row) > math.log(_COMMON) for row in forecast.sharp):
            plain, wide = 0.5, 0.05
        if told > _FIRST_TESTS and not self._forecaster.are_margins_graded:
            plain = max(plain, 0.6)
        parts = [(plain, masses), (wide, candidates.log_wide)]
        if candidates.log_around is not None:
            parts.append((0.08, candidates.log_around))
        steered = (
            (0.3, forecast.sharp),
            (0.2, forecast.doubting),
            (0.18, forecast.leads),
            (youth, forecast.hinted),
        )
        parts += [(share / len(rows), masses + row) for share, rows in steered for row in rows]
        total = sum(share for share, _ in parts)
        return plain / total, np.sum([share / total * softmax(logs) for share, logs in parts], axis=0)

    def _candidates(self, count: int) -> tuple[Candidates, RiskForecast]:
        """Those of the last round show where to draw the next. It takes a few goes where the models have moved."""
        around, scores = self._around(), self._scores
        candidates = self._last or Candidates.drawn(scores, None, around, count, self._rng)
        forecast = self._forecaster.forecast(candidates.points)
        for _ in range(_MOST_GOES):
            narrow = [*forecast.sharp, *forecast.hinted[: len(forecast.hinted) // 2]]
            broad = [*forecast.doubting, *forecast.leads, *forecast.hinted[len(forecast.hinted) // 2 :]]
            # Decided before they are drawn: to discard candidates for what they are would bias the rate.
            is_last = all(candidates.effective(row) > _ENOUGH_EFFECTIVE for row in narrow)
            parts = [
                (0.4, self._narrow.fit(candidates, narrow)),
                (0.3, self._broad.fit(candidates, broad)),
                (0.3, Mixture.beyond(scores, candidates.scores, np.array(forecast.branches))),
            ]
            aimed = Mixture.joined(parts) if narrow else None
            candidates = self._last = Candidates.drawn(scores, aimed, around, count, self._rng)
            forecast = self._forecaster.forecast(candidates.points)
            if is_last:
                break
        return candidates, forecast

    def _around(self) -> Mixture | None:
        """Failures that no model foresaw may be the tip of a region that none can describe."""
        points = self._forecaster.unexpected_failures
        if self._drawn < 3 * _USUAL_ROUND:
            points = np.concatenate([points, self._forecaster.hinted_failures])
        if not len(points):
            return None
        scores = self._scores.scores(points)
        # The two likeliest always, and some others by lot.
        order = np.argsort(-self._scores.log_density(scores), kind="stable")
        chosen = np.r_[order[:2], self._rng.permutation(order[2:])][:_MOST_CENTRES]
        return Mixture.around(self._scores, scores.take(chosen))

    def _rehearsed(self) -> list[Outcome]:
        """A whole estimate on the cheap backend, unless that gives no verdict."""
        outcomes: list[Outcome] = []
        if self._rehearse:
            stand_in = ImportanceSampler(self._conditions, int(self._rng.integers(2**31)), self._prior)
            while len(outcomes) < _REHEARSALS and (not outcomes or any(o.error is None for o in outcomes)):
                for outcome in self._rehearse([scenario for scenario, _ in stand_in.ask(_SMALLEST_ROUND)]):
                    stand_in.tell(outcome)
                    outcomes.append(outcome)
        return outcomes
