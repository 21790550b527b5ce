"""The search for the smallest changes that make a failing test pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from ..effects.dataset import rounded
from .counterfactuals import Counterfactuals
from .trials import BudgetSpentError, Trials

Holds = Callable[[Floats], bool]

_MOST_FIXES = 6
_MOST_FIXES_FROM_A_POOL = 3
_PRICE_OF_A_CHANGE = 0.4
_LIKELY = 0.5
_MISSES_BETWEEN_FITS = 10
_MISSES_AFTER_SINGLE_CHANGES = 12
_RANDOM_SCENARIOS = 200
_SHARE_FOR_SINGLE_CHANGES = 0.6
_MOST_RUNS_PER_HALVING = 4
_MOST_HALVINGS = 8
_GAIN = 0.1  # in sturdiness, that is worth a larger change


class FixSearch:
    """Every step leaves `found` valid, because the budget may end at any run."""

    def __init__(self, model: Counterfactuals, trials: Trials, seed: int) -> None:
        self._model, self._trials, self._space = model, trials, model.space
        self._rng = np.random.default_rng(seed)
        #: The verified fixes.
        self.found: list[Floats] = []
        self._misses = 0
        self._proposals = model.proposals()

    def take_up_earlier(self, verified: Sequence[Floats]) -> None:
        """What was `verified` stands until a run refutes it, and gets one more. What else has passed may join it."""
        trials, standing = self._trials, {point.tobytes() for point in verified}

        def order(point: Floats) -> tuple[object, ...]:
            is_short = trials.tally(point).runs < trials.repeats
            return point.tobytes() not in standing, is_short, self._model.size(point)[0], self.rank(point)

        passed = [tally.point for tally in trials.tallies.values() if tally.passes > 1 and not tally.failures]
        for point in sorted(passed, key=order):
            with suppress(BudgetSpentError):
                if self.is_new(point[np.newaxis])[0] and (
                    point.tobytes() in standing or trials.passes(point)
                ):
                    self.found.append(point)
                    self._drop_larger()
        with suppress(BudgetSpentError):
            for point in sorted(self.found, key=lambda point: trials.tally(point).runs):
                trials.passes(point, trials.tally(point).runs + 1)
        self._drop_refuted()

    def rank(self, point: Floats) -> tuple[bool, int, float]:
        """A sturdy fix comes before a narrow one, and then a small one before a large one."""
        return self._sturdiness(point) < 1, *self._model.size(point)

    def search(self) -> None:
        with suppress(BudgetSpentError):
            for point in self._from_the_pool() if self._space.pool is not None else self._candidates():
                if self._trials.passes(point):
                    self._accept(point)
                elif self._space.pool is None:
                    self._missed()

    def shorten(self) -> None:
        """Bring each fix's numbers as near to the test's own as leaves it sturdy, and check it with fresh seeds."""
        with suppress(BudgetSpentError):
            for position in range(len(self.found)):
                for column in np.flatnonzero(self._changed(self.found[position]) & self._space.ordered):
                    if self._space.pool is None:
                        self._strengthen(position, int(column))
                        self._shorten(position, int(column))
            # The rig may have turned out flaky after a fix was accepted.
            for point in self.found:
                self._trials.passes(point)
        self._drop_refuted()

    def is_new(self, points: Floats) -> Flags:
        """Which points do not merely add to the variables of a verified fix."""
        changed = self._model.changed(points)
        new = changed.any(axis=1)
        for fix in self.found:
            new &= ~changed[:, self._changed(fix)].all(axis=1)
        return np.asarray(new)

    def _changed(self, point: Floats) -> Flags:
        return np.asarray(self._model.changed(point[np.newaxis])[0])

    def _sturdiness(self, point: Floats) -> float:
        """1 where its runs kept a sturdy margin to every requirement, and less where they did not."""
        sturdy, margins = self._model.sturdy, self._trials.margins(point)
        return min([1.0, *(margin / sturdy[name] for name, margin in margins.items() if sturdy[name])])

    def _drop_refuted(self) -> None:
        self.found = [point for point in self.found if not self._trials.tally(point).failures]

    def _candidates(self) -> Iterator[Floats]:
        trials = self._trials
        if trials.ample:
            last = trials.runs_left() - _SHARE_FOR_SINGLE_CHANGES * (trials.runs_left() - trials.reserve)
            while trials.runs_left() > last and (point := self._best(most_changes=1)) is not None:
                yield point
        restarts, before = self._restarts(), self._misses
        while len(self.found) < _MOST_FIXES:
            point, misses = self._best(), self._misses - before
            likely = point is not None and self._model.chance_to_pass(point[np.newaxis])[0] >= _LIKELY
            if self.found and (not likely or misses >= _MISSES_AFTER_SINGLE_CHANGES):
                return
            # Where the model is at a loss, any passing scenario will do to start from.
            if point is None or (not likely and misses % 3 == 2):
                point = next(restarts, point)
            if point is None:
                return
            yield point

    def _best(self, most_changes: float = np.inf) -> Floats | None:
        points = self._proposals
        sizes = self._model.changed(points).sum(axis=1)
        untried = np.array([point.tobytes() not in self._trials.tallies for point in points], dtype=bool)
        open_ = untried & self.is_new(points) & (sizes <= most_changes)
        if not open_.any() or len(self.found) >= _MOST_FIXES:
            return None
        scores = self._model.promise(points[open_]) * _PRICE_OF_A_CHANGE ** sizes[open_]
        return np.asarray(points[open_][scores.argmax()])

    def _restarts(self) -> Iterator[Floats]:
        """The earlier passes that differ least, and then scenarios at random."""
        known = self._model.passing
        nearest = known[np.argsort(self._model.changed(known).sum(axis=1), kind="stable")[:_RANDOM_SCENARIOS]]
        for restart in chain(nearest, self._space.sample(self._rng, _RANDOM_SCENARIOS)):
            point = self._model.original.copy()
            point[self._model.free] = restart[self._model.free]
            point = self._space.repair(point[np.newaxis])[0]
            if point.tobytes() not in self._trials.tallies and not self._space.breach(point):
                yield point

    def _from_the_pool(self) -> Iterator[Floats]:
        pool = self._space.enumerate()
        sizes, promise = self._model.changed(pool).sum(axis=1), self._model.promise(pool)
        order = np.lexsort((-promise, sizes if self._trials.ample else -promise * _PRICE_OF_A_CHANGE**sizes))
        for row in order:
            smallest = min((self._changed(fix).sum() for fix in self.found), default=np.inf)
            if len(self.found) == _MOST_FIXES_FROM_A_POOL:
                return
            if sizes[row] <= smallest + 1 and self.is_new(pool[[row]])[0]:
                yield pool[row]

    def _missed(self) -> None:
        self._misses += 1
        if not self._trials.ample or self._misses % _MISSES_BETWEEN_FITS == 0:
            self._model.learn(
                outcome for tally in self._trials.tallies.values() for outcome in tally.outcomes
            )
            self._proposals = self._model.proposals()

    def _accept(self, point: Floats) -> None:
        self.found.append(point)
        columns = np.flatnonzero(self._changed(point))
        if len(columns) > 1 and self._space.pool is None:
            undone = np.repeat(point[np.newaxis], len(columns), axis=0)
            undone[np.arange(len(columns)), columns] = self._model.original[columns]
            idle_first = columns[np.argsort(-self._model.promise(self._space.repair(undone)), kind="stable")]
            # An inactive variable keeps the test's value, in case it becomes active again.
            wanted = np.where(self._changed(point), point, self._model.original)
            for smaller in fewer_variables(
                self._space, self._model.original, wanted, idle_first.tolist(), self._trials.passes
            ):
                self.found[-1] = smaller
        self._drop_larger()

    def _drop_larger(self) -> None:
        """Those that only add to the variables of the latest fix."""
        latest = self._changed(self.found[-1])
        self.found[:-1] = [fix for fix in self.found[:-1] if not self._changed(fix)[latest].all()]

    def _strengthen(self, position: int, column: int) -> None:
        """Takes a narrow fix further the way that it went: half way to the variable's end, or all the way."""
        point, variable = self.found[position], self._space.variables[column]
        end = variable.high if point[column] > self._model.original[column] else variable.low
        for code in (rounded(variable, (point[column] + end) / 2, 3), end):
            moved, so_far = point.copy(), self._sturdiness(self.found[position])
            moved[column] = code
            moved = self._space.repair(moved[np.newaxis])[0]
            is_open = so_far < 1 and (self._changed(moved) == self._changed(point)).all()
            if is_open and all(
                self._holds(moved, runs, so_far + _GAIN) for runs in (1, self._trials.repeats)
            ):
                self.found[position] = moved

    def _holds(self, point: Floats, times: int, sturdiness: float) -> bool:
        return self._trials.passes(point, times) and self._sturdiness(point) >= min(sturdiness, 1.0)

    def _shorten(self, position: int, column: int) -> None:
        trials, point = self._trials, self.found[position]
        sturdiness = self._sturdiness(point)

        def seems_to_pass(moved: Floats) -> bool:
            # Runs must be left to check the result.
            if (
                trials.runs_left() - trials.reserve <= trials.repeats
                or (self._changed(moved) > self._changed(point)).any()
            ):
                return False
            times = min(trials.repeats, _MOST_RUNS_PER_HALVING) if trials.flaky else 1
            return self._holds(moved, times, sturdiness)

        steps = list(_smaller_steps(self._space, self._model.original, point, column, seems_to_pass))
        for step in reversed(steps):
            if self._holds(step, trials.repeats + trials.tally(step).runs * trials.flaky, sturdiness):
                self.found[position] = step
                return


def fewer_variables(
    space: Space, base: Floats, point: Floats, columns: Sequence[int], holds: Holds, idle: int = 0
) -> Iterator[Floats]:
    """Delta debugging: points of which `holds` is true, each with more of `columns` put back to `base`.

    Put the columns that are least likely to matter first. The first `idle` of them are tried in one go.
    """
    wanted, waiting, stuck = point.copy(), [list(columns[:idle]), list(columns[idle:])], list[int]()
    while waiting:
        chunk = waiting.pop(0)
        tried = wanted.copy()
        tried[chunk] = base[chunk]
        if chunk and holds(repaired := space.repair(tried[None])[0]):
            wanted = tried
            yield repaired
            # What was needed before may not be any more.
            waiting += [[column] for column in stuck]
            stuck = []
        elif len(chunk) > 1:
            waiting[:0] = [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
        else:
            stuck += chunk


def _smaller_steps(space: Space, base: Floats, point: Floats, column: int, holds: Holds) -> Iterator[Floats]:
    """Points of which `holds` is true, ever nearer to `base` in one variable: by bisection, on each side of it."""
    variable, start = space.variables[column], float(base[column])

    def at(code: float) -> Floats:
        moved = point.copy()
        moved[column] = code
        return space.repair(moved[None])[0]

    def halving(good: float) -> Iterator[float]:
        bad = start
        for _ in range(_MOST_HALVINGS):
            middle = rounded(variable, (good + bad) / 2, 3)
            if not min(good, bad) < middle < max(good, bad):
                return
            if holds(at(middle)):
                yield (good := middle)
            else:
                bad = middle

    nearest = float(point[column])
    for code in halving(nearest):
        nearest = code
        yield at(code)
    mirrored = rounded(variable, min(max(2 * start - nearest, variable.low), variable.high), 3)
    if (mirrored - start) * (nearest - start) < 0 and holds(at(mirrored)):
        yield from (
            at(code)
            for code in chain([mirrored], halving(mirrored))
            if abs(code - start) < abs(nearest - start)
        )
