"""A rehearsal as a hint: corrected where real runs differ from it, and heeded as far as it has foretold them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from ...scenarios.history import History
from ...scenarios.variables import Flags, Floats
from .features import Spots, Terrain
from .forecast import Forecast, any_of
from .gaussian_process import AT_LEAST, AT_MOST, Beliefs, Observations, Process
from .rehearsal import Rehearsal

_CORRECTION = Beliefs(curved=0.0, straight=-1.5, noise=0.5)
_CORRECTION_DEVIATION = 2.0  # about, before any run
_SURE = 0.99
_PASS_CREDIT = 0.5
_MOST_JUDGED = 200
_FIRST_LOG_ODDS, _IGNORED_LOG_ODDS, _MOST_LOG_ODDS = 1.0, -1.0, 5.0
_LOG_SECONDS_ERROR = 0.4


class Trust:
    """The odds that the hint foretells better than the forecast. They are bounded, so that they can turn."""

    def __init__(self) -> None:
        self._log_odds = _FIRST_LOG_ODDS

    @property
    def share(self) -> float:
        return float(expit(self._log_odds)) if self._log_odds > _IGNORED_LOG_ODDS else 0.0

    @property
    def earned(self) -> bool:
        return self._log_odds > _FIRST_LOG_ODDS

    def weigh(self, evidence: float) -> None:
        self._log_odds = float(np.clip(self._log_odds + evidence, -_MOST_LOG_ODDS, _MOST_LOG_ODDS))


class Hint:
    def __init__(self, terrain: Terrain, rehearsal: Rehearsal, rng: np.random.Generator) -> None:
        self.rehearsal, self._terrain = rehearsal, terrain
        self.verdicts, self.durations = Trust(), Trust()
        self._correction = Process(terrain.space, _CORRECTION, rng)
        self._corrected = False
        self._log_slowdown: float | None = None  # of real runs against rehearsed ones
        self._judged = 0

    def judge(self, history: History, forecast: Forecast) -> None:
        """Score both on the runs that have come in since they were fitted."""
        rows = np.arange(self._judged, len(history))[-_MOST_JUDGED:]
        rows = rows[~np.isnan(history.margins[rows]).all(axis=1)]
        self._judged = len(history)
        spots = self._terrain.spots(history.points[rows])
        rehearsed = self.rehearsal.confirm(spots.points)
        failed = np.asarray((history.margins[rows] <= 0).any(axis=1))
        hinted, own = self._chances(spots, rehearsed), any_of(forecast.chances(spots))
        gains = np.log(_chance_of(failed, hinted) / _chance_of(failed, own))
        # Most runs pass, so even a wrong hint foretells passes well. That earns it less.
        self.verdicts.weigh(np.nansum(np.where(failed | (gains < 0), gains, _PASS_CREDIT * gains)))
        if self._log_slowdown is not None:
            logs = np.log(np.where(history.durations[rows] > 0, history.durations[rows], np.nan))
            hinted = self.rehearsal.log_seconds(rehearsed) + self._log_slowdown
            gains = (logs - forecast.log_seconds(spots)) ** 2 - (logs - hinted) ** 2
            self.durations.weigh(np.nansum(gains) / (2 * _LOG_SECONDS_ERROR**2))

    def fit(self, history: History, forecast: Forecast) -> None:
        rehearsed = self.rehearsal.confirm(forecast.runs.points)
        offsets, margins = self._offsets(rehearsed), history.margins[forecast.rows]
        known = ~np.isnan(offsets) & ~np.isnan(margins).all(axis=1)
        if known.any():
            sides = np.where((margins[known] <= 0).any(axis=1), AT_LEAST, AT_MOST)
            seen = Observations(forecast.rows[known], forecast.runs.inputs[known], -offsets[known], sides)
            self._correction.fit(seen, self._terrain.leanings)
            self._corrected = True
        durations, logs = history.durations[forecast.rows], self.rehearsal.log_seconds(rehearsed)
        if (timed := (durations > 0) & ~np.isnan(logs)).any():
            self._log_slowdown = float(np.mean(np.log(durations[timed]) - logs[timed]))

    def blend(
        self, spots: Spots, rows: NDArray[np.intp], chance: Floats, log_s: Floats
    ) -> tuple[Floats, Floats]:
        """The forecast's chances and durations of these rehearsed points, moved towards the hint's."""
        chance = chance + self.verdicts.share * np.nan_to_num(self._chances(spots, rows) - chance)
        gaps = self.rehearsal.log_seconds(rows) - log_s
        # A hint that is wrong about both would waste its tests on the longest runs.
        if self.verdicts.earned and not np.isnan(gaps).all():
            log_s = log_s + self.durations.share * np.nan_to_num(gaps - np.nanmean(gaps))
        return chance, log_s

    def _offsets(self, rows: NDArray[np.intp]) -> Floats:
        return _CORRECTION_DEVIATION * ndtri(self.rehearsal.chances(rows))

    def _chances(self, spots: Spots, rows: NDArray[np.intp]) -> Floats:
        if not self._corrected:
            return self.rehearsal.chances(rows)
        mean, deviation = self._correction.predict(spots.inputs)
        return ndtr((mean + self._offsets(rows)) / deviation).mean(axis=0)


def _chance_of(failed: Flags, chances: Floats) -> Floats:
    return np.where(failed, chances, 1 - chances).clip(1 - _SURE, _SURE)
