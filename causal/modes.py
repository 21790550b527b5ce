"""Short rules that say where in a space the marked tests lie, each with its support."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, xlogy

from ..scenarios.space import Space
from ..scenarios.variables import Categorical, Flags, Floats, Value

_MOST_CONDITIONS = 6
_MOST_MODES = 8
_MOST_CUTS = 64
_MOST_STARTS = 16
_MOST_PARTS = 4
_PRICE_OF_A_CLAUSE = 4.0
_FEWEST_HITS = 3
_SMALLEST_SHARE = 0.05
_LEVEL = 0.05
# With thousands of tests, a condition can be significant and still say next to nothing.
_SMALLEST_GAIN_IN_PRECISION = 0.03


@dataclass(frozen=True)
class Clause:
    """One variable's codes: a closed interval, or for an unordered variable a set."""

    column: int
    low: float = -math.inf
    high: float = math.inf
    codes: tuple[float, ...] = ()

    def holds(self, points: Floats) -> Flags:
        codes = points[:, self.column]
        return np.isin(codes, self.codes) if self.codes else (self.low <= codes) & (codes <= self.high)

    def describe(self, space: Space) -> str:
        variable = space.variables[self.column]
        if isinstance(variable, Categorical):
            return f"{variable.name} = {' or '.join(map(variable.label, self._values(variable)))}"
        low, high = (f"{end:.0f}" if variable.integer else f"{end:.4g}" for end in (self.low, self.high))
        if math.isinf(self.low) or math.isinf(self.high):
            return f"{variable.name} ≤ {high}" if math.isinf(self.low) else f"{variable.name} ≥ {low}"
        return f"{variable.name} = {low}" if low == high else f"{variable.name} from {low} to {high}"

    def to_json(self, space: Space) -> dict[str, object]:
        """As a space file would give it: a list of values, or the ends of a range."""
        variable = space.variables[self.column]
        if isinstance(variable, Categorical):
            return {"values": self._values(variable)}
        low, high = max(self.low, variable.low), min(self.high, variable.high)
        return {"min": variable.value(low), "max": variable.value(high)}

    def _values(self, variable: Categorical) -> list[Value]:
        codes = self.codes or [c for c in range(len(variable.values)) if self.low <= c <= self.high]
        return [variable.value(code) for code in codes]


@dataclass(frozen=True)
class Mode:
    """Of the `tests` that meet every clause, `hits` are marked."""

    clauses: tuple[Clause, ...]
    hits: int
    tests: int

    def covers(self, points: Floats) -> Flags:
        return _covered(self.clauses, points)

    def describe(self, space: Space) -> str:
        return ", ".join(clause.describe(space) for clause in self.clauses) or "anywhere"

    def to_json(self, space: Space) -> dict[str, object]:
        variables = [space.names[clause.column] for clause in self.clauses]
        return {"rule": self.describe(space), "variables": variables, "hits": self.hits, "tests": self.tests}


def find_modes(
    space: Space, points: Floats, marked: Flags, columns: Sequence[int] | None = None, thorough: bool = False
) -> list[Mode]:
    """Grow the best rule, set its hits aside, and go on. A clause must be more than chance would give.

    `thorough` also grows a rule from each part of each variable, which finds variables that act only together.
    """
    columns = range(len(space.names)) if columns is None else columns
    modes: list[Mode] = []
    left = np.ones(len(points), dtype=bool)
    fewest = max(_FEWEST_HITS, _SMALLEST_SHARE * marked.sum())
    while len(modes) < _MOST_MODES and (marked & left).sum() >= fewest:
        clauses = (_best_rule if thorough else _grow)(space, points[left], marked[left], columns)
        covered = _covered(clauses, points)
        if (marked & left & covered).sum() < fewest or (not clauses and (modes or marked.mean() < 0.5)):
            break
        modes.append(Mode(clauses, int((marked & covered).sum()), int(covered.sum())))
        left &= ~(covered & marked)
    return modes


def extent_of(space: Space, marked: Floats, points: Floats) -> Mode:
    """For too few marked points to give a rule: what they span, in the variables that narrow `points` most."""
    spans = [
        Clause(column, codes.min(), codes.max())
        if space.ordered[column]
        else Clause(column, codes=tuple(np.unique(codes)))
        for column, codes in enumerate(marked.T)
    ]
    chosen: list[Clause] = []
    while len(chosen) < _MOST_CONDITIONS:
        narrowest = min(spans, key=lambda span: _covered([*chosen, span], points).sum())
        if _covered([*chosen, narrowest], points).sum() == _covered(chosen, points).sum():
            break
        chosen.append(narrowest)
    return Mode(tuple(chosen), len(marked), int(_covered(chosen, points).sum()))


def _covered(clauses: Sequence[Clause], points: Floats) -> Flags:
    covered = np.ones(len(points), dtype=bool)
    for clause in clauses:
        covered &= clause.holds(points)
    return covered


def _best_rule(space: Space, points: Floats, marked: Flags, columns: Sequence[int]) -> tuple[Clause, ...]:
    def merit(clauses: tuple[Clause, ...]) -> float:
        covered = _covered(clauses, points)
        tests, hits = np.array([[max(covered.sum(), 1)], [(covered & marked).sum()]], dtype=float)
        # Weighted by precision, a rule for one region beats a loose one around several.
        score = float(_g_statistics(tests, hits, marked)[0] * hits[0] / tests[0])
        return score - _PRICE_OF_A_CLAUSE * len(clauses)

    starts = [start for column in columns for start in _parts(space, column, points[marked, column])]
    rules = [_grow(space, points, marked, columns, start) for start in (None, *starts[:_MOST_STARTS])]
    return max(rules, key=merit)


def _parts(space: Space, column: int, codes: Floats) -> list[Clause]:
    values, counts = np.unique(codes, return_counts=True)
    if not space.ordered[column]:
        return [Clause(column, codes=(value,)) for value in values[np.argsort(-counts)[:_MOST_PARTS]]]
    first, second = np.quantile(codes, [1 / 3, 2 / 3], method="nearest")
    return [Clause(column, high=first), Clause(column, low=second)]


def _grow(
    space: Space, points: Floats, marked: Flags, columns: Sequence[int], start: Clause | None = None
) -> tuple[Clause, ...]:
    clauses = {} if start is None else {start.column: start}

    def best_clause(column: int) -> tuple[float, Clause]:
        rows = _covered([clause for other, clause in clauses.items() if other != column], points)
        return _best_clause(space, column, points[rows, column], marked[rows], len(columns))

    while len(clauses) < _MOST_CONDITIONS:
        surplus, clause = max(
            (best_clause(c) for c in columns if c not in clauses), key=itemgetter(0), default=(0, None)
        )
        if surplus <= 0 or clause is None:
            break
        clauses[clause.column] = clause
    # An early clause may have stood in for later ones, or been cut before they sharpened the picture.
    for column in list(clauses):
        surplus, clauses[column] = best_clause(column)
        if surplus <= 0:
            del clauses[column]
    return tuple(clauses.values())


def _best_clause(
    space: Space, column: int, codes: Floats, marked: Flags, rivals: int
) -> tuple[float, Clause]:
    """The clause that best parts marked from unmarked, and by how much its G statistic beats chance."""
    best: tuple[float, Clause] = 0.0, Clause(column)
    values, group = np.unique(codes, return_inverse=True)
    if len(values) < 2:
        return best
    tests, hits = np.bincount(group), np.bincount(group, marked).astype(float)
    ordered = space.variables[column].ordered
    order = np.arange(len(values)) if ordered else np.argsort(-hits / tests, kind="stable")
    tests_before, hits_before = (np.concatenate([[0], np.cumsum(counts[order])]) for counts in (tests, hits))
    for start, stop, tried in _spans(hits[order], ordered):
        scores = _g_statistics(
            tests_before[stop] - tests_before[start], hits_before[stop] - hits_before[start], marked
        )
        surplus, chosen = scores.max() - chdtri(1, _LEVEL / (tried * rivals)), int(scores.argmax())
        if surplus > best[0]:
            inside = values[order[start[chosen] : stop[chosen]]]
            low = inside[0] if start[chosen] else -math.inf
            high = inside[-1] if stop[chosen] < len(values) else math.inf
            best = (
                surplus,
                Clause(column, low, high) if ordered else Clause(column, codes=tuple(sorted(inside))),
            )
    return best


def _spans(hits: Floats, ordered: bool) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], float]]:
    """Runs of values to try, and roughly how many independent tries they amount to."""
    count = len(hits)
    if not ordered:
        yield np.zeros(count - 1, dtype=np.intp), np.arange(1, count), 2.0 ** min(count - 1, 60) - 1
        return
    # A good interval begins and ends at a hit.
    edges = np.flatnonzero(hits)
    if not len(edges):
        return
    edges = np.unique(edges[np.linspace(0, len(edges) - 1, _MOST_CUTS).round().astype(int)])
    tries = min(count - 1, _MOST_CUTS)
    yield np.concatenate([edges * 0, edges]), np.concatenate([edges + 1, edges * 0 + count]), tries
    first, last = np.triu_indices(len(edges))
    yield edges[first], edges[last] + 1, (count - 1) * tries


def _g_statistics(tests: Floats, hits: Floats, marked: Flags) -> Floats:
    """For each group against the rest; zero unless the group is clearly the richer in hits."""

    def likelihood(hits: Floats | float, tests: Floats | float) -> Floats:
        return xlogy(hits, hits) + xlogy(tests - hits, tests - hits) - xlogy(tests, tests)

    all_hits, all_tests = float(marked.sum()), float(len(marked))
    parted = likelihood(hits, tests) + likelihood(all_hits - hits, all_tests - tests)
    rate = all_hits / all_tests
    richer = hits / tests >= rate + min(_SMALLEST_GAIN_IN_PRECISION, rate / 2)
    return np.where(richer, 2 * (parted - likelihood(all_hits, all_tests)), 0.0)
