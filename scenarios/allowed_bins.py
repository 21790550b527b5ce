"""Which combinations of bins a space allows, each with a scenario that shows it: a *witness*."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .bins import INSIDE, NO_BIN, NO_COLUMN, Bins, Combinations, Integers, column_sets
from .box import Box
from .space import Space
from .variables import Flags, Floats

#: The group of a variable that nothing links to another.
FREE = -1
_MOST_KEYS_LISTED = 2**22
# For all groups of a space together, so that a wide one costs no more.
_KEYS_PER_ROUND, _ROWS_PER_ROUND, _FEWEST_ROWS_PER_ROUND = 2**18, 2048, 64
_MOST_ROUNDS, _MOST_IDLE_ROUNDS, _COLUMNS_IN_ALL_ROUNDS = 30, 3, 2000
_PARENTS_COMPARED = 8


@dataclass(frozen=True)
class Linked:
    """Variables that `when`, a constraint or a pool links. The witnesses have only these `columns`."""

    columns: Integers
    points: Floats
    bins: Integers
    #: False where the search for witnesses was cut short, so that more may be allowed.
    is_settled: bool = True


class AllowedBins:
    """For the `sets` of columns. A combination is allowed if its part in each linked group is.

    `known` are points that are allowed, such as those that ran. `patience` lengthens the search for witnesses.
    """

    def __init__(self, space: Space, bins: Bins, sets: Integers, known: Floats, patience: int = 1) -> None:
        self.space, self.bins = space, bins
        groups = list(_groups(space))
        self.group_of = np.full(len(bins.counts), FREE)
        #: Each linked column's place in its group.
        self.place_of = np.full(len(bins.counts), NO_COLUMN)
        for number, (columns, _) in enumerate(groups):
            self.group_of[columns], self.place_of[columns] = number, np.arange(len(columns))
        wanted: defaultdict[int, set[tuple[int, ...]]] = defaultdict(set)
        for own in sets[self.shares_a_group(sets)].tolist():
            for number, places in self.parts(own).items():
                part = self.place_of[own][places].tolist()
                wanted[number].add((*part, *[NO_COLUMN] * (len(own) - len(part))))
        self.groups: list[Linked] = []
        for number, (columns, make) in enumerate(groups):
            singles = column_sets(range(len(columns)), [1], sets.shape[1])
            own_sets = np.unique([*singles, *wanted[number]], axis=0)
            search = _Witnesses(
                Box(space.variables[column] for column in columns), own_sets, len(groups), patience
            )
            search.add(known[:, columns])
            is_settled = make(search)
            self.groups.append(Linked(columns, search.points, search.bins, is_settled))

    def shares_a_group(self, sets: Integers) -> Flags:
        """In which sets two variables are linked to each other."""
        groups = np.sort(self.group_of[sets], axis=1)
        return np.asarray(((groups[:, 1:] == groups[:, :-1]) & (groups[:, 1:] != FREE)).any(axis=1))

    def parts(self, columns: Sequence[int]) -> dict[int, list[int]]:
        """By group, the places in `columns` of its variables."""
        parts: dict[int, list[int]] = {}
        for place, column in enumerate(columns):
            if (number := int(self.group_of[column])) != FREE:
                parts.setdefault(number, []).append(place)
        return parts

    def witnessed(self, columns: Sequence[int]) -> Integers:
        """The bins that the witnesses have in these columns of one group, where all are active."""
        rows = self.groups[self.group_of[columns[0]]].bins[:, self.place_of[list(columns)]]
        return np.asarray(rows[(rows != NO_BIN).all(axis=1)])

    def table(self, columns: Sequence[int]) -> Flags:
        """With an axis for each column."""
        shape = self.bins.counts[list(columns)]
        allowed = np.ones(shape, dtype=bool)
        for places in self.parts(columns).values():
            part = np.zeros(shape[places], dtype=bool)
            part[tuple(self.witnessed([columns[place] for place in places]).T)] = True
            allowed &= np.expand_dims(part, [axis for axis in range(len(shape)) if axis not in places])
        return allowed

    def pair_counts(self, pairs: Integers) -> Integers:
        """Without a table, which two long lists would make too large. In an unsettled group, all count."""
        is_counted = np.array([*(group.is_settled for group in self.groups), False])[self.group_of]
        usable = self.bins.counts.copy()
        for column in np.flatnonzero(is_counted).tolist():
            usable[column] = len(np.unique(self.witnessed([column])))
        counts: Integers = usable[pairs].prod(axis=1)
        for place in np.flatnonzero(self.shares_a_group(pairs) & is_counted[pairs[:, 0]]):
            pair = pairs[place].tolist()
            counts[place] = len(np.unique(self.witnessed(pair) @ [self.bins.counts[pair[1]], 1]))
        return counts


def _groups(space: Space) -> Iterator[tuple[Integers, Callable[["_Witnesses"], bool]]]:
    """Each group's columns, and what gathers its witnesses and says whether that settled."""
    if (pool := space.pool) is not None:
        yield np.arange(len(space.names)), lambda found: found.add(pool[space.allows(pool)]) >= 0
        return
    for tie in space.ties:
        yield tie.columns, lambda found, tie=tie: found.gather(tie.listed, tie.anchors, tie.allows)  # type: ignore[misc]
    for columns in _families(space):
        yield columns, _Witnesses.gather_unconstrained


def _families(space: Space) -> list[Integers]:
    """The columns that only `when` links."""
    links = [
        (c, space.column(on.variable)) for c, variable in enumerate(space.variables) for on in variable.when
    ]
    families = DisjointSet(column for link in links for column in link)
    for link in links:
        families.merge(*link)
    return [np.array(own) for own in sorted(map(sorted, families.subsets())) if not space.tied[own[0]]]


class _Witnesses:
    """Of one group: the points that were the first to show a combination."""

    def __init__(self, box: Box, sets: Integers, groups: int, patience: int) -> None:
        self._box, self._bins, self._rng = box, Bins(box), np.random.default_rng(0)
        self._combinations = Combinations(self._bins, sets)
        self._most_listed = _MOST_KEYS_LISTED // (groups * len(sets))
        rows = min(_KEYS_PER_ROUND // (groups * len(sets)), _ROWS_PER_ROUND)
        self._rows = max(rows, _FEWEST_ROWS_PER_ROUND)
        rounds = min(max(_COLUMNS_IN_ALL_ROUNDS // (groups * len(box.names)), 1), _MOST_ROUNDS)
        self._most_rounds, self._most_idle_rounds = patience * rounds, patience * _MOST_IDLE_ROUNDS
        self._seen = np.empty(0, dtype=np.int64)
        self.points = np.empty((0, len(box.names)))
        self.bins = self._bins.of(self.points)

    def add(self, points: Floats) -> int:
        """Returns how many of them were needed."""
        bins = self._bins.of(points)
        self._seen, rows = self._combinations.shown_by(bins, self._seen)
        self.points, self.bins = np.r_[self.points, points[rows]], np.r_[self.bins, bins[rows]]
        return len(rows)

    def gather_unconstrained(self) -> bool:
        box = self._box
        drawn = box.from_unit(self._rng.random((self._rows, len(box.names))))
        listed = box.enumerate() if box.size <= self._most_listed else None
        return self.gather(listed, drawn, lambda points: np.ones(len(points), dtype=bool))

    def gather(self, listed: Floats | None, drawn: Floats, allows: Callable[[Floats], Flags]) -> bool:
        """From every point, where they are `listed` and few. Else by aiming at what the `drawn` ones lack."""
        self.add(drawn)
        if listed is not None:
            self.add(listed[:: math.ceil(len(listed) / max(self._most_listed, 1)) or 1])
            if len(listed) <= self._most_listed:
                return True
        idle, size = 0, self._combinations.size
        for _ in range(self._most_rounds):
            if len(self._seen) == size or idle == self._most_idle_rounds or not len(self.points):
                return True
            points = self._box.repair(self._aimed_at(self._unseen()))
            idle = 0 if self.add(points[allows(points)]) else idle + 1
        return idle > 0 or len(self._seen) == size

    def _unseen(self) -> Integers:
        ranks = self._rng.integers(self._combinations.size - len(self._seen), size=self._rows)
        return ranks + np.searchsorted(self._seen - np.arange(len(self._seen)), ranks, side="right")

    def _aimed_at(self, keys: Integers) -> Floats:
        """Witnesses, changed to have these keys. A constraint is likeliest to give way at an end of a bin."""
        rng, count = self._rng, len(keys)
        columns, bins = self._combinations.split(keys)
        parents = rng.integers(len(self.points), size=(count, _PARENTS_COMPARED))
        alike = self.bins[parents[..., np.newaxis], columns[:, np.newaxis]] == bins[:, np.newaxis]
        points = self.points[parents[np.arange(count), alike.sum(axis=2).argmax(axis=1)]]
        # Drawn together towards one end, variables keep their order.
        ends, unit = rng.integers(2, size=(count, 1)), self._box.to_unit(points)
        drawn = self._box.from_unit(ends + (unit - ends) * rng.random((count, 1)) ** 2, repaired=False)
        points = np.where((rng.random((count, 1)) < 0.3) & self._box.ordered, drawn, points)
        changed = rng.random(points.shape) < rng.choice([0, 1 / points.shape[1], 0.5, 1], (count, 1))
        points[changed] = self._box.from_unit(self._shares(points.shape), repaired=False)[changed]
        rows, places = np.nonzero(columns != NO_COLUMN)
        shares = self._shares(columns.shape)[rows, places]
        points[rows, columns[rows, places]] = self._bins.codes(
            columns[rows, places], bins[rows, places], shares
        )
        self._activate(points, columns)
        return points

    def _shares(self, shape: tuple[int, ...]) -> Floats:
        """In some rows all are at the same end, in others each at either end, and in the rest anywhere."""
        even, kinds = self._rng.random(shape), self._rng.integers(6, size=(shape[0], 1))
        # Not quite the end, or two continuous variables could meet a constraint in a single point.
        ends = np.where(kinds < 2, kinds, even.round()) * (1 - 2 * INSIDE) + INSIDE
        return np.where(kinds < 4, ends, even)

    def _activate(self, points: Floats, columns: Integers) -> None:
        """Moves the variables that those in `columns` are conditional on, to where their conditions hold."""
        box, rng = self._box, self._rng
        needed = np.zeros((len(points), len(box.names) + 1), dtype=bool)
        needed[np.arange(len(points))[:, np.newaxis], columns] = True
        for column in reversed(box.dependency_order):
            for condition in box.variables[column].when:
                parent = box.column(condition.variable)
                if not condition.holds_at(box.low[parent]):  # which an inactive variable has
                    needed[:, parent] |= needed[:, column]
                rows = np.flatnonzero(needed[:, column] & ~condition.holds(points[:, parent]))
                intervals = np.clip(condition.intervals, box.low[parent], box.high[parent])
                low, high = intervals[rng.integers(len(intervals), size=len(rows))].T
                if box.discrete[parent]:
                    low, high = np.ceil(low), np.floor(high)
                codes = low + self._shares((len(rows), 1))[:, 0] * (high - low)
                points[rows, parent] = codes.round() if box.discrete[parent] else codes
