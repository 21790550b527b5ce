"""Failure pursuit (Watkins and Davalos): a genetic algorithm that breeds from an archive of all its tests."""

from bisect import insort
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...scenarios.geometry import distances, scaled
from ...scenarios.history import Rows
from ...scenarios.options import Options as BaseOptions
from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from ..base import PointGenerator
from ..variation import cross, mutate

_RIVALS_PER_PLACE = 4
_BREADTH_WHILE_MISSING, _BREADTH_OTHERWISE = 0.5, 0.1
# A child that misses counts a little toward its kind's share, or a fluke would draw the whole budget.
_WEIGHT_OF_A_MISS = 0.1
_PREFERENCE_FOR_RARE = 3
_ADAPTATION_STEP = 1.1
_SMALLEST_STEP, _LARGEST_STEP = 0.005, 0.25  # as shares of a range
_CROSSOVER_SHARES = (0.1, 0.6)

# Novelty is judged against a sample, so that a step costs the same however large the archive is.
_POINTS_COMPARED = 200
_NARROWEST = 0.01
_NEAR_MISSES_KEPT = 10
_TOURNAMENT = 3


class _Archive:
    """The tests that showed one kind of failure, or all tests."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._points = Rows(len(space.names))
        self._cells: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._points)

    def add(self, point: Floats) -> None:
        self._points.append(point)
        self._cells.add(self._space.cells(point[np.newaxis]).tobytes())

    def novelty(self, points: Floats, rng: np.random.Generator) -> Floats:
        """The mean distance to the three nearest archived points, other than the point itself."""
        archived = self._sample(_POINTS_COMPARED, rng)
        # The variables in which the archive is narrow are those that decide, and count most.
        weights = 1 / (scaled(self._space, archived).var(axis=0) + _NARROWEST**2)
        gaps = distances(
            self._space, points, archived, np.where(self._space.ordered, weights**2, weights.min() ** 2)
        )
        gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=1)[:, :3]
        return np.where(np.isfinite(gaps), gaps, 0.0).sum(axis=1) / max(gaps.shape[1], 1)

    def in_new_cell(self, points: Floats) -> Flags:
        return np.array([cell.tobytes() not in self._cells for cell in self._space.cells(points)])

    def parents(self, count: int, rng: np.random.Generator) -> Floats:
        """Winners of tournaments on novelty, so that the rim of a failure region breeds, not its crowded middle."""
        rivals = self._points.array[rng.integers(len(self), size=count * _TOURNAMENT)]
        winners = self.novelty(rivals, rng).reshape(count, _TOURNAMENT).argmax(axis=1)
        return rivals[np.arange(count) * _TOURNAMENT + winners]

    def _sample(self, count: int, rng: np.random.Generator) -> Floats:
        points = self._points.array
        return points if len(points) <= count else points[rng.integers(len(points), size=count)]


class _NearMisses:
    """The tests that came closest to a kind of failure. A measure that only says yes or no gives none."""

    def __init__(self) -> None:
        self._closest: list[tuple[float, Floats]] = []
        self._widest = -np.inf

    def add(self, point: Floats, margin: float) -> None:
        self._widest = max(self._widest, margin)
        if len(self._closest) < _NEAR_MISSES_KEPT or margin < self._closest[-1][0]:
            insort(self._closest, (margin, point), key=lambda entry: entry[0])
            del self._closest[_NEAR_MISSES_KEPT:]

    def __bool__(self) -> bool:
        return bool(self._closest) and self._closest[0][0] < self._widest

    def parents(self, count: int, rng: np.random.Generator) -> Floats:
        ranks = rng.integers(len(self._closest), size=(count, _TOURNAMENT)).min(axis=1)
        return np.array([self._closest[rank][1] for rank in ranks])


class _Child(NamedTuple):
    point: Floats
    kind: int | None = None  # what it was bred for
    crossed: bool = False


class FailurePursuit(PointGenerator):
    """Each targeted requirement is a kind of failure.

    A generation's places go to breadth (the most novel newcomers, above all while a kind is missing) or
    to depth (children of one kind's failures, above all of the rarest).
    """

    class Options(BaseOptions):
        population: int = Field(default=60, ge=1, le=10_000)
        #: Without it all failures are one kind, and the commonest crowds out the others.
        breadth_and_depth: bool = True

    def prepare(self) -> None:
        #: How much each kind is wanted.
        self.severities = self.kind_severities()
        kinds = len(self.severities)
        self._all = _Archive(self.space)
        self._kinds = [_Archive(self.space) for _ in range(kinds)]
        self._near_misses = [_NearMisses() for _ in range(kinds)]
        self._misses = np.zeros(kinds)
        self._lowest_rate = min(0.5, 1 / len(self.space.names))
        self._mutation_rates = np.full(kinds, min(3 * self._lowest_rate, 0.5))
        self._crossover_shares = np.full(kinds, 0.3)
        self._generation: deque[_Child] = deque()
        self._running: dict[bytes, _Child] = {}

    def kind_severities(self) -> Floats:
        return np.ones(len(self.space.targets) if self.options.breadth_and_depth else 1)

    def kind_margins(self, point: Floats, margins: Floats) -> Floats:
        """How far a test was from showing each kind, given its margins to the targeted requirements."""
        return margins if self.options.breadth_and_depth else np.fmin.reduce(margins, keepdims=True)

    def breadth_share(self, counts: NDArray[np.intp]) -> float:
        """From the number of failures of each kind."""
        return _BREADTH_OTHERWISE if counts.all() else _BREADTH_WHILE_MISSING

    def keep_only(self, kind: int, points: Floats) -> None:
        """Replace a kind's archive, where some of its tests have turned out to be of another."""
        self._kinds[kind] = _Archive(self.space)
        for point in points:
            self._kinds[kind].add(point)

    def taken(self, point: Floats) -> None:
        self._all.add(point)

    def heard(self, point: Floats, outcome: Outcome) -> None:
        if outcome.error is not None:
            return
        margins = self.kind_margins(point, self.history.margins[-1])
        for kind, margin in enumerate(margins.tolist()):
            if margin <= 0:
                self._kinds[kind].add(point)
            elif margin > 0 and not len(self._kinds[kind]):
                self._near_misses[kind].add(point, margin)
        child = self._running.pop(point.tobytes(), None)
        if child and child.kind is not None:
            self._adapt(child.kind, child.crossed, hit=bool(margins[child.kind] <= 0))

    def _adapt(self, kind: int, crossed: bool, hit: bool) -> None:
        """Make an operator bolder after a hit and more careful after a miss, until half of its children fail."""
        factor = _ADAPTATION_STEP ** (1 if hit else -1)
        if crossed:
            self._crossover_shares[kind] = np.clip(self._crossover_shares[kind] * factor, *_CROSSOVER_SHARES)
        else:
            self._mutation_rates[kind] = np.clip(self._mutation_rates[kind] * factor, self._lowest_rate, 1.0)
        self._misses[kind] += not hit

    def propose(self) -> Floats | None:
        if not self._generation and len(self._all):
            self._breed()
        while self._generation:
            child = self._generation.popleft()
            point = self.untried.nearest(child.point[np.newaxis])[0]
            if point in self.untried:
                self._running[point.tobytes()] = child
                return point
        return None

    def _breed(self) -> None:
        # Generations start small, so that a budget of a dozen tests still learns from its results.
        places = min(max(len(self.history) // 20, 1), self.options.population)
        counts = np.array([len(archive) for archive in self._kinds])
        found = counts > 0
        breadth = int(self.rng.binomial(places, self.breadth_share(counts))) if found.any() else places
        generation = [_Child(point) for point in self._newcomers(breadth, np.flatnonzero(~found))]
        if breadth < places:
            need = (
                found
                * (self.severities / (1 + counts + _WEIGHT_OF_A_MISS * self._misses)) ** _PREFERENCE_FOR_RARE
            )
            for kind, share in enumerate(self.rng.multinomial(places - breadth, need / need.sum()).tolist()):
                generation += self._descendants(share, kind)
        self._generation.extend(generation[position] for position in self.rng.permutation(places))

    def _newcomers(self, count: int, missing: NDArray[np.intp]) -> list[Floats]:
        """Novel points; half of them children of near misses, where a missing kind has any."""
        leads = [self._near_misses[kind] for kind in missing if self._near_misses[kind]]
        points = []
        for _ in range(int(self.rng.binomial(count, 0.5)) if leads else 0):
            parents = leads[self.rng.integers(len(leads))].parents(2, self.rng)
            points.append(self._children(parents[:1], parents[1:], min(3 * self._lowest_rate, 0.5))[0])
        if rest := count - len(points):
            rivals = self.space.sample(self.rng, rest * _RIVALS_PER_PLACE)
            points += list(_winners(rivals, self._all.novelty(rivals, self.rng)))
        return points

    def _descendants(self, count: int, kind: int) -> list[_Child]:
        if not count:
            return []
        archive = self._kinds[kind]
        first, second = np.split(archive.parents(2 * count, self.rng), 2)
        crossed = self.rng.random(count) < self._crossover_shares[kind]
        second = np.where(crossed[:, np.newaxis], second, first)
        rates = np.where(crossed, self._lowest_rate, self._mutation_rates[kind])[:, np.newaxis]
        rivals = self._children(
            *(np.repeat(part, _RIVALS_PER_PLACE, axis=0) for part in (first, second, rates))
        )
        # A failure in a cell that is already known is a near copy, and adds little. Among the others
        # chance decides: always taking the farthest would drive children out of the region.
        fitness = 2.0 * np.array([point in self.untried for point in rivals]) + archive.in_new_cell(rivals)
        return [
            _Child(point, kind, bool(mated))
            for point, mated in zip(_winners(rivals, fitness), crossed, strict=True)
        ]

    def _children(self, first: Floats, second: Floats, rate: float | Floats) -> Floats:
        # Steps of many sizes, since a failure region may be of any.
        steps = _SMALLEST_STEP * (_LARGEST_STEP / _SMALLEST_STEP) ** self.rng.random(first.shape)
        children = mutate(
            self.space, cross(self.space, first, second, self.rng)[0], rate / 2, self.rng, steps
        )
        # Steps alone would leave a family alike in its idle variables, which then look like causes.
        redrawn = self.rng.random(children.shape) < rate / 2
        varied = self.space.repair(np.where(redrawn, self.space.sample(self.rng, len(children)), children))
        return self.space.allowed_near(varied, children)


def _winners(rivals: Floats, fitness: Floats) -> Floats:
    best = fitness.reshape(-1, _RIVALS_PER_PLACE).argmax(axis=1)
    return rivals[np.arange(len(best)) * _RIVALS_PER_PLACE + best]
