"""Rows of a covering array, and how one is changed to have a given combination of bins."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...scenarios.allowed_bins import FREE, AllowedBins
from ...scenarios.bins import NO_COLUMN, Combinations, Integers
from ...scenarios.variables import Flags, Floats

_SHARES_OF_A_WITNESS = (0.0, 0.0, 0.3, 1.0)


class Drafts(NamedTuple):
    """Scenarios in which an inactive variable keeps its code and bin, for when it becomes active again."""

    codes: Floats
    bins: Integers

    def take(self, rows: Integers | Flags | slice | list[int]) -> "Drafts":
        return Drafts(self.codes[rows], self.bins[rows])

    def joined(self, other: "Drafts") -> "Drafts":
        return Drafts(np.concatenate([self.codes, other.codes]), np.concatenate([self.bins, other.bins]))


class Drafter:
    """`is_untried` says whether a point may still be run."""

    def __init__(
        self,
        allowed: AllowedBins,
        combinations: Combinations,
        is_untried: Callable[[Floats], bool],
        rng: np.random.Generator,
    ) -> None:
        self.allowed, self.combinations, self.rng = allowed, combinations, rng
        self._space, self._bins, self._is_untried = allowed.space, allowed.bins, is_untried
        self._witnesses = [
            Drafts(group.points, np.maximum(group.bins[:, :-1], 0)) for group in allowed.groups
        ]
        self._showing = lru_cache(2**16)(self._witnesses_of)

    def of(self, points: Floats) -> Drafts:
        return Drafts(points.copy(), self._bins.regardless(points))

    def random(self, count: int) -> Drafts:
        """Allowed ones."""
        columns = np.broadcast_to(np.arange(len(self._space.names)), (count, len(self._space.names)))
        drafts = self.in_bins(self.rng.integers(self._bins.counts[columns]))
        for group, witnesses in zip(self.allowed.groups, self._witnesses, strict=True):
            chosen = witnesses.take(self.rng.integers(len(group.points), size=count))
            drafts.codes[:, group.columns], drafts.bins[:, group.columns] = chosen
        return drafts

    def in_bins(self, bins: Integers) -> Drafts:
        """Anywhere in them, whatever the constraints say."""
        columns = np.broadcast_to(np.arange(bins.shape[1]), bins.shape)
        codes = self._bins.codes(columns, bins, self.rng.random(bins.shape))
        return Drafts(codes, np.pad(bins, ((0, 0), (0, 1))))

    def points(self, drafts: Drafts) -> Floats:
        return self._space.repair(drafts.codes)

    def keys(self, drafts: Drafts) -> Integers:
        """A draft that breaks a constraint has none."""
        if not self.allowed.groups:
            return self.combinations.keys(drafts.bins)
        points = self.points(drafts)
        keys = self.combinations.keys(self._bins.where_active(points, drafts.bins))
        if self._space.constraints:
            keys[~self._space.allows(points)] = self.combinations.size
        return keys

    def best(self, drafts: Drafts, scores: Floats) -> int | None:
        """Of the drafts that can be run and have a finite score, the one with the highest."""
        scores = scores.copy()
        while np.isfinite(scores[best := int(scores.argmax())]):
            if self.can_run(drafts.take([best]))[0]:
                return best
            scores[best] = -np.inf
        return None

    def can_run(self, drafts: Drafts) -> Flags:
        return np.array([*map(self._is_untried, self.points(drafts))], dtype=bool)

    def having(self, drafts: Drafts, keys: Integers) -> Drafts:
        """Each draft with its key, changed in place. Linked variables get a witness's values.

        Some drafts take the rest of that witness too, wholly or in part, since only the whole is sure to be allowed.
        """
        columns, bins = self.combinations.split(keys)
        is_free = (self.allowed.group_of[columns] == FREE) & (columns != NO_COLUMN)
        rows, places = np.nonzero(is_free & (np.take_along_axis(drafts.bins, columns, 1) != bins))
        own = columns[rows, places]
        drafts.bins[rows, own] = bins[rows, places]
        drafts.codes[rows, own] = self._bins.codes(own, bins[rows, places], self.rng.random(len(rows)))
        if self.allowed.groups:
            self._link(drafts, keys)
        return drafts

    def _link(self, drafts: Drafts, keys: Integers) -> None:
        by_group: defaultdict[int, list[tuple[int, int, Flags]]] = defaultdict(list)
        for row, (key, luck) in enumerate(
            zip(keys.tolist(), self.rng.random(len(keys)).tolist(), strict=True)
        ):
            for number, is_named, showing in self._showing(key):
                by_group[number].append((row, showing[int(luck * len(showing))], is_named))
        shares = np.array([1.0] if self._space.pool is not None else _SHARES_OF_A_WITNESS)
        for number, found in by_group.items():
            rows, chosen, taken = map(np.array, zip(*found, strict=True))
            taken |= (
                self.rng.random(taken.shape) < shares[self.rng.integers(len(shares), size=(len(rows), 1))]
            )
            cells = rows[:, np.newaxis], self.allowed.groups[number].columns
            for own, theirs in zip(drafts, self._witnesses[number].take(chosen), strict=True):
                own[cells] = np.where(taken, theirs, own[cells])

    def _witnesses_of(self, key: int) -> list[tuple[int, Flags, Integers]]:
        """For each group that it touches: which of its variables it names, and the witnesses with their bins."""
        (columns,), (bins,) = self.combinations.split(np.array([key]))
        found = []
        for number, part in self.allowed.parts(columns.tolist()).items():
            places = self.allowed.place_of[columns[part]]
            showing = (self.allowed.groups[number].bins[:, places] == bins[part]).all(axis=1)
            is_named = np.isin(self.allowed.groups[number].columns, columns[part])
            found.append((number, is_named, np.flatnonzero(showing)))
        return found
