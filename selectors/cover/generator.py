"""`cover`: every allowed pair of bins, or every triple, in as few tests as it can."""

from collections import deque
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from ...scenarios import limits
from ...scenarios.allowed_bins import AllowedBins
from ...scenarios.bins import Bins, Combinations, Integers, column_sets
from ...scenarios.errors import InputError
from ...scenarios.options import Options as BaseOptions
from ...scenarios.outcome import Outcome
from ...scenarios.variables import Flags, Floats, Scenario
from ..base import PointGenerator
from .planner import Planner
from .rows import Drafter

# After so many tests without a verdict, a combination gets a test of its own, and then it is given up.
_MISSES_UNTIL_ALONE, _MOST_MISSES = 2, 4
_OWN_DRAWS, _BASES_COMPARED = 256, 32
_PATIENCE = 5  # a report must be quick, but a plan must miss nothing


class Cover(PointGenerator):
    """A combination counts once a test of this session that has it gave a verdict."""

    class Options(BaseOptions):
        strength: Literal[2, 3] = 2
        #: Whether to cover everything again with other tests, for as long as the budget lasts.
        again: bool = False
        effort: float = Field(default=1.0, ge=0, le=1000)

    def prepare(self) -> None:
        self._bins, self._seed = Bins(self.space), self.next_seed()
        self._combinations = Combinations(self._bins, self._sets())
        self._planned: deque[Floats] = deque()
        self._running: dict[bytes, Integers] = {}
        self._judged: list[Floats] = []
        self._asked = 0
        # By key: the tests that have it and gave a verdict or still run, and those that gave none.
        self._hits, self._misses = np.zeros((2, self._combinations.size + 1), dtype=np.int32)

    def ask(self, n: int) -> list[Scenario]:
        scenarios: list[Scenario] = []
        while len(scenarios) < n and (point := self.propose()) is not None:
            self._take(point)
            self._running[point.tobytes()] = keys = self._keys(point)
            self._hits[keys] += 1
            self._asked += 1
            scenarios.append(self.space.scenario(point))
        return scenarios

    def propose(self) -> Floats | None:
        """None means that it is done, and leaves its state as it was."""
        while self._planned:
            if (point := self._planned.popleft()) in self.untried:
                return point
        if self.untried.exhausted:
            return None
        rng = np.random.default_rng([self._seed, self._asked])
        drafter = Drafter(self._allowed, self._combinations, self.untried.__contains__, rng)
        usable = self._is_allowed & (self._misses[:-1] < _MOST_MISSES)
        lacking = usable & (self._hits[:-1] == 0)
        alone = lacking & (self._misses[:-1] >= _MISSES_UNTIL_ALONE)
        points = self._plan(drafter, lacking & ~alone) or self._each_alone(drafter, alone)
        if not points and self.options.again:
            points = self._plan(drafter, usable) or [*self.untried.sample(rng, 1)]
        self._planned.extend(points[1:])
        return points[0] if points else None

    def heard(self, point: Floats, outcome: Outcome) -> None:
        if (keys := self._running.pop(point.tobytes(), None)) is None:
            return  # of the prior
        if outcome.error is None:
            self._judged.append(point)
        else:
            self._hits[keys] -= 1
            self._misses[keys] += 1

    def _plan(self, drafter: Drafter, wanted: Flags) -> list[Floats]:
        return [*Planner(drafter, wanted, self.options.effort).plan()] if wanted.any() else []

    def _each_alone(self, drafter: Drafter, keys: Flags) -> list[Floats]:
        """One of them, in a test that is otherwise like one that ran well: it may only have had bad company."""
        for key in drafter.rng.permutation(np.flatnonzero(keys)):
            drafts = drafter.random(_BASES_COMPARED)
            if self._judged:
                chosen = drafter.rng.integers(len(self._judged), size=_BASES_COMPARED)
                drafts = drafter.of(np.array([self._judged[row] for row in chosen]))
            shown = drafter.keys(drafts := drafter.having(drafts, np.full(_BASES_COMPARED, key)))
            doubts = (self._misses[shown] * (self._hits[shown] == 0)).sum(axis=1)
            best = drafter.best(drafts, np.where((shown == key).any(axis=1), -doubts, -np.inf))
            if best is not None:
                return [drafter.points(drafts)[best]]
        return []

    def _keys(self, point: Floats) -> Integers:
        return np.asarray(self._combinations.keys(self._bins.of(point[np.newaxis]))[0])

    def _sets(self) -> Integers:
        columns, strength = self._bins.varying, self.options.strength
        # Where variables exclude each other, a pair may be part of no triple.
        has_conditions = any(variable.when for variable in self.space.variables)
        largest = min(strength, len(columns))
        totals = np.eye(1, strength + 1)[0]  # of the combinations of no, one, two and three variables
        for count in self._bins.counts[columns]:
            totals[1:] += count * totals[:-1]
        if totals[largest] > limits.COVERED_COMBINATIONS:
            raise InputError(
                f"cover: the space has more than {limits.COVERED_COMBINATIONS:,} "
                f"{'pairs' if strength == 2 else 'triples'} of bins, which is the limit. Fix some variables"
                f"{', or set strength = 2' * (strength > 2)}."
            )
        return column_sets(columns, range(largest, 0, -1) if has_conditions else [largest], strength)

    @cached_property
    def _allowed(self) -> AllowedBins:
        space, rng = self.space, np.random.default_rng(self._seed)
        # Witnesses of its own, so that another seed tries other values.
        known = space.sample(rng, _OWN_DRAWS) if space.pool is None else rng.permutation(space.pool)
        allowed = AllowedBins(space, self._bins, self._combinations.sets, known, _PATIENCE)
        if space.pool is not None:  # any row will do, not only a witness
            allowed.groups = [replace(allowed.groups[0], points=known, bins=self._bins.of(known))]
        return allowed

    @cached_property
    def _is_allowed(self) -> Flags:
        if not self._allowed.groups:
            return np.ones(self._combinations.size, dtype=bool)
        return np.concatenate([self._allowed.table(own).ravel() for own in self._combinations.sets.tolist()])
