"""The likeliest regions, in one or two variables, that no test lies in."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ...scenarios.allowed_bins import FREE, AllowedBins
from ...scenarios.bins import NO_BIN, Bins, Integers
from ...scenarios.errors import InputError
from ...scenarios.expressions import quoted
from ...scenarios.operating_conditions import OperatingConditions
from ...scenarios.variables import Categorical, Condition, Flags, Floats, Variable, is_binned

_MOST_REGIONS = 5
_MOST_PAIRS_SEARCHED = 300  # all pairs of 25 variables
_MOST_BINS_PAIRED = 64  # of a long list, the likeliest
_MOST_BINS_IN_ANY_SUBSET = 7
_MOST_VALUES_NAMED = 12
_QUANTILES = 5000
_DRAWS, _FEWEST_DRAWS, _MOST_CELLS_DRAWN = 8192, 256, 2**20
#: Added to the weight of each allowed cell, so that regions which no draw met are still ranked.
_TRACE = 1e-15

#: By column, some of its bins.
_Region = Mapping[int, frozenset[int]]


class UntriedRegion(NamedTuple):
    #: A valid constraint. Of a long list of values it has the likeliest few.
    rule: str
    #: The chance that a scenario from the operating conditions lies in it.
    weight: float
    #: How many more values of such a list belong to it, and count in its weight.
    more_values: int = 0


def untried_regions(allowed: AllowedBins, tried: Integers, pairs: Integers) -> list[UntriedRegion]:
    """The likeliest first. They may overlap. `tried` has rows of bins, and `pairs` the least covered first."""
    search = _Gaps(allowed, tried)
    found = [*filter(None, map(search.of_one, allowed.bins.varying))]
    found += filter(None, (search.of_two(*pair) for pair in pairs[:_MOST_PAIRS_SEARCHED].tolist()))
    chosen: list[tuple[float, _Region]] = []
    for weight, region in sorted(found, key=lambda gap: (-float(f"{gap[0]:.9g}"), len(gap[1]))):
        if not any(_lies_in(region, other) for _, other in chosen):
            chosen.append((weight, region))
            if len(chosen) == _MOST_REGIONS:
                break
    return [search.stated(region, round(weight, 9)) for weight, region in chosen]


def _lies_in(region: _Region, other: _Region) -> bool:
    return all(column in region and region[column] <= bins for column, bins in other.items())


class _Weights:
    """How likely bins are: exactly for a variable that depends on no other, and else from draws."""

    def __init__(self, allowed: AllowedBins) -> None:
        space = allowed.space
        self._bins = allowed.bins
        self._conditions = OperatingConditions(
            space if space.pool is None else replace(space, road_sample=None)
        )
        self._is_drawn = allowed.group_of != FREE
        self._is_drawn[self._conditions.sampled] = True
        self.of_one = cache(self._of_one)

    def _of_one(self, column: int) -> Floats:
        variable, count = self._bins.box.variables[column], self._bins.counts[column]
        if self._is_drawn[column]:
            bins, masses = self._draws[0][:, column], self._draws[1]
            return np.bincount(bins[bins != NO_BIN], masses[bins != NO_BIN], count).astype(float)
        if isinstance(variable, Categorical):
            codes, masses = np.arange(variable.size, dtype=float), self._conditions.shares(column)
        elif math.isinf(variable.size) and column not in self._conditions.distributions:
            return np.full(count, 1 / count)
        else:
            codes = self._conditions.codes(column, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
            masses = np.full(_QUANTILES, 1 / _QUANTILES)
        return np.bincount(self._bins.of_column(column, codes), masses, count).astype(float)

    def of_two(self, first: int, second: int, kept: list[Integers]) -> Floats:
        if not (self._is_drawn[first] and self._is_drawn[second]):
            return np.outer(self.of_one(first)[kept[0]], self.of_one(second)[kept[1]])
        return _tabulated(self._bins, self._draws[0], (first, second), kept, self._draws[1])

    @cached_property
    def _draws(self) -> tuple[Integers, Floats]:
        """Rows of bins, and their masses."""
        conditions, rng = self._conditions, np.random.default_rng(0)
        space, count = conditions.space, min(_DRAWS, _MOST_CELLS_DRAWN // len(conditions.space.names))
        if space.pool is None:
            points = conditions.allowed_among(rng, count)
            if len(points) >= min(_FEWEST_DRAWS, count / 2):
                return self._bins.of(points), np.full(len(points), 1 / len(points))
            # The constraints allow too little of the conditions, so allowed points are weighted, as a pool's are.
            points = space.from_unit(rng.random((count, len(space.names))))
            for tie in space.ties:
                points[:, tie.columns] = tie.anchors[np.arange(count) % len(tie.anchors)]
            conditions = OperatingConditions(replace(space, pool=points, road_sample=None))
        pool = conditions.space.pool
        assert pool is not None
        with suppress(InputError):  # the conditions rule out every row
            return self._bins.of(pool), conditions.row_masses
        return self._bins.of(pool), np.zeros(len(pool))


def _tabulated(
    bins: Bins, rows: Integers, pair: tuple[int, int], kept: list[Integers], masses: Floats | None = None
) -> Floats:
    """How many of the rows have each of the `kept` bins of one column with each of the other."""
    places = []
    for column, own in zip(pair, kept, strict=True):
        place_of = np.full(bins.counts[column] + 1, len(own))  # the last is that of NO_BIN
        place_of[own] = np.arange(len(own))
        places.append(place_of[rows[:, column]])
    height, width = len(kept[0]) + 1, len(kept[1]) + 1
    table = np.bincount(places[0] * width + places[1], masses, height * width)
    return table.reshape(height, width)[:-1, :-1].astype(float)


class _Gaps:
    """Finds the likeliest gap in a variable, or in a pair. In a range, a gap's bins are neighbours."""

    def __init__(self, allowed: AllowedBins, tried: Integers) -> None:
        self._allowed, self._bins, self._tried = allowed, allowed.bins, np.asfortranarray(tried)
        self._variables, self._weights = allowed.space.variables, _Weights(allowed)
        self._usable, self._kept = cache(lambda column: allowed.table([column])), cache(self._likeliest)

    def of_one(self, column: int) -> tuple[float, _Region] | None:
        is_tried = np.bincount(self._tried[:, column] + 1, minlength=self._bins.counts[column] + 1)[1:] > 0
        if not (gaps := self._usable(column) & ~is_tried).any():
            return None
        weights = (self._weights.of_one(column) + _TRACE) * gaps
        (chosen,) = self._best_among(column, ~is_tried[np.newaxis], weights[np.newaxis]) & gaps
        return float(weights[chosen].sum()), {column: frozenset(np.flatnonzero(chosen).tolist())}

    def of_two(self, first: int, second: int) -> tuple[float, _Region] | None:
        """Each choice of the first one's bins, with the best that it leaves of the second's."""
        if len(self._kept(first)) > len(self._kept(second)):
            first, second = second, first
        pair, kept = (first, second), [self._kept(first), self._kept(second)]
        tried = _tabulated(self._bins, self._tried, pair, kept) > 0
        gaps = self._allowed_of(pair, kept) & ~tried
        weights = (self._weights.of_two(first, second, kept) + _TRACE) * gaps
        rows = _choices(len(kept[0]), is_binned(self._variables[first]))
        masses = rows @ weights
        columns = self._best_among(second, ~(rows @ tried), masses)
        if not is_binned(self._variables[first]):  # every other value that fits, too
            rows = ~(columns @ tried.T)
            masses = rows @ weights
        totals = (masses * columns).sum(axis=1)
        if not totals[best := int(totals.argmax())]:
            return None
        cells = gaps & np.outer(rows[best], columns[best])
        region = {
            column: frozenset(own[cells.any(axis=axis)].tolist())
            for column, own, axis in zip(pair, kept, (1, 0), strict=True)
        }
        # A variable that may be anything says nothing, and the other's own gap is known.
        is_free = (len(region[c]) == self._usable(c).sum() and not self._variables[c].when for c in pair)
        return None if any(is_free) else (float(totals[best]), region)

    def _likeliest(self, column: int) -> Integers:
        if (count := self._bins.counts[column]) <= _MOST_BINS_PAIRED:
            return np.arange(count)
        return np.sort(np.argsort(-self._weights.of_one(column), kind="stable")[:_MOST_BINS_PAIRED])

    def _allowed_of(self, pair: tuple[int, int], kept: list[Integers]) -> Flags:
        if [*self._allowed.parts(pair).values()] != [[0, 1]]:
            return np.outer(self._usable(pair[0])[kept[0]], self._usable(pair[1])[kept[1]])
        rows = self._allowed.witnessed(pair)
        matches = [rows[:, [place]] == own for place, own in enumerate(kept)]
        return np.asarray(matches[0].T.astype(np.float32) @ matches[1] > 0)

    def _best_among(self, column: int, free: Flags, masses: Floats) -> Flags:
        """For each row, its `free` bins, or in a range the heaviest run of them."""
        if not is_binned(self._variables[column]):
            return free
        runs = _choices(free.shape[1], True)
        totals = (masses @ runs.T) * ~(~free @ runs.T)
        return np.asarray(runs[totals.argmax(axis=1)] & (totals.max(axis=1) > 0)[:, np.newaxis])

    def stated(self, region: _Region, weight: float) -> UntriedRegion:
        """With the conditions of its variables, since an inactive one has a value in a table too."""
        clauses, more = [], 0
        for column in sorted(region):
            variable, weights = self._variables[column], self._weights.of_one(column)
            for condition in variable.when:
                parent = self._allowed.space.column(condition.variable)
                if parent not in region or is_binned(self._variables[parent]):
                    clauses.append(_condition(self._variables[parent], condition))
            bins = np.sort([*region[column]])
            named = np.sort(bins[np.argsort(-weights[bins], kind="stable")[:_MOST_VALUES_NAMED]])
            clauses.append(_clause(variable, self._bins.edges[column], named.tolist()))
            more += len(bins) - len(named)
        return UntriedRegion(" and ".join(dict.fromkeys(clauses)), weight, more)


@cache
def _choices(count: int, are_runs: bool) -> Flags:
    """A row for each choice of bins."""
    bins = np.arange(count)
    if are_runs:
        first, last = np.triu_indices(count)
        return np.asarray((first[:, np.newaxis] <= bins) & (bins <= last[:, np.newaxis]))
    if count > _MOST_BINS_IN_ANY_SUBSET:
        first, second = np.triu_indices(count) if count <= 16 else (bins, bins)
        return np.asarray((first[:, np.newaxis] == bins) | (second[:, np.newaxis] == bins))
    return np.asarray(np.arange(1, 2**count)[:, np.newaxis] >> bins & 1, dtype=bool)


def _clause(variable: Variable, edges: Floats, bins: list[int]) -> str:
    name, low, end = quoted(variable.name), edges[bins[0]], edges[bins[-1] + 1]
    if not is_binned(variable):
        return _among(variable, bins)
    is_first, is_last = bins[0] == 0, bins[-1] == len(edges) - 2
    if math.isinf(variable.size):
        first, last = _rounded_inwards(low, end)
        return _between(name, first, last, is_first, is_last, "<")
    if low == end - 1:
        return f"{name} == {variable.value(low)!r}"
    return _between(name, repr(variable.value(low)), repr(variable.value(end - 1)), is_first, is_last, "<=")


def _between(name: str, low: str, high: str, is_first: bool, is_last: bool, sign: str) -> str:
    if is_last:
        return f"{name} >= {low}"
    return f"{name} {sign} {high}" if is_first else f"{low} <= {name} {sign} {high}"


def _rounded_inwards(low: float, high: float) -> Iterator[str]:
    """So that the rule holds no test that the region lacks."""
    for end, inwards in ((low, 1), (high, -1)):
        decimals = 2 - math.floor(math.log10(min(high - low, abs(end) or math.inf)))
        near = round(float(end), decimals)
        near = near if (near - end) * inwards >= 0 else round(near + inwards * 10.0**-decimals, decimals)
        yield _number(near)


def _among(variable: Variable, codes: list[int]) -> str:
    name, values = quoted(variable.name), [variable.value(code) for code in codes]
    return f"{name} == {values[0]!r}" if len(values) == 1 else f"{name} in {values!r}"


def _condition(variable: Variable, condition: Condition) -> str:
    if isinstance(variable, Categorical):
        return _among(
            variable, np.flatnonzero(condition.holds(np.arange(variable.size, dtype=float))).tolist()
        )
    name = quoted(variable.name)
    parts = [
        f"{name} == {_number(low)}"
        if low == high
        else _between(name, _number(low), _number(high), low <= variable.low, high >= variable.high, "<=")
        for low, high in np.clip(condition.intervals, variable.low, variable.high)
    ]
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")
