"""What the results so far foretell of a scenario: whether it fails, and how long it runs."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ...scenarios.history import History
from ...scenarios.variables import Flags, Floats
from .features import Spots, Terrain
from .gaussian_process import Beliefs, Observations, Process
from .risk import Risk

_PACE = Beliefs(curved=-1.0, straight=-1.0, noise=-3.5)
_MOST_RUNS = 360
_MOST_TIMED_RUNS = 120
_FEWEST_RUNS = 2
_BLIND_CHANCE = 0.3


class Forecast:
    def __init__(self, terrain: Terrain, rng: np.random.Generator, timed: bool) -> None:
        self._terrain = terrain
        self._risks = [Risk(terrain, rng) for _ in terrain.space.targets]
        self._fitted: dict[int, Risk] = {}
        self._pace = Process(terrain.space, _PACE, rng) if timed else None
        self._typical_log_s = self._spread_log_s = 0.0
        #: The runs behind the latest fit, and their places in the history.
        self.runs, self.rows = terrain.spots(terrain.space.encode([])), np.empty(0, dtype=np.intp)
        #: Whether some runs came closer to failing than others.
        self.informed = False

    @property
    def idle(self) -> Flags:
        """The variables that the runs show to cause no targeted measure."""
        causes = [column for risk in self._risks for column in risk.causes]
        return ~np.isin(np.arange(len(self._terrain.space.names)), causes)

    def fit(self, history: History) -> None:
        self.rows = telling_rows(history.margins, _MOST_RUNS)
        self.runs = self._terrain.spots(history.points[self.rows])
        for target, margins in enumerate(history.margins[self.rows].T):
            known = ~np.isnan(margins)
            if known.sum() >= _FEWEST_RUNS:
                self._risks[target].fit(self.rows[known], self.runs.take(known), margins[known])
                self._fitted[target] = self._risks[target]
                self.informed |= len(np.unique(margins[known])) > 1
        durations = history.durations[self.rows]
        timed = np.flatnonzero(durations > 0)[-_MOST_TIMED_RUNS:]
        logs = np.log(durations[timed])
        if self._pace is None or not len(timed):
            return
        self._typical_log_s = logs.mean()
        if np.ptp(logs) > 0.01:
            self._spread_log_s = np.sqrt((logs.var() * len(logs) + 0.3) / (len(logs) + 1))
            values = (logs - self._typical_log_s) / self._spread_log_s
            seen = Observations(self.rows[timed], self.runs.inputs[timed], values, 0 * values)
            self._pace.fit(seen, self._terrain.leanings)

    def chances(self, spots: Spots) -> Floats:
        """One row per targeted requirement."""
        blind = np.full(len(spots.points), _BLIND_CHANCE / len(self._risks))
        return np.array(
            [
                risk.chance(spots) if target in self._fitted else blind
                for target, risk in enumerate(self._risks)
            ]
        )

    def log_seconds(self, spots: Spots) -> Floats:
        if self._pace is None or not self._spread_log_s:
            return np.full(len(spots.points), self._typical_log_s)
        return self._typical_log_s + self._spread_log_s * self._pace.predict(spots.inputs)[0].mean(axis=0)

    def likeness(self, first: Floats, second: Floats) -> Floats:
        """From 0 to 1 for each pair of inputs, by the variables that matter."""
        relevances = [risk.margin.relevance for risk in self._fitted.values()]
        stretch = np.sqrt(np.max([*relevances, np.full(first.shape[1], 0.1)], axis=0))
        return np.exp(-cdist(first * stretch, second * stretch, "sqeuclidean"))


def any_of(chances: Floats) -> Floats:
    """The chance of breaking at least one requirement, without losing tiny ones to rounding."""
    return -np.expm1(np.log1p(-np.minimum(chances, 1 - 1e-12)).sum(axis=0))


def telling_rows(margins: Floats, most: int) -> NDArray[np.intp]:
    """All rows; of too many, the latest, those that came closest to failing, and an even spread of the rest."""
    count = len(margins)
    if count <= most:
        return np.arange(count)
    # A fixed shuffle, so that few rows change from one fit to the next.
    lots = (np.arange(count) * 0.6180339887498949) % 1.0
    share = most // 3
    each = max(share // margins.shape[1], 1)
    for column in margins.T:
        lots[np.argpartition(np.where(column <= 0, -lots, column), each)[:each]] = 2.0
    lots[-share:] = 3.0
    return np.sort(np.argpartition(-lots, most)[:most])
