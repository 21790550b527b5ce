"""Each variable's values in bins, and a number for each combination of bins of a few variables."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from .box import Box
from .variables import RANGE_BINS, Floats, Range, Variable, is_binned

Integers = NDArray[np.int64]

#: The bin of a variable that is inactive, or whose value lies outside the space.
NO_BIN = -1
#: Fills up a set of fewer columns than the others. It is the last column of a row of bins, and always in bin 0.
NO_COLUMN = -1
#: As a share of a bin: so far from its ends, rounding cannot put a value into the next.
INSIDE = 1e-6
_FEWEST_KEYS_AT_ONCE, _MOST_KEYS_AT_ONCE = 2**13, 2**21


class Bins:
    """A range has five equal parts, or with `log` five equal ratios. A listed value is a bin of its own."""

    def __init__(self, box: Box) -> None:
        self.box = box
        #: Per variable, the first code of each bin, and then the end of the last.
        self.edges = [_edges(variable) for variable in box.variables]
        self.counts: Integers = np.array([*(len(edges) - 1 for edges in self.edges), 1])
        self.varying: list[int] = np.flatnonzero(self.counts > 1).tolist()
        self._all_edges, self._starts = np.concatenate(self.edges), np.r_[0, np.cumsum(self.counts[:-1] + 1)]
        self._is_log = np.array([isinstance(variable, Range) and variable.log for variable in box.variables])
        self._conditional = [column for column, variable in enumerate(box.variables) if variable.when]

    def of(self, points: Floats) -> Integers:
        """A row of bins for each point."""
        return self.where_active(points, self.regardless(points))

    def regardless(self, points: Floats) -> Integers:
        """As if every variable were active."""
        bins = np.zeros((len(points), len(self.counts)), dtype=np.int64)
        for column in self.varying:
            bins[:, column] = self.of_column(column, points[:, column])
        bins[:, :-1][np.isnan(points)] = NO_BIN
        return bins

    def of_column(self, column: int, codes: Floats) -> Integers:
        return np.searchsorted(self.edges[column][1:-1], codes, side="right")

    def where_active(self, points: Floats, bins: Integers) -> Integers:
        """The `points` are repaired ones."""
        bins = bins.copy() if self._conditional else bins
        for column in self._conditional:
            bins[~self.box.active(points, column), column] = NO_BIN
        return bins

    def codes(self, columns: Integers, bins: Integers, shares: Floats) -> Floats:
        """At these shares of the way through these bins of these columns."""
        low, high = (self._all_edges[self._starts[columns] + bins + end] for end in (0, 1))
        shares = INSIDE + shares * (1 - 2 * INSIDE)
        codes = low + shares * (high - low)
        if (is_log := self._is_log[columns]).any():
            codes[is_log] = low[is_log] ** (1 - shares[is_log]) * high[is_log] ** shares[is_log]
        codes = np.where(self.box.discrete[columns], np.floor(codes), codes)
        return np.maximum(np.minimum(codes, np.nextafter(high, low)), low)


def _edges(variable: Variable) -> Floats:
    low, high, is_discrete = variable.low, variable.high, variable.size < math.inf
    if variable.size == 1:
        return np.array([low, low])
    if variable.size <= RANGE_BINS or not is_binned(variable):
        return low + np.arange(variable.size + 1)
    parts = np.arange(1, RANGE_BINS)
    if isinstance(variable, Range) and variable.log:
        inner, digits = np.exp(math.log(low) + parts * (math.log(high) - math.log(low)) / RANGE_BINS), 13
    else:
        inner, digits = low + parts * (high - low) / RANGE_BINS, 15
    # A value that a person puts on an edge, such as 0.3, is in the bin above it.
    inner = np.clip([float(f"{edge:.{digits}g}") for edge in inner], low, high)
    return np.unique([low, *(np.ceil(inner) if is_discrete else inner), high + is_discrete])


def column_sets(columns: Sequence[int], sizes: Iterable[int], width: int) -> Integers:
    """Every choice of so many of the columns, as rows of one width."""
    sets = [own + (NO_COLUMN,) * (width - size) for size in sizes for own in combinations(columns, size)]
    return np.array(sets, dtype=np.int64).reshape(-1, width)


class Combinations:
    """Gives each combination of bins, in each of the `sets` of columns, a *key* from 0 to below `size`."""

    def __init__(self, bins: Bins, sets: Integers) -> None:
        self.sets, self.shapes = sets, bins.counts[sets]
        products = np.cumprod(self.shapes[:, ::-1], axis=1)[:, ::-1]
        self._strides = products // self.shapes
        #: Each set's first key, and then `size`.
        self.starts: Integers = np.r_[0, np.cumsum(products[:, 0])]
        self.size = int(self.starts[-1])

    def keys(self, bins: Integers) -> Integers:
        """A column for each set. Where one of its variables has no bin, the key is `size`."""
        marked = np.where(bins == NO_BIN, self.size, bins) if (lacks := bins.min(initial=0) < 0) else bins
        keys = self.starts[:-1]
        for columns, strides in zip(self.sets.T, self._strides.T, strict=True):
            keys = keys + marked[:, columns] * strides
        return np.minimum(keys, self.size) if lacks else keys

    def split(self, keys: Integers) -> tuple[Integers, Integers]:
        """Each key's columns, and their bins."""
        sets = np.searchsorted(self.starts, keys, side="right") - 1
        places = (keys - self.starts[sets])[:, np.newaxis]
        return self.sets[sets], places // self._strides[sets] % self.shapes[sets]

    def shown_by(self, bins: Integers, seen: Integers | None = None) -> tuple[Integers, Integers]:
        """All keys that the rows have or that were `seen`, in order, and the rows that were the first with one."""
        seen = np.empty(0, dtype=np.int64) if seen is None else seen
        firsts, start, width = [seen[:0]], 0, max(len(self.sets), 1)
        while start < len(bins) and len(seen) < self.size:
            # In growing parts: the first rows show most keys, and only new ones are sorted.
            wanted = max(min(max(start * width, _FEWEST_KEYS_AT_ONCE), _MOST_KEYS_AT_ONCE), len(seen))
            keys = self.keys(bins[start : (end := start + wanted // width + 1)]).ravel()
            places = np.flatnonzero(np.isin(keys, np.r_[seen, self.size], invert=True))
            new, first = np.unique(keys[places], return_index=True)
            seen = np.sort(np.concatenate([seen, new]), kind="stable")
            firsts.append(start + np.unique(places[first] // width))
            start = end
        return seen, np.concatenate(firsts)
