"""The operating conditions in coordinates where they are simple: normal scores, and independent choices."""

import heapq
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import ndtr

from ...scenarios.operating_conditions import OperatingConditions
from ...scenarios.variables import Floats

Indices = NDArray[np.intp]

_GRID = np.linspace(-7.0, 7.0, 1401)
_GRID_MASSES = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
_MOST_GROUPS = 600
_MOST_INPUTS_A_LIST = 32
_FURTHEST_INPUT = 12.0  # in standard deviations


class Scores(NamedTuple):
    """Under the conditions each column is independent, and those of `normal` are standard normal."""

    normal: Floats
    choices: Indices

    def take(self, rows: Indices | NDArray[np.bool_]) -> Self:
        return type(self)(self.normal[rows], self.choices[rows])


class RowGroups:
    """A sample's or a pool's rows in groups of like ones. An unusual row shares its group with few others."""

    def __init__(self, unit: Floats, masses: Floats) -> None:
        def entry(rows: Indices) -> tuple[float, int, int, Indices]:
            spans = np.ptp(unit[rows], axis=0)
            return -float(spans.max()) * len(rows) ** 0.25, int(rows[0]), int(spans.argmax()), rows

        heap = [entry(np.flatnonzero(masses))]
        while len(heap) < _MOST_GROUPS and heap[0][0] < -1e-9:
            _, _, column, rows = heapq.heappop(heap)
            values = unit[rows, column]
            is_low = values < (values.min() + values.max()) / 2
            heapq.heappush(heap, entry(rows[is_low]))
            heapq.heappush(heap, entry(rows[~is_low]))
        groups = [rows for *_, rows in heap]
        self.masses = np.array([masses[rows].sum() for rows in groups]) / masses.sum()
        self._rows = np.concatenate(groups)
        # A group's rows part the stretch from its number to the next in proportion to their masses.
        self._ends = np.concatenate(
            [
                at + np.r_[np.cumsum(masses[rows])[:-1] / masses[rows].sum(), 1]
                for at, rows in enumerate(groups)
            ]
        )
        self._centres = KDTree([unit[rows].mean(axis=0) for rows in groups])

    def draw(self, groups: Indices, rng: np.random.Generator) -> Indices:
        return self._rows[np.searchsorted(self._ends, groups + rng.uniform(1e-12, 1, len(groups)))]

    def nearest(self, unit: Floats) -> Indices:
        return np.asarray(self._centres.query(unit)[1])


class ScoreSpace:
    """An ordered variable has a normal score. An unordered one is a choice, and so is the group of a row."""

    def __init__(self, conditions: OperatingConditions, rng: np.random.Generator) -> None:
        self.conditions, space = conditions, conditions.space
        free = [at for at, variable in enumerate(space.variables) if variable.size > 1]
        drawn = [at for at in free if at not in conditions.sampled]
        self._ordered = [at for at in drawn if space.ordered[at]]
        self._listed = [at for at in drawn if not space.ordered[at]]
        self.normals = len(self._ordered)
        #: For each choice, the probability of each of its options.
        self.masses = [conditions.shares(at) for at in self._listed]
        self._groups = None
        if conditions.rows is not None:
            self._groups = RowGroups(self._unit_of_rows(conditions.rows), conditions.row_masses)
            self.masses.append(self._groups.masses)
        self._on_grid = {at: conditions.codes(at, ndtr(_GRID)) for at in self._ordered}

        self._scales: dict[int, tuple[float, float]] = {}
        self._also_scored: list[int] = []
        self._lists: dict[int, Floats] = {}
        for at in free:
            if space.ordered[at]:
                self._measure(at)
            else:
                size = int(space.variables[at].size)
                marks = np.eye(size) if size <= _MOST_INPUTS_A_LIST else _random_marks(size, rng)
                self._lists[at] = 2 * (marks - marks.mean(axis=0))
        widths = [1] * (len(self._scales) + len(self._also_scored)) + [
            m.shape[1] for m in self._lists.values()
        ]
        #: For each of a model's inputs, which relevance it has.
        self.input_columns = np.repeat(np.arange(len(widths)), widths)

    def _measure(self, at: int) -> None:
        conditions = self.conditions
        if conditions.rows is not None and at in conditions.sampled:
            values, masses = conditions.rows[:, conditions.sampled.index(at)], conditions.row_masses
        else:
            values, masses = self._on_grid[at], _GRID_MASSES
        mean = float(np.average(values, weights=masses))
        span = conditions.space.high[at] - conditions.space.low[at]
        sd = span * float(np.sqrt(np.average(((values - mean) / span) ** 2, weights=masses)))
        if conditions.space.discrete[at]:
            sd = max(sd, 0.4)  # a rare value is still only one step away
        self._scales[at] = mean, sd or span
        # A rig may be simple in the value or in its score, so where they differ a model gets both.
        if at in self._on_grid and not conditions.space.discrete[at]:
            strays = np.abs((values - mean) / (sd or span) - _GRID)[np.abs(_GRID) <= 3]
            self._also_scored += [at] * bool(strays.max() > 0.5)

    def points(self, scores: Scores, rng: np.random.Generator) -> Floats:
        conditions = self.conditions
        points = np.tile(conditions.space.low, (len(scores.normal), 1))
        for at, unit in zip(self._ordered, ndtr(scores.normal.T), strict=True):
            points[:, at] = conditions.codes(at, unit)
        points[:, self._listed] = scores.choices[:, : len(self._listed)]
        if self._groups and conditions.rows is not None:
            points[:, conditions.sampled] = conditions.rows[self._groups.draw(scores.choices[:, -1], rng)]
        return conditions.space.repair(points)

    def scores(self, points: Floats) -> Scores:
        """Roughly those that give these points."""
        normal = (
            np.array([self._score(at, points[:, at]) for at in self._ordered])
            .reshape(self.normals, len(points))
            .T
        )
        choices = points[:, self._listed].astype(np.intp)
        if self._groups:
            groups = self._groups.nearest(self._unit_of_rows(points[:, self.conditions.sampled]))
            choices = np.column_stack([choices, groups])
        return Scores(normal, choices)

    def log_density(self, scores: Scores) -> Floats:
        """Under the conditions, but for a constant."""
        chosen = (masses[own] for masses, own in zip(self.masses, scores.choices.T, strict=True))
        return np.asarray(
            sum(np.log(masses + 1e-300) for masses in chosen) - (scores.normal**2).sum(axis=1) / 2
        )

    def inputs(self, points: Floats) -> Floats:
        """What a model sees of each point."""
        values = [(points[:, at] - mean) / sd for at, (mean, sd) in self._scales.items()]
        values += [self._score(at, points[:, at]) for at in self._also_scored]
        marks = [marks[points[:, at].astype(np.intp)] for at, marks in self._lists.items()]
        return np.column_stack([*values, *marks]).clip(-_FURTHEST_INPUT, _FURTHEST_INPUT)

    def _score(self, at: int, codes: Floats) -> Floats:
        """Of all the scores that give a code, the likeliest."""
        first, last = (np.searchsorted(self._on_grid[at], codes, side) for side in ("left", "right"))
        return np.clip(0.0, _GRID[np.minimum(first, last - 1).clip(0)], _GRID[np.maximum(last - 1, 0)])

    def _unit_of_rows(self, rows: Floats) -> Floats:
        space, columns = self.conditions.space, self.conditions.sampled
        return np.asarray((rows - space.low[columns]) / (space.high - space.low)[columns])


def _random_marks(size: int, rng: np.random.Generator) -> Floats:
    """As far apart as the rows of an identity matrix, in fewer columns."""
    return np.asarray(rng.choice([-1.0, 1.0], (size, _MOST_INPUTS_A_LIST)) / np.sqrt(_MOST_INPUTS_A_LIST))
