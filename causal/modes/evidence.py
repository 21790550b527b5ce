"""How well one box, in each small set of variables, accounts for a group of failures.

The evidence is the chance that a box drawn at random holds the group and gives the verdicts that were seen. It takes
the tests' places as given, so it is as sound after a search as after random tests.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ...scenarios.variables import Flags, Floats

Bits = NDArray[np.uint64]
Witnesses = tuple[Floats, Floats]  # the points and margins of some tests

MOST_VARIABLES = 16
# Where the subsets of some size are more than this, only those of the likeliest variables are tried.
_MOST_OF_A_SIZE, _LIKELIEST = 600, 9
# The chance that a region depends on 0, 1, 2… variables.
_CHANCE_OF_SIZE = (0.02, 0.13, 0.35, 0.3, 0.2)
_DRAWS = 32
# A box's sides fall along a variable at one of these rates, so it spans from about half of the range to a twentieth.
_SIDE_RATES = (3.0, 6.0, 12.0, 40.0)
# Among many tests only a tight box fits, so some draws are made tighter, and weighted to make up for it.
_TIGHTENINGS = (1.0, 1.0, 0.3, 0.06)
# The other boxes hold passes too: their region is curved, or the rig is noisy.
_CHANCE_OF_A_PURE_BOX = 0.85
_STEEPNESS = 15.0  # of a typical slope, in log-odds over a variable's range
_NEWTON_STEPS = 12
_NEIGHBOURS = 24
_TWIN_DISTANCE = 0.1  # in the median variable
# As a logarithm. Neighbours' margins are not independent, and another region nearby may have lowered them.
_MOST_MARGIN_EVIDENCE = 6.0


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    top = np.maximum(logs.max(axis=axis, keepdims=True), -1e30)
    return np.asarray(np.log(np.exp(logs - top).sum(axis=axis) + 1e-30) + top.squeeze(axis))


@dataclass(frozen=True)
class Group:
    """Failures taken for one region. The logarithms have an entry for each subset of the variables."""

    rows: tuple[int, ...]
    by_verdicts: Floats
    by_margins: Floats
    agreement: float = 0.0  # how much likelier their margins are, if the same variables matter to all of them

    @cached_property
    def logs(self) -> Floats:
        return self.by_verdicts + self.by_margins

    @cached_property
    def total(self) -> float:
        return float(log_sum(self.logs))

    @property
    def score(self) -> float:
        return self.total + self.agreement

    @cached_property
    def best(self) -> int:
        return int(self.logs.argmax())


class Evidence:
    """Points are on a scale from 0 to 1, NaN where a variable has no value. Sets of passes are kept as bits.

    The variables that are likeliest to matter come first.
    """

    def __init__(
        self, unit: Floats, ordered: Flags, sizes: Floats, passes: Floats, witnesses: Witnesses | None
    ) -> None:
        self._witnesses = witnesses
        self.unit, self.ordered, self.passes = unit, ordered, passes
        self.sizes, count = sizes, unit.shape[1]
        levels = [
            list(
                combinations(range(count if math.comb(count, size) <= _MOST_OF_A_SIZE else _LIKELIEST), size)
            )
            for size in range(min(len(_CHANCE_OF_SIZE), count + 1))
        ]
        self.subsets = [subset for level in levels for subset in level]
        self.log_prior = np.log([_CHANCE_OF_SIZE[len(s)] / len(levels[len(s)]) for s in self.subsets])
        self.log_prior -= log_sum(self.log_prior)
        self.uses = np.array(
            [[column in subset for column in range(count)] for subset in self.subsets], float
        )
        places = {subset: place for place, subset in enumerate(self.subsets)}
        # Each subset is an earlier one and one more variable.
        self._steps = [
            (np.array([places[s[:-1]] for s in level]), np.array([s[-1] for s in level]))
            for level in levels[1:]
        ]

        rng = np.random.default_rng(0)
        self._rates = rng.permuted(np.resize(_SIDE_RATES, (count, _DRAWS)), axis=1)
        self._tightening = np.resize(_TIGHTENINGS, _DRAWS)
        shares = rng.permuted(np.broadcast_to((np.arange(_DRAWS) + 0.5) / _DRAWS, (2, count, _DRAWS)), axis=2)
        self._reaches = -np.log(shares) * self._tightening / self._rates

        # All variables on one axis, so that one search finds the passes below every side of every box.
        self._offsets = 4.0 * np.arange(count)[:, np.newaxis]
        placed = np.nan_to_num(passes.T, nan=2.0) + self._offsets
        order = np.argsort(placed, axis=None, kind="stable")
        self._axis = placed.ravel()[order]
        single = _packed(np.eye(len(passes), dtype=bool))
        toggles = np.vstack([np.zeros((1, single.shape[1]), np.uint64), single[order % max(len(passes), 1)]])
        self._below = np.bitwise_xor.accumulate(toggles).T.copy()
        self._everyone = _packed(np.ones((1, len(passes)), dtype=bool))[0]
        self._groups: dict[tuple[int, ...], Group] = {}
        self._margins: dict[int, Floats] = {}
        self._slopes: dict[tuple[int, ...], float] = {}
        self._purities: dict[int, Floats] = {}
        self._of_values: dict[tuple[int, frozenset[float]], tuple[Bits, float]] = {}

    def group(self, rows: Iterable[int]) -> Group:
        """These failures as one box."""
        if (key := tuple(sorted(rows))) not in self._groups:
            for row in set(key) - self._margins.keys():
                self._margins[row] = self.bounded(self._of_margins(row))
            summed = np.sum([self._margins[row] for row in key], axis=0)
            by_margins = self.bounded(summed)
            self._groups[key] = Group(key, self._of_box(key), by_margins, summed.max() - by_margins.max())
        return self._groups[key]

    def _of_box(self, rows: tuple[int, ...]) -> Floats:
        own = self.unit[list(rows)]
        low, high = own.min(axis=0)[:, np.newaxis], own.max(axis=0)[:, np.newaxis]
        unusable = np.isnan(low[:, 0])
        low[unusable] = high[unusable] = 0.5
        reaches = np.minimum(self._reaches, np.array([low, 1 - high]))
        first = np.searchsorted(self._axis, low - reaches[0] + self._offsets - 1e-12)
        last = np.searchsorted(self._axis, high + reaches[1] + self._offsets + 1e-12)
        inside = self._below[:, first] ^ self._below[:, last]  # word, variable, draw
        weights = self._rates * (reaches.sum(axis=0) * (1 / self._tightening - 1) - (high - low))
        weights += (reaches == self._reaches).sum(axis=0) * np.log(self._tightening) - np.log1p(self._rates)
        for column in np.flatnonzero(~self.ordered & ~unusable).tolist():
            bits, weights[column] = self._of_set(column, frozenset(own[:, column].tolist()))
            inside[:, column] = bits[:, np.newaxis]
        weights[unusable] = -1e4

        levels = [np.broadcast_to(self._everyone[:, np.newaxis, np.newaxis], (len(inside), 1, _DRAWS))]
        start = 0
        for earlier, added in self._steps:
            levels.append(levels[-1].take(earlier - start, axis=1) & inside.take(added, axis=1))
            start += levels[-2].shape[1]
        counts = np.concatenate([np.bitwise_count(bits).sum(axis=0, dtype=np.uint16) for bits in levels])
        logs = self._purity(len(rows)).take(counts) + self.uses @ weights
        return log_sum(logs.astype(np.float32)) - math.log(_DRAWS) + self.log_prior

    def passes_in(self, group: Group) -> int:
        """How many lie among its failures, in its likeliest variables."""
        own, inside = self.unit[list(group.rows)], np.ones(len(self.passes), dtype=bool)
        for column in self.subsets[group.best]:
            codes, held = self.passes[:, column], own[:, column]
            inside &= (
                (held.min() <= codes) & (codes <= held.max())
                if self.ordered[column]
                else np.isin(codes, held)
            )
        return int(inside.sum())

    def _of_set(self, column: int, values: frozenset[float]) -> tuple[Bits, float]:
        """The passes with these values of an unordered variable, and the chance of a box with just these."""
        if (column, values) not in self._of_values:
            bits = _packed(np.isin(self.passes[np.newaxis, :, column], list(values)))[0]
            ways = math.comb(int(self.sizes[column]), len(values))
            self._of_values[column, values] = bits, -math.log(ways) - (len(values) - 0.5) * math.log(2)
        return self._of_values[column, values]

    def _purity(self, failures: int) -> Floats:
        """The chance of the verdicts in a box, by how many passes it holds. Its rate of failure is Beta(2, 1)."""
        if failures not in self._purities:
            passes = np.arange(1, len(self.passes) + 1)
            steps = np.log([2 / (failures + 2), *(passes / (passes + failures + 2))])
            logs = np.cumsum(steps) + math.log(1 - _CHANCE_OF_A_PURE_BOX)
            logs[0] = np.logaddexp(logs[0], math.log(_CHANCE_OF_A_PURE_BOX))
            self._purities[failures] = logs
        return self._purities[failures]

    def of_slope(self, rows: tuple[int, ...]) -> float:
        """The evidence for a logistic boundary in the ordered variables, by Laplace's approximation."""
        if rows not in self._slopes:
            places = np.nan_to_num(np.vstack([self.unit[list(rows)], self.passes])[:, self.ordered] - 0.5)
            inputs = np.column_stack([places, np.ones(len(places))])
            inputs[len(rows) :] *= -1
            weights, precision = np.zeros(inputs.shape[1]), np.eye(inputs.shape[1]) / _STEEPNESS**2
            for _ in range(_NEWTON_STEPS):
                wrong = np.exp(-np.logaddexp(0, inputs @ weights))
                curvature = (inputs.T * wrong * (1 - wrong)) @ inputs + precision
                weights += np.linalg.solve(curvature, inputs.T @ wrong - precision @ weights)
            misfit = np.logaddexp(0, -inputs @ weights).sum() + weights @ precision @ weights / 2
            self._slopes[rows] = -misfit - np.linalg.slogdet(curvature * _STEEPNESS**2)[1] / 2
        return self._slopes[rows]

    def gaps(self, first: Floats, second: Floats) -> Floats:
        """How far each of `first` is from each of `second`, in each variable."""
        gaps = np.abs(first[:, np.newaxis] - second)
        gaps[..., ~self.ordered] = np.sign(gaps[..., ~self.ordered]) / 2
        gaps[np.isnan(gaps)] = 0.5
        gaps[np.isnan(first)[:, np.newaxis] & np.isnan(second)] = 0.0
        return gaps

    def _of_margins(self, row: int) -> Floats:
        """In the variables that matter, a failure's neighbours all come close to failing, whatever else they do.

        Twins of the failure tell nothing, as they are its neighbours in any variables.
        """
        if self._witnesses is None:
            return np.zeros(len(self.subsets))
        others, margins = self._witnesses
        gaps = self.gaps(self.unit[[row]], others)[0]
        strangers = np.sort(gaps, axis=1)[:, gaps.shape[1] * 2 // 3] > _TWIN_DISTANCE
        if strangers.sum() <= _NEIGHBOURS:
            return np.zeros(len(self.subsets))
        distances = self.uses @ gaps[strangers].T ** 2
        nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
        ranks = np.searchsorted(np.sort(margins[strangers]), margins[strangers], "right") / strangers.sum()
        ceilings = np.maximum.accumulate(ranks[nearest], axis=1)
        logs = log_sum(-np.arange(1.0, _NEIGHBOURS + 1) * np.log(ceilings))
        logs[0] = logs.min()
        return logs

    def bounded(self, by_margins: Floats) -> Floats:
        """Margins may favour some variables over others, but never enough to overrule clear verdicts."""
        logs = np.maximum(by_margins - by_margins.max(), -_MOST_MARGIN_EVIDENCE)
        return logs - log_sum(logs + self.log_prior)


def _packed(flags: Flags) -> Bits:
    padded = np.pad(flags, ((0, 0), (0, 64 - flags.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64)
