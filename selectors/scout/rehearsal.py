"""Scenarios tried on a cheap backend, and what it said of each."""

import numpy as np
from numpy.typing import NDArray

from ...scenarios.history import History, Rows
from ...scenarios.plugin import Rehearse
from ...scenarios.requirements import closeness, near_miss_scale
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats
from .features import Terrain, best_of_cells
from .variation import varied

_REPEATS = 4
_BREEDING_ROUNDS = 6
_FEWEST_PARENTS = 20
# The columns of a tally.
_RUNS, _ANSWERS, _FAILURES, _CLOSENESS, _TIMED, _LOG_SECONDS = range(6)


class Rehearsal:
    def __init__(self, terrain: Terrain, rehearse: Rehearse) -> None:
        self._terrain, self._space, self._rehearse = terrain, terrain.space, rehearse
        self._points, self._tallies = Rows(len(terrain.space.names)), Rows(6)
        self._rows: dict[bytes, int] = {}
        self._scales: list[float] = []

    @property
    def points(self) -> Floats:
        return self._points.array

    def survey(self, runs: int, untried: Untried, rng: np.random.Generator) -> None:
        """Spend about `runs` on finding, in as many cells as possible, scenarios that fail time after time."""
        if self._space.size <= runs // _REPEATS:
            self.confirm(untried.sample(rng, int(self._space.size)))
            return
        on_a_pool = self._space.pool is not None
        self._try(untried.sample(rng, max(runs * (3 if on_a_pool else 1) // 4, 1)))
        for _ in range(0 if on_a_pool or not len(self.points) else _BREEDING_ROUNDS):
            chances = np.nan_to_num(self.chances())
            parents = best_of_cells(self._terrain.cells(self.points), chances, runs)
            parents = parents[: max(int((chances[parents] > 0.5).sum()) * 2, _FEWEST_PARENTS)]
            self._try(varied(self._space, self.points[parents], runs // (2 * _BREEDING_ROUNDS), rng))
        cells, chances = self._terrain.cells(self.points), np.nan_to_num(self.chances())
        self.confirm(self.points[best_of_cells(cells, chances, runs // (4 * _REPEATS))])

    def confirm(self, points: Floats) -> NDArray[np.intp]:
        """Rehearse each point until it has its repeats. Returns their rows."""
        rows = self._entered(points)
        different = np.unique(rows)
        missing = np.maximum(_REPEATS - self._tallies.array[different, _RUNS], 0).astype(int)
        self._try(self.points[np.repeat(different, missing)])
        return rows

    def chances(self, rows: NDArray[np.intp] | slice = slice(None)) -> Floats:
        """The share of failures, with one more run imagined from how close they came. NaN without an answer."""
        tallies = self._tallies.array[rows]
        with np.errstate(invalid="ignore"):
            imagined = 0.02 + 0.68 * (tallies[:, _CLOSENESS] / tallies[:, _ANSWERS]) ** 3
        return (tallies[:, _FAILURES] + imagined) / (tallies[:, _ANSWERS] + 1)

    def log_seconds(self, rows: NDArray[np.intp] | slice = slice(None)) -> Floats:
        tallies = self._tallies.array[rows]
        with np.errstate(invalid="ignore"):
            return tallies[:, _LOG_SECONDS] / tallies[:, _TIMED]

    def _entered(self, points: Floats) -> NDArray[np.intp]:
        for point in points:
            if self._rows.setdefault(point.tobytes(), len(self._points)) == len(self._points):
                self._points.append(point)
                self._tallies.append(np.zeros(6))
        return np.array([self._rows[point.tobytes()] for point in points], dtype=np.intp)

    def _try(self, points: Floats) -> None:
        if not len(points):
            return
        rows, outcomes = self._entered(points), self._rehearse(self._space.decode(points))
        np.add.at(self._tallies.array[:, _RUNS], rows, 1)
        sound = History(self._space)
        for point, outcome in zip(points, outcomes, strict=True):
            sound.add(point, outcome)
        if not len(sound):
            return
        rows = rows[[outcome.error is None for outcome in outcomes]]
        self._scales = self._scales or [near_miss_scale(margins) for margins in sound.margins.T]
        nearest = np.fmax.reduce(list(map(closeness, sound.margins.T, self._scales)))
        timed = sound.durations > 0
        logs = np.log(np.where(timed, sound.durations, 1.0))
        failed = (sound.margins <= 0).any(axis=1)
        news = np.column_stack([~np.isnan(nearest), failed, np.nan_to_num(nearest), timed, logs])
        np.add.at(self._tallies.array[:, _ANSWERS:], rows, news)
