"""Short rules that hold a group of tests, in numbers that are exact as printed.

A printed rule is a valid constraint, and a valid query of pandas.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from ...scenarios.expressions import quoted
from ...scenarios.space import Space
from ...scenarios.variables import Categorical, Flags, Floats, Value, Variable, is_quantity

Rows = NDArray[np.intp]

_MOST_CLAUSES = 6
# A further clause must shut out this share of the tests that meet the rule: significant is not yet useful.
_SMALLEST_USEFUL_SHARE = 0.03
_LEVEL = 0.01
# An edge is cut off where the group's tests are about this many times sparser than in its whole box.
_PRICE_OF_A_LOSS = 3.0
# Shares of a variable's range: how far an end moves out to be round, and how far to be left open.
_ROUNDING_REACH = 0.05
_OPEN_REACH = 0.15
# Two variables are one quantity, logged twice, if they correlate this closely in so many tests.
_TWIN_CORRELATION, _FEWEST_FOR_TWINS = 0.97, 10


@dataclass(frozen=True)
class Clause:
    """One variable's codes: a closed interval, or a set."""

    column: int
    low: float = -math.inf
    high: float = math.inf
    codes: tuple[float, ...] = ()

    def holds(self, points: Floats) -> Flags:
        codes = points[:, self.column]
        return np.isin(codes, self.codes) if self.codes else (self.low <= codes) & (codes <= self.high)

    def describe(self, space: Space, labelled: Collection[str] = ()) -> str:
        """With values, as an export has them. The `labelled` variables get their labels instead."""
        variable = space.variables[self.column]
        name = quoted(variable.name)
        if stretch := self._stretch(variable):
            return stretch._interval(name)
        if isinstance(variable, Categorical) or self.codes:
            values = self._values(variable)
            spelt = [*map(variable.label, values)] if variable.name in labelled else values
            return f"{name} == {spelt[0]!r}" if len(spelt) == 1 else f"{name} in {spelt!r}"
        return self._interval(name)

    def _stretch(self, variable: Variable) -> "Clause | None":
        """Several neighbouring steps of a number, as an interval of values, not of codes."""
        if (
            self.codes
            or not isinstance(variable, Categorical)
            or variable.labels
            or not is_quantity(variable)
        ):
            return None
        every, own = [*map(float, variable.values)], [*map(float, self._values(variable))]
        if not 1 < len(own) < len(every) or every != sorted(every):
            return None
        low, high = -math.inf if own[0] == every[0] else own[0], math.inf if own[-1] == every[-1] else own[-1]
        return Clause(self.column, low, high)

    def _interval(self, name: str) -> str:
        low, high = (repr(float(end) + 0.0).removesuffix(".0") for end in (self.low, self.high))
        if math.isinf(self.low) or math.isinf(self.high):
            return f"{name} <= {high}" if math.isinf(self.low) else f"{name} >= {low}"
        return f"{name} == {low}" if low == high else f"{low} <= {name} <= {high}"

    def legend(self, space: Space) -> str:
        """What its values stand for. Nothing where they have no labels."""
        variable = space.variables[self.column]
        if not (isinstance(variable, Categorical) and variable.labels):
            return ""
        return f"{variable.name}: {' or '.join(map(variable.label, self._values(variable)))}"

    def to_json(self, space: Space) -> dict[str, object]:
        """As a space file would give it: a list of values, or the ends of a range."""
        variable = space.variables[self.column]
        if isinstance(variable, Categorical) or self.codes:
            return {"values": self._values(variable)}
        low = variable.low if math.isinf(self.low) else self.low
        high = variable.high if math.isinf(self.high) else self.high
        return {"min": variable.value(min(low, self.high)), "max": variable.value(max(high, self.low))}

    def _values(self, variable: Variable) -> list[Value]:
        codes = self.codes or [c for c in range(int(variable.size)) if self.low <= c <= self.high]
        return [variable.value(code) for code in codes]


@dataclass(frozen=True)
class Mode:
    """Of the `tests` that meet every clause, `hits` are marked. Rules may overlap, but `members` never do."""

    clauses: tuple[Clause, ...]
    hits: int
    tests: int
    members: Rows = field(default_factory=lambda: np.empty(0, np.intp), compare=False, repr=False)
    is_firm: bool = True  # else its tests are too few to tell which variables matter, and the rule is a guess
    is_scattered: bool = False  # the marked tests that lie in no region, as a noisy rig's flukes do

    def covers(self, points: Floats) -> Flags:
        return covered(self.clauses, points)

    def describe(self, space: Space, labelled: Collection[str] = ()) -> str:
        return " and ".join(clause.describe(space, labelled) for clause in self.clauses) or "anywhere"

    def to_json(self, space: Space) -> dict[str, object]:
        variables = [space.names[clause.column] for clause in self.clauses]
        return {"rule": self.describe(space), "variables": variables, "hits": self.hits, "tests": self.tests}


def covered(clauses: Iterable[Clause], points: Floats) -> Flags:
    inside = np.ones(len(points), dtype=bool)
    for clause in clauses:
        inside &= clause.holds(points)
    return inside


def blanked(space: Space, points: Floats) -> Floats:
    """A copy in which an inactive variable has no value, and so meets no clause."""
    blank = np.array(points, order="F")
    for column, variable in enumerate(space.variables):
        if variable.when:
            blank[~space.active(points, column), column] = np.nan
    return blank


def span(space: Space, column: int, own: Floats) -> Clause:
    """The narrowest clause that these points meet."""
    codes = own[:, column]
    if space.ordered[column]:
        return Clause(column, float(codes.min()), float(codes.max()))
    return Clause(column, codes=tuple(np.unique(codes).tolist()))


def core_of(
    space: Space, own: Floats, others: Floats, columns: Sequence[int], may_add: bool = False
) -> list[Clause]:
    """The box in `columns` around `own`, less the edges where these are sparse among `others`.

    Both sets of points are `blanked`. With `may_add`, any variable joins that shuts out `others` beyond chance.
    """
    usable = np.flatnonzero(~np.isnan(own).any(axis=0)).tolist()
    chosen = [column for column in columns if column in usable]
    while True:
        box = [span(space, column, own) for column in chosen]
        others = others[covered(box, others)]
        cuts = []
        for column in usable if may_add and len(chosen) < _MOST_CLAUSES else chosen:
            gain, clause = _best_cut(space, column, own, others) if len(others) else (0.0, Clause(column))
            if gain > 0 and (column in chosen or _is_worth_adding(clause, own, others, len(usable))):
                cuts.append((gain, clause))
        if not cuts:
            return box
        _, clause = max(cuts, key=itemgetter(0))
        own, chosen = own[clause.holds(own)], list(dict.fromkeys([*chosen, clause.column]))


def _best_cut(space: Space, column: int, own: Floats, others: Floats) -> tuple[float, Clause]:
    """How many of `others` it shuts out, less a price for each of `own` that it loses."""
    price = _PRICE_OF_A_LOSS * (1.3 + len(others) / len(own))
    values, counts = np.unique(own[:, column], return_counts=True)
    codes = np.sort(others[:, column])
    below, up_to = np.searchsorted(codes, values), np.searchsorted(codes, values, "right")
    if space.ordered[column]:
        first = int(np.argmax(below - price * (np.cumsum(counts) - counts)))
        last = max(first, len(values) - 1 - int(np.argmax((price * np.cumsum(counts) - up_to)[::-1])))
        clause = Clause(column, values[first], values[last])
    else:
        clause = Clause(column, codes=tuple(values[up_to - below <= price * counts]))
    return float((~clause.holds(others)).sum() - price * (~clause.holds(own)).sum()), clause


def _is_worth_adding(clause: Clause, own: Floats, others: Floats, rivals: int) -> bool:
    kept = np.array([clause.holds(own).sum(), clause.holds(others).sum()])
    table = np.array([kept, [len(own), len(others)] - kept])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    surprise = (table * np.log(np.maximum(table, 1) / expected)).sum()
    places = 1 + min(len(own), table[1, 1])  # where each of its ends could have been
    return (
        surprise > math.log(rivals * places / _LEVEL) and table[1, 1] >= _SMALLEST_USEFUL_SHARE * table.sum()
    )


def stated(space: Space, box: Sequence[Clause], own: Floats, others: Floats) -> tuple[Clause, ...]:
    """The box as a person would write it: the most telling clause first, and round or open ends.

    These let in hardly more of `others`.
    """
    clauses = sorted(box, key=lambda clause: clause.holds(others).sum())
    box = clauses.copy()
    hits, misses = (int(covered(box, points).sum()) for points in (own, others))
    tolerated = int(3 * misses / hits + misses / 100)
    for may_open in (False, True):
        closed = clauses.copy()
        for place, tight in enumerate(box):
            if not tight.codes:
                beside = others[covered(clauses[:place] + clauses[place + 1 :], others), tight.column]
                clauses[place] = _widened(space, tight, hits, beside, tolerated, may_open)
    # A diagonal band spans both of its variables, and its rule should still name them.
    telling = [c for c in clauses if not _says_nothing(space, c)]
    telling = telling or [c for c in closed if not _says_nothing(space, c)]
    return _with_conditions(space, _without_twins(telling, others))


def _without_twins(clauses: list[Clause], others: Floats) -> list[Clause]:
    """A clause goes if it only repeats one on a variable that moves with its own."""
    for clause in clauses[::-1]:
        rest = [other for other in clauses if other is not clause]
        has_twin = any(_are_twins(others[:, [clause.column, other.column]]) for other in rest)
        if has_twin and covered(rest, others).sum() == covered(clauses, others).sum():
            clauses = rest
    return clauses


def _are_twins(pairs: Floats) -> bool:
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < _FEWEST_FOR_TWINS or not np.ptp(pairs, axis=0).all():
        return False
    return bool(np.abs(np.corrcoef(pairs.T)).min() >= _TWIN_CORRELATION)


def _says_nothing(space: Space, clause: Clause) -> bool:
    if clause.codes:
        return len(clause.codes) == space.variables[clause.column].size
    return math.isinf(clause.low) and math.isinf(clause.high)


def _widened(
    space: Space, clause: Clause, count: int, beside: Floats, tolerated: int, may_open: bool
) -> Clause:
    variable = space.variables[clause.column]
    width = variable.high - variable.low
    open_reach = may_open * max(_OPEN_REACH * width, 2 * (clause.high - clause.low) / count)

    def upper_end(end: float, border: float, codes: Floats) -> float:
        beyond = np.sort(codes[codes > end])
        nearest = float(beyond[tolerated]) if len(beyond) > tolerated else math.inf
        if math.isinf(nearest) and border - end <= open_reach:
            return math.inf
        if variable.size < math.inf and end.is_integer():
            return end
        return _roundest(end, min((end + nearest) / 2, end + _ROUNDING_REACH * width))

    low, high = -upper_end(-clause.low, -variable.low, -beside), upper_end(clause.high, variable.high, beside)
    return Clause(clause.column, low, high)


def _roundest(least: float, most: float) -> float:
    """The number with the fewest digits from `least` to `most`."""
    coarsest = -math.ceil(math.log10(max(abs(least), abs(most)) or 1.0))
    for decimals in range(coarsest, coarsest + 15):
        for number in (round(least, decimals), round(least + 10.0**-decimals / 2, decimals)):
            if least <= number <= most:
                return number
    return least


def _with_conditions(space: Space, clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """With the conditions under which its variables are active, since a table may hold anything where they are not."""
    by_column = {clause.column: clause for clause in clauses}
    waiting, order = list(by_column), list(by_column)
    while waiting:
        child = waiting.pop()
        for condition in space.variables[child].when:
            column = space.column(condition.variable)
            variable, clause = space.variables[column], by_column.get(column, Clause(column))
            lows, highs = zip(*condition.intervals, strict=True)
            if isinstance(variable, Categorical) or clause.codes or len(lows) > 1:
                codes = np.array(clause.codes or sorted(lows))
                allowed = replace(clause, column=0).holds(codes[:, np.newaxis]) & condition.holds(codes)
                by_column[column] = Clause(column, codes=tuple(codes[allowed].tolist()))
            else:
                by_column[column] = Clause(column, max(clause.low, lows[0]), min(clause.high, highs[0]))
            waiting.append(column)
            order.insert(order.index(child), column)
    return tuple(by_column[column] for column in dict.fromkeys(order))
