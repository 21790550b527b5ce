"""The test with the most failures in new cells to expect per second, by the forecast and any rehearsal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...scenarios.history import History
from ...scenarios.plugin import Rehearse
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats
from ..variation import varied
from .features import EncodedPoints, Features, best_of_cells
from .forecast import Forecast, any_of, is_stale
from .ledger import Ledger
from .rehearsal import Hint, Rehearsal

#: From points and their chances of breaking each requirement, a factor on what each point is worth.
Weigh = Callable[[EncodedPoints, Floats], Floats]

_POOL_ROWS_SCORED = 1000
_RANDOM_CANDIDATES, _BLIND_CANDIDATES = 160, 12
_CHILDREN, _ROUNDS, _PARENTS, _KEPT = 120, 2, 16, 40
_COPIES, _SHUFFLE_BONUS = 60, 0.1
_RUNS_FAR_APART = 5
_PICKS_PER_SEARCH = 8
_REHEARSED_SCORED = 400
# Each search rehearses a few new points, and fewer where rehearsals are slow.
_MOST_NEWCOMERS, _SURVEY_RUNS_PER_NEWCOMER = 8, 250
# Below this best chance, a share of the tests is random: the model would try only the corners.
_LITTLE_CHANCE, _RANDOM_SHARE = 0.15, 0.4


class _Shortlist(NamedTuple):
    encoded: EncodedPoints
    chance: Floats
    #: What each would yield per second, were its cell new.
    rate: Floats

    def joined(self, other: "_Shortlist") -> "_Shortlist":
        numbers = np.concatenate([self[1:], other[1:]], axis=1)
        return _Shortlist(self.encoded.joined(other.encoded), *numbers)


class Pursuit:
    def __init__(
        self,
        features: Features,
        history: History,
        untried: Untried,
        ledger: Ledger,
        rng: np.random.Generator,
        timed: bool,
    ) -> None:
        self.space, self.history, self.untried, self.rng = features.space, history, untried, rng
        self._features, self._ledger, self._timed = features, ledger, timed
        self.forecast = Forecast(features, rng, timed)
        self._hint: Hint | None = None
        self._shortlists: dict[Weigh, tuple[_Shortlist, int]] = {}  # each with the picks that it has left
        self._kept = self.space.encode([])
        self._fitted_to = self._rehearsals = 0

    @property
    def is_guided(self) -> bool:
        """Whether there is a rehearsal that the real runs have not belied."""
        return self._hint is not None and self._hint.is_trusted

    def rehearse(self, rehearse: Rehearse, runs: int) -> None:
        rehearsal, self._rehearsals = Rehearsal(self._features, rehearse), runs
        self._hint = Hint(self._features, rehearsal, self.rng, self._timed)
        rehearsal.survey(runs, self.untried, self.rng)

    def choose(self, weigh: Weigh) -> tuple[Floats, float] | None:
        """An untried point, and its chance of failing."""
        if is_stale(self._fitted_to, len(self.history)):
            self._learn()
        self._weigh = weigh
        if weigh not in self._shortlists:
            self._shortlists[weigh] = self._search(), _PICKS_PER_SEARCH
        shortlist, picks = self._shortlists.pop(weigh)
        for row in np.argsort(-self._scores(shortlist), kind="stable"):
            if (point := shortlist.encoded.points[row]) in self.untried:
                if picks > 1:
                    self._shortlists[weigh] = shortlist, picks - 1
                return point, shortlist.chance[row]
        return None

    def _learn(self) -> None:
        if self._hint:
            self._hint.judge(self.history, self.forecast)
        self.forecast.fit(self.history)
        if self._hint:
            self._hint.fit(self.history, self.forecast)
        self._fitted_to, self._shortlists = len(self.history), {}

    def _search(self) -> _Shortlist:
        if not self.forecast.informed:
            # While all runs look alike: first the farthest of many points, then of few, which spreads out.
            count = _POOL_ROWS_SCORED // 4 if 1 < len(self.history) < _RUNS_FAR_APART else _BLIND_CANDIDATES
            shortlist = self._rated(self.untried.sample(self.rng, count))
        elif self.space.pool is not None:
            shortlist = self._rated(self.untried.sample(self.rng, _POOL_ROWS_SCORED))
        else:
            shortlist = self._bred()
        return shortlist if self._hint is None else self._rehearsed(self._hint, shortlist)

    def _bred(self) -> _Shortlist:
        """Random points and the neighbours of close runs, then children of the best among them."""
        runs, margins = self.forecast.runs, self.history.margins[self.forecast.rows]
        ranks = np.argsort(np.argsort(np.maximum(margins, 0) + self.rng.random(margins.shape) * 1e-12, 0), 0)
        closest = runs.points[np.argsort(ranks.min(axis=1))[: max(8, len(margins) // 3)]]
        randoms = self.space.sample(self.rng, _RANDOM_CANDIDATES)
        shortlist = self._rated(
            np.vstack([randoms, self._kept, varied(self.space, closest, _CHILDREN, self.rng)])
        )
        for _ in range(_ROUNDS):
            parents = self._best(shortlist, _PARENTS)
            shortlist = shortlist.joined(self._rated(varied(self.space, parents, _CHILDREN, self.rng)))
        self._kept = self._best(shortlist, _KEPT)
        expected = shortlist.chance * self._ledger.worth(shortlist.encoded.cells)
        if expected.max() < _LITTLE_CHANCE and self.rng.random() < _RANDOM_SHARE:
            return self._rated(randoms[: 2 * _BLIND_CANDIDATES])
        return shortlist.joined(self._shuffled(self._best(shortlist, _PICKS_PER_SEARCH)))

    def _shuffled(self, parents: Floats) -> _Shortlist:
        """Copies with idle variables drawn anew. They get a bonus: a variable that never varies teaches nothing."""
        copies = parents[self.rng.integers(len(parents), size=_COPIES)]
        shares = self.rng.choice([0.3, 0.6, 1.0], _COPIES)
        redrawn = self.forecast.idle & (self.rng.random(copies.shape) < shares[:, np.newaxis])
        anew = self.space.from_unit(self.rng.random(copies.shape), repaired=False)
        copies = self.space.allowed_near(self.space.repair(np.where(redrawn, anew, copies)))
        encoded, chance, rate = self._rated(copies)
        return _Shortlist(encoded, chance, rate * (1 + _SHUFFLE_BONUS * shares))

    def _rehearsed(self, hint: Hint, own: _Shortlist) -> _Shortlist:
        """The rehearsal's best points and the forecast's, with both opinions of each."""
        rehearsal = hint.rehearsal
        cells = self._features.cells(rehearsal.points)
        promise = np.nan_to_num(rehearsal.chances()) * self._ledger.worth(cells)
        order = np.argsort(-promise, kind="stable")[:_REHEARSED_SCORED]
        rows = np.union1d(order, best_of_cells(cells, promise, _REHEARSED_SCORED))
        count = min(1 + self._rehearsals // _SURVEY_RUNS_PER_NEWCOMER, _MOST_NEWCOMERS)
        fresh = self._best(own, count)
        if self.space.pool is None and len(order):
            parents = rehearsal.points[best_of_cells(cells, promise, _PARENTS)]
            fresh = np.vstack([fresh, varied(self.space, parents, count, self.rng)])
        elif self.space.size <= _POOL_ROWS_SCORED:
            rows = np.arange(len(cells))
        rows = np.union1d(rows, rehearsal.confirm(fresh))
        return self._rated(rehearsal.points[rows], rows)

    def _rated(self, points: Floats, rehearsed: NDArray[np.intp] | None = None) -> _Shortlist:
        encoded = self._features.encode(points)
        chances, log_seconds = self.forecast.chances(encoded), self.forecast.log_seconds(encoded)
        chance = any_of(chances)
        if self._hint and rehearsed is not None:
            chance, log_seconds = self._hint.blend(encoded, rehearsed, chance, log_seconds)
        rate = (chance + self._ledger.rarity() @ chances) * np.exp(-log_seconds)
        rate *= [point in self.untried for point in points]
        return _Shortlist(encoded, chance, rate * self._weigh(encoded, chances))

    def _scores(self, shortlist: _Shortlist) -> Floats:
        scores = shortlist.rate * self._ledger.worth(shortlist.encoded.cells)
        if pending := self._ledger.unanswered:
            # A running test that will probably pass says the same of similar points, so those score less.
            inputs = np.array([test.inputs for test in pending])
            similarity = self.forecast.similarity(shortlist.encoded.inputs, inputs)
            scores *= np.prod(1 - 0.9 * similarity * [1 - test.chance for test in pending], axis=1)
        return scores

    def _best(self, shortlist: _Shortlist, count: int) -> Floats:
        """The best points, mostly of different cells."""
        points, _, cells = shortlist.encoded
        scores = shortlist.rate * self._ledger.worth(cells)
        overall = np.argsort(-scores, kind="stable")[: count // 4]
        return points[np.union1d(best_of_cells(cells, scores, count), overall)]
