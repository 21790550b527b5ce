"""How much of a space the tests tried: the share of its allowed pairs of bins."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...scenarios.allowed_bins import AllowedBins
from ...scenarios.bins import Bins, Combinations, Integers, column_sets
from ...scenarios.space import Space
from ...scenarios.variables import Categorical, Flags, Floats
from .record import Record
from .untried_regions import UntriedRegion, untried_regions

#: Beyond this many pairs of variables, which is 100 variables, a sample of them stands for all.
_MOST_PAIRS = 5000
_POOL_ROWS_KEPT = 2000


@dataclass(frozen=True)
class Tried:
    """Of the `allowed` pairs of bins, so many were `tried`."""

    tried: int
    allowed: int

    @property
    def share(self) -> float:
        return self.tried / self.allowed


class Coverage:
    """Of the `judged` points. One that breaks a constraint tries nothing, nor does a value outside the space."""

    def __init__(self, space: Space, points: Floats, judged: Flags) -> None:
        self.space, self._counts = space, judged & ~np.isnan(points[:, space.tied]).any(axis=1)
        self._counts[self._counts] = space.allows(points[self._counts])
        bins = Bins(space)
        self._rows, pairs = bins.of(points), _pairs(bins)
        self._allowed = AllowedBins(space, bins, pairs, points[self._counts])
        #: False where the space is so wide, or its constraints so intricate, that the share is an estimate.
        self.is_exact = len(pairs) == len(bins.varying) * (len(bins.varying) - 1) // 2
        self.is_exact &= all(group.is_settled for group in self._allowed.groups)
        #: False where no two variables vary together. Single bins are counted then.
        self.has_pairs = bool((counts := self._allowed.pair_counts(pairs)).any())
        if not self.has_pairs:
            pairs = column_sets(bins.varying, [min(len(bins.varying), 1)], 2)
            counts = self._allowed.pair_counts(pairs)
        self._combinations, self._pair_counts = Combinations(bins, pairs), counts

    @classmethod
    def of_record(cls, record: Record) -> "Coverage":
        """Within what its backend can run."""
        space, points = record.space, record.points
        if record.pool is not None:
            space = replace(space, pool=record.pool)
        if fixed := record.fixed:
            variables = (
                Categorical(v.name, (fixed[v.name],)) if v.name in fixed else v for v in space.variables
            )
            space, is_fixed = replace(space, variables=tuple(variables)), np.isin(space.names, list(fixed))
            points = np.where(is_fixed, 0.0, points)
        return cls(space, points, record.judged)

    @cached_property
    def whole(self) -> Tried:
        return self._tried(self._keys)

    def of(self, rows: Integers) -> Tried:
        """Of some of the tests, such as one session's."""
        if len(rows) == len(self._rows):
            return self.whole
        return self._tried(self._combinations.shown_by(self._rows[rows[self._counts[rows]]])[0])

    @cached_property
    def regions(self) -> list[UntriedRegion]:
        """The likeliest that no test lies in."""
        lacking = 1 - np.diff(
            np.searchsorted(self._keys, self._combinations.starts)
        ) / self._pair_counts.clip(1)
        lacking *= (self._pair_counts > 0) * self.has_pairs
        pairs = self._combinations.sets[np.argsort(-lacking, kind="stable")[: np.count_nonzero(lacking)]]
        if self.whole.share == 1 or not self._counts.any():
            return []
        return untried_regions(self._allowed, self._rows[self._counts], pairs)

    def to_json(self) -> dict[str, Any]:
        untried = [{"rule": region.rule, "weight": region.weight} for region in self.regions]
        pairs = {"tried": self.whole.tried, "allowed": self.whole.allowed, "exact": self.is_exact}
        return {"coverage": self.whole.share, "bin_pairs": pairs, "untried": untried}

    @cached_property
    def _keys(self) -> Integers:
        return self._combinations.shown_by(self._rows[self._counts])[0]

    def _tried(self, keys: Integers) -> Tried:
        return Tried(len(keys), max(int(self._pair_counts.sum()), 1))


def pool_digest(space: Space) -> list[list[float]]:
    """Rows that can stand for a large pool in a store: some at random, and one for each pair of bins."""
    assert space.pool is not None
    if len(space.pool) <= _POOL_ROWS_KEPT:
        return list(space.pool.tolist())
    bins, some = Bins(space), np.random.default_rng(0).choice(space.pool, _POOL_ROWS_KEPT, replace=False)
    (witnesses,) = AllowedBins(space, bins, _pairs(bins), some).groups
    return list(np.unique(np.r_[some, witnesses.points], axis=0).tolist())


def _pairs(bins: Bins) -> Integers:
    count = len(bins.varying)
    if count * (count - 1) // 2 <= _MOST_PAIRS:
        return column_sets(bins.varying, [2], 2)
    # Each with its next few in a shuffled ring, so that all variables weigh the same.
    ring = np.random.default_rng(0).permutation(bins.varying)
    steps = range(1, max(_MOST_PAIRS // count, 1) + 1)
    return np.sort(np.concatenate([np.column_stack([ring, np.roll(ring, step)]) for step in steps]), axis=1)
