"""Runs made ready for estimating effects: each scenario once, few enough rows and columns, values in levels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from ...scenarios.geometry import distances
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats, Variable
from ..screening import screened_variables

VERDICT, MARGIN = 0, 1

MOST_SCENARIOS = 2000
# Of more variables than this, only a shortlist is judged.
MOST_VARIABLES = 100
SHORTLIST = 30
_SHARE_FOR_CHOOSING = 1 / 3
_MOST_ORDERED_LEVELS = 8
_MOST_UNORDERED_LEVELS = 24


@dataclass(frozen=True)
class Dataset:
    points: Floats
    outcomes: Floats  # at VERDICT the share of a scenario's runs that violated, at MARGIN its severity
    weights: Floats  # how many scenarios each stands for

    @property
    def failing(self) -> Flags:
        return self.outcomes[:, VERDICT] >= 0.5

    def take(self, rows: Flags | list[int]) -> "Dataset":
        return Dataset(self.points[rows], self.outcomes[rows], self.weights[rows])


def gather(points: Floats, margins: Floats, seed: int, most: int = MOST_SCENARIOS) -> Dataset:
    """Repeats are merged: on a pool or a steady rig they are copies, and would pass for more evidence."""
    different, group = different_rows(points)
    counts = np.bincount(group)
    columns = ((margins <= 0).any(axis=1), severity_of(margins))
    outcomes = np.column_stack([np.bincount(group, column) / counts for column in columns])
    weights = np.ones(len(different))
    if len(different) > most:
        # The rarer verdict gets up to half of the sample.
        rng, violated = np.random.default_rng(seed), outcomes[:, VERDICT] > 0
        rare, common = sorted((np.flatnonzero(violated), np.flatnonzero(~violated)), key=len)
        taken = min(len(rare), most // 2)
        weights[:] = 0.0
        for rows, count in ((rare, taken), (common, most - taken)):
            weights[rng.choice(rows, count, replace=False)] = len(rows) / max(count, 1)
    return Dataset(different, outcomes, weights).take(weights > 0)


def severity_of(margins: Floats) -> Floats:
    """From 0 (the safest run) to 1 (the worst), over the requirements in the columns.

    Unlike closeness it also tells violations apart, which is all there is to learn once a search fails every time.
    A rig's 1000 for "no such actor" is merely far.
    """
    squashed = np.full(margins.shape, -1.0)
    for column, own in enumerate(np.clip(margins, -1e300, 1e300).T):
        known = ~np.isnan(own)
        sizes = np.unique(np.abs(own[known & (own != 0)]))
        typical = np.quantile(sizes, 0.5, method="lower") if len(sizes) else 1.0
        squashed[known, column] = -own[known] / (typical + np.abs(own[known]))
    worst = squashed.max(axis=1)
    return np.asarray((worst - worst.min()) / (np.ptp(worst) or 1.0))


def different_rows(points: Floats) -> tuple[Floats, np.ndarray]:
    """Like `np.unique` along the rows, several times faster."""
    rows = np.ascontiguousarray(points + 0.0)
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], group


def spread_out(space: Space, points: Floats, most: int) -> list[int]:
    """Rows of which each is the farthest from those before it, so that rare values are kept."""
    rows, nearest = list[int](), np.full(len(points), np.inf)
    while len(rows) < min(len(points), most):
        rows.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances(space, points[rows[-1:]], points)[0])
        nearest[rows] = -1.0
    return rows


def shortlisted(space: Space, data: Dataset, seed: int) -> tuple[list[int], Dataset]:
    """The columns worth judging in a very wide space, and the runs left: those that chose a column would flatter it."""
    if len(space.names) <= MOST_VARIABLES:
        return list(range(len(space.names))), data
    count = len(data.points)
    choosing = np.random.default_rng(seed).permutation(count) < _SHARE_FOR_CHOOSING * count
    if choosing.all():
        return list(range(SHORTLIST)), data
    part = data.take(choosing)
    points, severity = part.points, part.outcomes[:, MARGIN]
    grades = 2 * part.failing + (severity > np.median(severity))
    p_values = [
        association(levels_of(space, c, codes, 4).of_run, grades)[1] for c, codes in enumerate(points.T)
    ]
    by_forest = sorted(screened_variables(space, points, part.failing), key=p_values.__getitem__)
    by_p_value = np.argsort(p_values, kind="stable").tolist()
    columns = list(dict.fromkeys([*by_forest[: SHORTLIST // 2], *by_p_value]))[:SHORTLIST]
    return sorted(columns), data.take(~choosing)


@dataclass(frozen=True)
class VariableLevels:
    """One variable cut into a few levels."""

    of_run: NDArray[np.intp]
    codes: Floats  # a tested code that stands for each level

    @property
    def indicators(self) -> Floats:
        return np.eye(len(self.codes))[self.of_run]


def levels_of(space: Space, column: int, codes: Floats, most: int = _MOST_ORDERED_LEVELS) -> VariableLevels:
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
    return VariableLevels(group, np.array(middles))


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
    scale = code if getattr(variable, "log", False) else variable.high - variable.low
    decimals = digits - math.ceil(math.log10(scale))
    return float(min(max(round(code, decimals), variable.low), variable.high))
