"""Scenarios tried on a cheap backend, and how far to believe it.

Its results are a hint: corrected where real runs differ, and trusted as far as it has predicted them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from ...causal.gaussian_process import AT_LEAST, AT_MOST, GaussianProcess, Hyperprior, Observations
from ...scenarios.history import History, Rows
from ...scenarios.plugin import Rehearse
from ...scenarios.requirements import closeness, near_miss_scale
from ...scenarios.untried import Untried
from ...scenarios.variables import Flags, Floats
from ..variation import varied
from .features import EncodedPoints, Features, best_of_cells
from .forecast import Forecast, any_of

_REPEATS = 4
_BREEDING_ROUNDS = 6
_FEWEST_PARENTS = 20
# The columns of a tally.
_RUNS, _ANSWERS, _FAILURES, _CLOSENESS, _TIMED, _LOG_SECONDS = range(6)

_CORRECTION = Hyperprior(curved=0.0, straight=-1.5, noise=0.5)
_CORRECTION_DEVIATION = 2.0  # roughly that of the correction before any run
_SURE = 0.99
_PASS_CREDIT = 0.5
_MOST_JUDGED = 200
_FIRST_LOG_ODDS, _IGNORED_LOG_ODDS, _MOST_LOG_ODDS = 1.0, -1.0, 5.0
_LOG_SECONDS_ERROR = 0.4


class Rehearsal:
    """The rehearsed points, with a tally of the runs of each."""

    def __init__(self, features: Features, rehearse: Rehearse) -> None:
        self._features, self._space, self._rehearse = features, features.space, rehearse
        self._points, self._tallies = Rows(len(features.space.names)), Rows(6)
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
            parents = best_of_cells(self._features.cells(self.points), chances, runs)
            parents = parents[: max(int((chances[parents] > 0.5).sum()) * 2, _FEWEST_PARENTS)]
            self._try(varied(self._space, self.points[parents], runs // (2 * _BREEDING_ROUNDS), rng))
        cells, chances = self._features.cells(self.points), np.nan_to_num(self.chances())
        self.confirm(self.points[best_of_cells(cells, chances, runs // (4 * _REPEATS))])

    def confirm(self, points: Floats) -> NDArray[np.intp]:
        """Rehearse each point until it has its repeats. Returns their rows."""
        rows = self._entered(points)
        different = np.unique(rows)
        missing = np.maximum(_REPEATS - self._tallies.array[different, _RUNS], 0).astype(int)
        self._try(self.points[np.repeat(different, missing)])
        return rows

    def chances(self, rows: NDArray[np.intp] | slice = slice(None)) -> Floats:
        """The share of failures, smoothed by a pseudo-run that counts how close they came. NaN without an answer."""
        tallies = self._tallies.array[rows]
        with np.errstate(invalid="ignore"):
            pseudo_run = 0.02 + 0.68 * (tallies[:, _CLOSENESS] / tallies[:, _ANSWERS]) ** 3
        return (tallies[:, _FAILURES] + pseudo_run) / (tallies[:, _ANSWERS] + 1)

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
        answered = History(self._space)
        for point, outcome in zip(points, outcomes, strict=True):
            answered.add(point, outcome)
        if not len(answered):
            return
        rows = rows[[outcome.error is None for outcome in outcomes]]
        self._scales = self._scales or [near_miss_scale(margins) for margins in answered.margins.T]
        nearest = np.fmax.reduce(list(map(closeness, answered.margins.T, self._scales)))
        timed = answered.durations > 0
        logs = np.log(np.where(timed, answered.durations, 1.0))
        failed = (answered.margins <= 0).any(axis=1)
        news = np.column_stack([~np.isnan(nearest), failed, np.nan_to_num(nearest), timed, logs])
        np.add.at(self._tallies.array[:, _ANSWERS:], rows, news)


class Trust:
    """The odds that the hint predicts better than the forecast. They are bounded, so that new runs can reverse them."""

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
    """Blends the rehearsal into the forecast. Unless `timed`, durations play no part."""

    def __init__(
        self, features: Features, rehearsal: Rehearsal, rng: np.random.Generator, timed: bool
    ) -> None:
        self.rehearsal, self._features, self._timed = rehearsal, features, timed
        self._verdicts, self._durations = Trust(), Trust()
        self._correction = GaussianProcess(features.columns, _CORRECTION, rng)
        self._corrected = False
        self._log_slowdown: float | None = None  # of real runs against rehearsed ones
        self._judged = 0

    @property
    def is_trusted(self) -> bool:
        return self._verdicts.share > 0.5

    def judge(self, history: History, forecast: Forecast) -> None:
        """Score the hint against the forecast on the runs that have come in since they were fitted."""
        rows = np.arange(self._judged, len(history))[-_MOST_JUDGED:]
        rows = rows[~np.isnan(history.margins[rows]).all(axis=1)]
        self._judged = len(history)
        encoded = self._features.encode(history.points[rows])
        rehearsed = self.rehearsal.confirm(encoded.points)
        failed = np.asarray((history.margins[rows] <= 0).any(axis=1))
        hinted, own = self._chances(encoded, rehearsed), any_of(forecast.chances(encoded))
        gains = np.log(_chance_of(failed, hinted) / _chance_of(failed, own))
        # Most runs pass, so even a wrong hint predicts passes well. That earns it less.
        self._verdicts.weigh(np.nansum(np.where(failed | (gains < 0), gains, _PASS_CREDIT * gains)))
        if self._log_slowdown is not None:
            logs = np.log(np.where(history.durations[rows] > 0, history.durations[rows], np.nan))
            hinted = self.rehearsal.log_seconds(rehearsed) + self._log_slowdown
            gains = (logs - forecast.log_seconds(encoded)) ** 2 - (logs - hinted) ** 2
            self._durations.weigh(np.nansum(gains) / (2 * _LOG_SECONDS_ERROR**2))

    def fit(self, history: History, forecast: Forecast) -> None:
        rehearsed = self.rehearsal.confirm(forecast.runs.points)
        offsets, margins = self._offsets(rehearsed), history.margins[forecast.rows]
        known = ~np.isnan(offsets) & ~np.isnan(margins).all(axis=1)
        if known.any():
            sides = np.where((margins[known] <= 0).any(axis=1), AT_LEAST, AT_MOST)
            seen = Observations(forecast.rows[known], forecast.runs.inputs[known], -offsets[known], sides)
            self._correction.fit(seen, self._features.expected_relevance)
            self._corrected = True
        durations, logs = history.durations[forecast.rows], self.rehearsal.log_seconds(rehearsed)
        if self._timed and (timed := (durations > 0) & ~np.isnan(logs)).any():
            self._log_slowdown = float(np.mean(np.log(durations[timed]) - logs[timed]))

    def blend(
        self, encoded: EncodedPoints, rows: NDArray[np.intp], chance: Floats, log_s: Floats
    ) -> tuple[Floats, Floats]:
        """The forecast's chances and durations of these rehearsed points, moved towards the hint's."""
        chance = chance + self._verdicts.share * np.nan_to_num(self._chances(encoded, rows) - chance)
        gaps = self.rehearsal.log_seconds(rows) - log_s
        # Only once its verdicts have proved right: a hint that is wrong about both would pick the longest runs.
        if self._timed and self._verdicts.earned and not np.isnan(gaps).all():
            log_s = log_s + self._durations.share * np.nan_to_num(gaps - np.nanmean(gaps))
        return chance, log_s

    def _offsets(self, rows: NDArray[np.intp]) -> Floats:
        return _CORRECTION_DEVIATION * ndtri(self.rehearsal.chances(rows))

    def _chances(self, encoded: EncodedPoints, rows: NDArray[np.intp]) -> Floats:
        if not self._corrected:
            return self.rehearsal.chances(rows)
        mean, deviation = self._correction.predict(encoded.inputs)
        return ndtr((mean + self._offsets(rows)) / deviation).mean(axis=0)


def _chance_of(failed: Flags, chances: Floats) -> Floats:
    return np.where(failed, chances, 1 - chances).clip(1 - _SURE, _SURE)
