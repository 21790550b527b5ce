"""`scout`: the test with the most new distinct failures to expect per second."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...scenarios.options import Options as BaseOptions
from ...scenarios.outcome import Outcome
from ...scenarios.variables import Floats
from ..base import PointGenerator
from .features import Spots, Terrain, best_of_cells
from .forecast import Forecast, any_of
from .hint import Hint
from .ledger import Bet, Ledger
from .rehearsal import Rehearsal
from .variation import varied

_POOL_ROWS_SCORED = 1000
_RANDOM_CANDIDATES, _BLIND_CANDIDATES = 160, 12
_CHILDREN, _ROUNDS, _PARENTS, _KEPT = 120, 2, 16, 40
_TWINS, _SHUFFLE_BONUS = 60, 0.1
_OPPOSITES = 5
_PICKS_PER_SEARCH = 8
_REHEARSED_SCORED = 400
# Each search rehearses a few new points, and fewer where rehearsals are dear.
_MOST_NEWCOMERS, _SURVEY_RUNS_PER_NEWCOMER = 8, 250
# Up to this many results, each one is learnt before the next choice.
_RESULTS_PER_REFIT = 250
# A model that expects little keeps to the corners, where it is least sure, and would miss the inside.
_LITTLE_CHANCE, _WANDERING_SHARE = 0.15, 0.4


class _Shortlist(NamedTuple):
    spots: Spots
    chance: Floats
    #: What each would yield per second, were its cell new.
    rate: Floats

    def joined(self, other: "_Shortlist") -> "_Shortlist":
        numbers = np.concatenate([self[1:], other[1:]], axis=1)
        return _Shortlist(self.spots.joined(other.spots), *numbers)


class Scout(PointGenerator):
    class Options(BaseOptions):
        per_second: bool = True
        rehearsals: int = Field(default=5000, ge=16, le=1_000_000)

    def prepare(self) -> None:
        self._terrain = Terrain(self.space)
        self._forecast = Forecast(self._terrain, self.rng, self.options.per_second)
        self._ledger = Ledger(len(self.space.targets))
        self._hint: Hint | None = None
        self._shortlist: _Shortlist | None = None
        self._kept = self.space.encode([])
        self._heard = self._fitted_to = self._picks = 0

    def tell(self, outcome: Outcome) -> None:
        super().tell(outcome)
        self._heard += 1
        # The prior is never counted, so a cell that failed there is still to be found.
        if self._heard > len(self.prior):
            point = self.space.point(outcome.scenario)
            broken = None if outcome.error is not None else self.history.margins[-1] <= 0
            self._ledger.settle(point, int(self._terrain.cells(point[np.newaxis])[0]), broken)

    def propose(self) -> Floats | None:
        if self.rehearse is not None and self._hint is None:
            self._hint = Hint(self._terrain, Rehearsal(self._terrain, self.rehearse), self.rng)
            self._hint.rehearsal.survey(self.options.rehearsals, self.untried, self.rng)
        if len(self.history) - self._fitted_to > self._fitted_to // _RESULTS_PER_REFIT:
            self._learn()
        if self._shortlist is None or self._picks >= _PICKS_PER_SEARCH:
            self._shortlist, self._picks = self._search(), 0
        self._picks += 1
        spots, chance, _ = self._shortlist
        for row in np.argsort(-self._scores(self._shortlist), kind="stable"):
            if spots.points[row] in self.untried:
                self._ledger.open(
                    spots.points[row], Bet(spots.inputs[row], int(spots.cells[row]), chance[row])
                )
                return spots.points[row]
        self._shortlist = None
        return None

    def _learn(self) -> None:
        if self._hint:
            self._hint.judge(self.history, self._forecast)
        self._forecast.fit(self.history)
        if self._hint:
            self._hint.fit(self.history, self._forecast)
        self._fitted_to, self._shortlist = len(self.history), None

    def _search(self) -> _Shortlist:
        if not self._forecast.informed:
            # While all runs look alike, first try their opposites, and then spread out.
            count = _POOL_ROWS_SCORED // 4 if 1 < len(self.history) < _OPPOSITES else _BLIND_CANDIDATES
            shortlist = self._rated(self.untried.sample(self.rng, count))
        elif self.space.pool is not None:
            shortlist = self._rated(self.untried.sample(self.rng, _POOL_ROWS_SCORED))
        else:
            shortlist = self._bred()
        return shortlist if self._hint is None else self._rehearsed(self._hint, shortlist)

    def _bred(self) -> _Shortlist:
        """Random points and the neighbours of close runs, then children of the best among them."""
        runs, margins = self._forecast.runs, self.history.margins[self._forecast.rows]
        places = np.argsort(np.argsort(np.maximum(margins, 0) + self.rng.random(margins.shape) * 1e-12, 0), 0)
        closest = runs.points[np.argsort(places.min(axis=1))[: max(8, len(margins) // 3)]]
        strangers = self.space.sample(self.rng, _RANDOM_CANDIDATES)
        shortlist = self._rated(
            np.vstack([strangers, self._kept, varied(self.space, closest, _CHILDREN, self.rng)])
        )
        for _ in range(_ROUNDS):
            parents = self._best(shortlist, _PARENTS)
            shortlist = shortlist.joined(self._rated(varied(self.space, parents, _CHILDREN, self.rng)))
        self._kept = self._best(shortlist, _KEPT)
        expected = shortlist.chance * self._ledger.worth(shortlist.spots.cells)
        if expected.max() < _LITTLE_CHANCE and self.rng.random() < _WANDERING_SHARE:
            return self._rated(strangers[: 2 * _BLIND_CANDIDATES])
        return shortlist.joined(self._shuffled(self._best(shortlist, _PICKS_PER_SEARCH)))

    def _shuffled(self, parents: Floats) -> _Shortlist:
        """Twins with idle variables drawn anew, which win a close contest. A frozen variable teaches nothing."""
        twins = parents[self.rng.integers(len(parents), size=_TWINS)]
        shares = self.rng.choice([0.3, 0.6, 1.0], _TWINS)
        redrawn = self._forecast.idle & (self.rng.random(twins.shape) < shares[:, np.newaxis])
        anew = self.space.from_unit(self.rng.random(twins.shape), repaired=False)
        spots, chance, rate = self._rated(self.space.repair(np.where(redrawn, anew, twins)))
        return _Shortlist(spots, chance, rate * (1 + _SHUFFLE_BONUS * shares))

    def _rehearsed(self, hint: Hint, own: _Shortlist) -> _Shortlist:
        """The rehearsal's best points and the forecast's, with both opinions of each."""
        rehearsal = hint.rehearsal
        cells = self._terrain.cells(rehearsal.points)
        promise = np.nan_to_num(rehearsal.chances()) * self._ledger.worth(cells)
        order = np.argsort(-promise, kind="stable")[:_REHEARSED_SCORED]
        rows = np.union1d(order, best_of_cells(cells, promise, _REHEARSED_SCORED))
        count = min(1 + self.options.rehearsals // _SURVEY_RUNS_PER_NEWCOMER, _MOST_NEWCOMERS)
        fresh = self._best(own, count)
        if self.space.pool is None and len(order):
            parents = rehearsal.points[best_of_cells(cells, promise, _PARENTS)]
            fresh = np.vstack([fresh, varied(self.space, parents, count, self.rng)])
        elif self.space.size <= _POOL_ROWS_SCORED:
            rows = np.arange(len(cells))
        rows = np.union1d(rows, rehearsal.confirm(fresh))
        return self._rated(rehearsal.points[rows], rows)

    def _rated(self, points: Floats, rehearsed: NDArray[np.intp] | None = None) -> _Shortlist:
        spots = self._terrain.spots(points)
        chances, log_seconds = self._forecast.chances(spots), self._forecast.log_seconds(spots)
        chance = any_of(chances)
        if self._hint and rehearsed is not None:
            chance, hinted_log_seconds = self._hint.blend(spots, rehearsed, chance, log_seconds)
            log_seconds = hinted_log_seconds if self.options.per_second else log_seconds
        return _Shortlist(spots, chance, (chance + self._ledger.rarity() @ chances) * np.exp(-log_seconds))

    def _scores(self, shortlist: _Shortlist) -> Floats:
        scores = shortlist.rate * self._ledger.worth(shortlist.spots.cells)
        if bets := self._ledger.unanswered:
            # A long shot that is still running will settle its neighbours too.
            likeness = self._forecast.likeness(shortlist.spots.inputs, np.array([bet.inputs for bet in bets]))
            scores *= np.prod(1 - 0.9 * likeness * [1 - bet.chance for bet in bets], axis=1)
        return scores

    def _best(self, shortlist: _Shortlist, count: int) -> Floats:
        """The best points, mostly of different cells."""
        scores = shortlist.rate * self._ledger.worth(shortlist.spots.cells)
        scores[[point not in self.untried for point in shortlist.spots.points]] = 0.0
        overall = np.argsort(-scores, kind="stable")[: count // 4]
        return shortlist.spots.points[
            np.union1d(best_of_cells(shortlist.spots.cells, scores, count), overall)
        ]
