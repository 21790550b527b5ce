"""`scout`: the test with the most new distinct failures to expect per second."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...scenarios.options import Options as BaseOptions
from ...scenarios.outcome import Outcome
from ...scenarios.variables import Flags, Floats
from ..base import PointGenerator
from ..variation import varied
from .features import EncodedPoints, Features, best_of_cells
from .forecast import Forecast, any_of
from .rehearsal import Hint, Rehearsal

_POOL_ROWS_SCORED = 1000
_RANDOM_CANDIDATES, _BLIND_CANDIDATES = 160, 12
_CHILDREN, _ROUNDS, _PARENTS, _KEPT = 120, 2, 16, 40
_COPIES, _SHUFFLE_BONUS = 60, 0.1
_RUNS_FAR_APART = 5
_PICKS_PER_SEARCH = 8
_REHEARSED_SCORED = 400
# Each search rehearses a few new points, and fewer where rehearsals are slow.
_MOST_NEWCOMERS, _SURVEY_RUNS_PER_NEWCOMER = 8, 250
# Up to this many results, each one is learnt before the next choice.
_RESULTS_PER_REFIT = 250
# Below this best chance, a share of the tests is random: the model would try only the corners.
_LITTLE_CHANCE, _RANDOM_SHARE = 0.15, 0.4

_FOUND_WORTH = 1e-3  # of another failure in a cell that has one
# A cell that keeps passing is harder than the model thinks.
_PASS_DISCOUNT = 0.8
_MOST_REMEMBERED = 64


class _Shortlist(NamedTuple):
    encoded: EncodedPoints
    chance: Floats
    #: What each would yield per second, were its cell new.
    rate: Floats

    def joined(self, other: "_Shortlist") -> "_Shortlist":
        numbers = np.concatenate([self[1:], other[1:]], axis=1)
        return _Shortlist(self.encoded.joined(other.encoded), *numbers)


class PendingTest(NamedTuple):
    """A test that was chosen, and what was expected of it."""

    inputs: Floats
    cell: int
    chance: float


class Ledger:
    """What one more failure is worth, given those that were found and the tests that are still running."""

    def __init__(self, targets: int) -> None:
        self._passes: Counter[int] = Counter()
        self._found: set[int] = set()
        self._running: dict[bytes, PendingTest] = {}
        # No model learns from an error, so without these the next choice would be a near copy of it.
        self._errors: deque[PendingTest] = deque(maxlen=_MOST_REMEMBERED)
        self._breaches = np.zeros(targets)

    def open(self, point: Floats, test: PendingTest) -> None:
        self._running[point.tobytes()] = test

    def settle(self, point: Floats, cell: int, broken: Flags | None) -> None:
        """`broken` has a flag for each targeted requirement, and is None after an error."""
        test = self._running.pop(point.tobytes(), None)
        if broken is None:
            self._errors.extend([test._replace(chance=0.5)] if test else [])
        elif broken.any():
            self._found.add(cell)
            self._breaches += broken
        else:
            self._passes[cell] += 1

    @property
    def unanswered(self) -> list[PendingTest]:
        return [*self._errors, *list(self._running.values())[-_MOST_REMEMBERED:]]

    def worth(self, cells: NDArray[np.int64]) -> Floats:
        """The chance, roughly, that a failure in each cell is a new one."""
        still_new: dict[int, float] = {}
        for test in (*self._errors, *self._running.values()):
            still_new[test.cell] = still_new.get(test.cell, 1.0) * max(1 - test.chance, _FOUND_WORTH)
        return np.array(
            [
                (_FOUND_WORTH if cell in self._found else 1.0)
                * (_PASS_DISCOUNT ** self._passes.get(cell, 0) + 1e-6)
                * still_new.get(cell, 1.0)
                for cell in cells.tolist()
            ]
        )

    def rarity(self) -> Floats:
        """The extra worth of breaking each requirement: the further it trails the most broken one, the more."""
        return np.sqrt((1 + self._breaches.max()) / (1 + self._breaches)) - 1


class Scout(PointGenerator):
    class Options(BaseOptions):
        per_second: bool = True
        rehearsals: int = Field(default=5000, ge=16, le=1_000_000)

    def prepare(self) -> None:
        self._features = Features(self.space)
        self._forecast = Forecast(self._features, self.rng, self.options.per_second)
        self._ledger = Ledger(len(self.space.targets))
        self._hint: Hint | None = None
        self._shortlist: _Shortlist | None = None
        self._kept = self.space.encode([])
        self._outcomes = self._fitted_to = self._picks = 0

    def heard(self, point: Floats, outcome: Outcome) -> None:
        self._outcomes += 1
        # The prior is never counted, so a cell that failed there is still to be found.
        if self._outcomes > len(self.prior):
            broken = None if outcome.error is not None else self.history.margins[-1] <= 0
            self._ledger.settle(point, int(self._features.cells(point[np.newaxis])[0]), broken)

    def propose(self) -> Floats | None:
        if self.rehearse is not None and self._hint is None:
            rehearsal = Rehearsal(self._features, self.rehearse)
            self._hint = Hint(self._features, rehearsal, self.rng, self.options.per_second)
            rehearsal.survey(self.options.rehearsals, self.untried, self.rng)
        if len(self.history) - self._fitted_to > self._fitted_to // _RESULTS_PER_REFIT:
            self._learn()
        if self._shortlist is None or self._picks >= _PICKS_PER_SEARCH:
            self._shortlist, self._picks = self._search(), 0
        self._picks += 1
        encoded, chance, _ = self._shortlist
        for row in np.argsort(-self._scores(self._shortlist), kind="stable"):
            if (point := encoded.points[row]) in self.untried:
                self._ledger.open(
                    point, PendingTest(encoded.inputs[row], int(encoded.cells[row]), chance[row])
                )
                return point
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
        runs, margins = self._forecast.runs, self.history.margins[self._forecast.rows]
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
        redrawn = self._forecast.idle & (self.rng.random(copies.shape) < shares[:, np.newaxis])
        anew = self.space.from_unit(self.rng.random(copies.shape), repaired=False)
        encoded, chance, rate = self._rated(self.space.repair(np.where(redrawn, anew, copies)))
        return _Shortlist(encoded, chance, rate * (1 + _SHUFFLE_BONUS * shares))

    def _rehearsed(self, hint: Hint, own: _Shortlist) -> _Shortlist:
        """The rehearsal's best points and the forecast's, with both opinions of each."""
        rehearsal = hint.rehearsal
        cells = self._features.cells(rehearsal.points)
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
        encoded = self._features.encode(points)
        chances, log_seconds = self._forecast.chances(encoded), self._forecast.log_seconds(encoded)
        chance = any_of(chances)
        if self._hint and rehearsed is not None:
            chance, log_seconds = self._hint.blend(encoded, rehearsed, chance, log_seconds)
        return _Shortlist(encoded, chance, (chance + self._ledger.rarity() @ chances) * np.exp(-log_seconds))

    def _scores(self, shortlist: _Shortlist) -> Floats:
        scores = shortlist.rate * self._ledger.worth(shortlist.encoded.cells)
        if pending := self._ledger.unanswered:
            # A running test that will probably pass says the same of similar points, so those score less.
            inputs = np.array([test.inputs for test in pending])
            similarity = self._forecast.similarity(shortlist.encoded.inputs, inputs)
            scores *= np.prod(1 - 0.9 * similarity * [1 - test.chance for test in pending], axis=1)
        return scores

    def _best(self, shortlist: _Shortlist, count: int) -> Floats:
        """The best points, mostly of different cells."""
        points, _, cells = shortlist.encoded
        scores = shortlist.rate * self._ledger.worth(cells)
        scores[[point not in self.untried for point in points]] = 0.0
        overall = np.argsort(-scores, kind="stable")[: count // 4]
        return points[np.union1d(best_of_cells(cells, scores, count), overall)]
