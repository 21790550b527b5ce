"""Each variable cut into a few levels, and how closely the levels of two variables go together."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from ..scenarios.space import Space
from ..scenarios.variables import Floats, Variable

_MOST_ORDERED_LEVELS = 8
_MOST_UNORDERED_LEVELS = 24


@dataclass(frozen=True)
class Levels:
    of_run: NDArray[np.intp]
    codes: Floats  # a tested code that stands for each level

    @property
    def indicators(self) -> Floats:
        return np.eye(len(self.codes))[self.of_run]


def levels_of(space: Space, column: int, codes: Floats, most: int = _MOST_ORDERED_LEVELS) -> Levels:
    values, group, counts = np.unique(codes, return_inverse=True, return_counts=True)
    if not space.ordered[column]:
        # The rarest values of a long list share a level.
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        group = np.minimum(rank, _MOST_UNORDERED_LEVELS - 1)[group]
    elif len(values) > most:
        # Halfway between equal counts and equal widths: a search crowds its tests into a corner.
        by_count = (np.cumsum(counts) - counts / 2) / len(codes)
        place = (by_count + (values - values[0]) / np.ptp(values)) / 2
        group = np.minimum(place * most, most - 1).astype(np.intp)[group]
    kept, group = np.unique(group, return_inverse=True)
    middles = [np.quantile(codes[group == level], 0.5, method="lower") for level in range(len(kept))]
    return Levels(group, np.array(middles))


def association(first: NDArray[np.intp], second: NDArray[np.intp]) -> tuple[float, float]:
    """Cramér's V, less what chance gives, and the p-value of Pearson's test."""
    width = int(second.max()) + 1
    table = np.bincount(first * width + second, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 0.0, 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(first)
    statistic = float(((table - expected) ** 2 / expected).sum())
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    strength = np.sqrt(max(statistic - freedom, 0.0) / len(first) / (min(table.shape) - 1))
    return float(strength), float(chdtrc(freedom, statistic))


def rounded(variable: Variable, code: float, digits: int) -> float:
    """A code that is easy to read: whole, or with so many digits of the variable's range."""
    if variable.size < math.inf:
        return float(round(code))
    decimals = digits - math.ceil(math.log10(variable.high - variable.low))
    return float(min(max(round(code, decimals), variable.low), variable.high))
