"""Tests that look for a way to fail that is not yet known, and tests that map one that is."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ...scenarios.geometry import distances
from ...scenarios.history import History, Rows
from ...scenarios.outcome import Outcome
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats
from ..variation import varied
from .basins import UNAVOIDABLE, Basins, KnownMode
from .blind_spots import BlindSpots
from .forecast import absences, is_stale

Score = Callable[[Floats], Floats]

_RANDOM_CANDIDATES, _CHILDREN, _PARENTS, _ROUNDS = 100, 100, 6, 2
_LONG_SESSION = 2000  # its tests are cheap, so choosing them must be too
_POOL_ROWS_SCORED = 1000
_BLIND_WORTH = 5.0  # of hitting all blind spots at once, against a sure lead
# Bugs often need extremes, such as darkness and speed. The odds that a test goes there: at first, and at first with
# mere verdicts, where no margin leads to a bug in the middle; then a factor for each condition of a known mode.
_EXTREME_ODDS, _BLIND_EXTREME_ODDS, _FOR_AN_END, _FOR_A_MIDDLE = 0.7, 0.15, 2.5, 0.6
_EXTREME_SHARES, _TESTS_PER_REVIEW = (0.05, 0.6), 15
# The share of a bug's conditions at an end of a range that such a test expects, and that others do.
_EXTREME_AT_AN_END, _AT_AN_END, _BLIND_AT_AN_END = 0.4, 0.115, 0.09
# A mode gets so many probes at first, and one more for each so many tests.
_FIRST_PROBES, _TESTS_PER_PROBE, _MOST_PROBES = 6, 40, 24
_NEAR_MISSES, _BESIDE, _RETRY_WORTH = 60, 0.25, 0.75
_LEAST_GAP, _STEP_PER_GAP = 0.08, 0.13  # a gap is a margin in units of a typical one
_PROBE_CANDIDATES = 300
_PROBE_STEPS = (0.0, 0.03, 0.08, 0.2, 0.5)  # as shares of a range


class Hunt:
    """`worth` gives a factor on what any test is worth, whatever it is meant to show."""

    def __init__(self, history: History, untried: Untried, worth: Score, rng: np.random.Generator) -> None:
        self._space, self._history, self._untried = history.space, history, untried
        self._worth, self._rng = worth, rng
        self.blind_spots = BlindSpots(self._space, rng)
        self._basins = [Basins(self._space, rng) for _ in self._space.targets]
        self._signatures: dict[str | None, int] = {None: 0}
        self._kinds: list[int] = []
        self._probes: Counter[tuple[int, int]] = Counter()  # by target, and the failure that was probed
        self._closed_in_on = Rows(len(self._space.names))
        self._prior = self._turns = self._next_review = 0
        self._extreme_share = 0.0

    @property
    def is_graded(self) -> bool:
        """Whether any margin tells more than a verdict does."""
        return any(basins.is_graded for basins in self._basins)

    @property
    def latest_find(self) -> int:
        """How many of the session's results it took to reach all the known modes."""
        firsts = [mode.failures[0] + 1 for basins in self._basins for mode in basins.modes]
        return int(max(firsts, default=self._prior)) - self._prior

    def note(self, outcome: Outcome, is_prior: bool) -> None:
        """Call it for each row of the history."""
        kind = self._signatures.setdefault(outcome.signature, len(self._signatures))
        self._kinds.append(UNAVOIDABLE if outcome.avoidable is False else kind)
        self._prior += is_prior

    def novelty(self, points: Floats) -> Floats:
        """A row for each targeted requirement."""
        return np.array([self._fitted(target).novelty(points) for target in range(len(self._basins))])

    def seek(self, running: Floats, follow_leads: bool) -> Floats | None:
        """A point away from the known modes, in a lead or else in blind spots. The requirements take turns."""
        self._turns += follow_leads
        basins = self._fitted(self._turns % len(self._basins))
        follow_leads &= basins.is_graded or self._prior > 0
        usual = _AT_AN_END if self.is_graded else _BLIND_AT_AN_END
        at_an_end = _EXTREME_AT_AN_END if self._goes_to_extremes() else usual
        unlearnt = np.vstack([running, self._history.points[basins.fitted_to :]])

        def score(points: Floats) -> Floats:
            chances = _BLIND_WORTH * self.blind_spots.shares(points, at_an_end) + 1e-6
            if follow_leads:
                chances += basins.promise(points, unlearnt)
            return chances * basins.novelty(points) * self._worth(points)

        if self._space.pool is not None:
            points = self._untried.sample(self._rng, _POOL_ROWS_SCORED)
            return self._best(points, score(points))
        points = self._space.sample(self._rng, _RANDOM_CANDIDATES)
        if follow_leads:
            points = np.vstack([points, self._space.allowed_near(basins.lead_points())])
        scores = score(points)
        for _ in range(_ROUNDS if len(self._history) - self._prior < _LONG_SESSION else 0):
            children = varied(self._space, points[np.argsort(-scores)[:_PARENTS]], _CHILDREN, self._rng)
            points, scores = np.vstack([points, children]), np.append(scores, score(children))
        return self._best(points, scores)

    def close_in(self) -> Floats | None:
        """A small step from the nearest miss outside the known modes, for a region that no basin fits."""
        target = self._turns % len(self._basins)
        basins, margins = self._fitted(target), self._history.margins[:, target]
        passes = np.flatnonzero((margins > 0) & (margins < np.inf))
        if self._space.pool is not None or not basins.is_graded or not len(passes):
            return None
        passes = passes[~absences(margins[passes])]
        rows = passes[np.argsort(margins[passes], kind="stable")[:_NEAR_MISSES]]
        points, gaps = self._history.points[rows], margins[rows] / np.median(margins[passes])
        # A miss that has been closed in on, or that lies beside one, is worth less each time.
        tries = (distances(self._space, points, self._closed_in_on.array) < _BESIDE).sum(axis=1)
        worths = basins.novelty(points) ** 2 * self._worth(points) * _RETRY_WORTH**tries / (gaps + _LEAST_GAP)
        best = int(worths.argmax())
        self._closed_in_on.append(points[best])
        steps = self._rng.standard_normal((_CHILDREN, points.shape[1])) * self._space.ordered
        steps *= _STEP_PER_GAP * min(gaps[best] + _LEAST_GAP, 1.0)
        near = self._space.from_unit((self._space.to_unit(points[best]) + steps).clip(0, 1))
        near = self._space.allowed_near(near)
        chances = 0.1 * self._rng.random(len(near))
        # A basin whose bottom lies just short of the region would hold every step there.
        if self._rng.random() * _LEAST_GAP < gaps[best]:
            chances += basins.promise(near, points[:0])
        return self._best(near, chances * basins.novelty(near) * self._worth(near))

    def probe(self, running: Floats, worth: Score) -> Floats | None:
        """A point in the least probed mode, or on its border, unlike those tried. None if all have had their share."""
        due = min(_FIRST_PROBES + (len(self._history) - self._prior) // _TESTS_PER_PROBE, _MOST_PROBES)
        # With mere verdicts a new mode takes luck, so the hunt has fewer tests to spare.
        due //= 1 if self.is_graded else 2
        modes = [
            (sum(self._probes[target, row] for row in mode.failures.tolist()), target, mode)
            for target in range(len(self._basins))
            for mode in self._fitted(target).modes
        ]
        if not (modes := [entry for entry in modes if entry[0] < due]):
            return None
        spent, target, mode = min(modes, key=lambda entry: entry[0])
        basins, first, points = self._basins[target], int(mode.failures[0]), self._around(mode)
        self._probes[target, first] += 1
        inside = basins.membership(first, points)
        # Failures with the other variables drawn anew clear those; passes just outside convict its own.
        wanted = inside * (1 - inside) ** 2 if spent % 3 == 2 else inside**4
        tried = np.vstack([self._history.points[mode.failures], running])
        own = np.isin(np.arange(points.shape[1]), mode.variables).astype(float)
        apart = distances(self._space, points, tried).min(axis=1)
        apart *= np.sqrt(distances(self._space, points, tried, own).min(axis=1) + 0.01)
        return self._best(
            points, wanted * apart * basins.novelty(points, first) * self._worth(points) * worth(points)
        )

    def _goes_to_extremes(self) -> bool:
        """The more often, the more the known modes lie there."""
        if (results := len(self._history)) >= self._next_review:
            self._next_review = results + max(_TESTS_PER_REVIEW, results // 10)
            reached = [end for basins in self._basins for end in basins.at_an_end(self._history.points)]
            evidence = np.log(np.where(reached, _FOR_AN_END, _FOR_A_MIDDLE)).sum()
            first = _EXTREME_ODDS if self.is_graded else _BLIND_EXTREME_ODDS
            self._extreme_share = expit(np.log(first) + evidence).clip(*_EXTREME_SHARES)
        return self._rng.random() < self._extreme_share

    def _around(self, mode: KnownMode) -> Floats:
        """The mode's failures, moved in its variables and drawn anew in most others."""
        if self._space.pool is not None:
            return self._untried.sample(self._rng, _POOL_ROWS_SCORED)
        rng, count = self._rng, _PROBE_CANDIDATES
        units = self._space.to_unit(self._history.points[rng.choice(mode.failures, count)])
        steps = rng.choice(_PROBE_STEPS, (count, 1)) * rng.standard_normal(units.shape)
        own = np.isin(np.arange(units.shape[1]), mode.variables)
        redrawn = rng.random(units.shape) < np.where(own, 0.1, rng.choice([0.5, 1.0], (count, 1)))
        moved = np.abs(units + steps * (own & self._space.ordered))
        units = np.where(redrawn, rng.random(units.shape), 1 - np.abs(1 - moved))
        return self._space.allowed_near(self._space.from_unit(units))

    def _fitted(self, target: int) -> Basins:
        basins, history = self._basins[target], self._history
        if is_stale(basins.fitted_to, len(history)):
            basins.fit(history.points, history.margins[:, target], np.array(self._kinds), self._prior)
        return basins

    def _best(self, points: Floats, scores: Floats) -> Floats | None:
        ranked = (points[row] for row in np.argsort(-scores, kind="stable"))
        return next((point for point in ranked if point in self._untried), None)
