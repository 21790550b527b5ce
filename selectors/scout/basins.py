"""The ways to break one requirement: basins of its margin that hold failures (modes), and those that may (leads)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...scenarios.space import Space
from ...scenarios.variables import Floats
from . import basin_sampler as sampler
from .forecast import absences, training_rows

#: The kind of a failure that the reference has too. Such a basin is neither a mode to probe nor a lead.
UNAVOIDABLE = -1

_MOST_BASINS = 24
_DRAWS, _STEPS_PER_DRAW, _MOST_CATCHING_UP = 6, 2000, 6
_MOST_PASSES, _MOST_OTHER_FAILURES, _FAILURES_PER_MODE = 480, 90, 8
_FAR = 20.0  # in typical margins; beyond it, a margin is only large
# As shares of a range: the surroundings that count as part of a mode, and how sharply a region ends.
_HALO, _BLUR = 0.07, 0.015
_HALF_SUPPORT = 3.0  # a lead that explains so many runs is half believed
_TAKEN_WORTH = 0.2  # of a lead that a test has tried since the fit
_POINTS_PER_LEAD = 4


class KnownMode(NamedTuple):
    variables: NDArray[np.intp]
    #: Its failures, by their places in the history.
    failures: NDArray[np.intp]


class Basins:
    """Keeps a few draws of the basins, so that what they disagree on counts as unsure."""

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._sizes = np.array([0 if v.ordered else v.size for v in space.variables], dtype=np.int64)
        self._state, self._background = np.zeros((_MOST_BASINS, sampler.WIDTH)), np.zeros(2)
        # The draws, one after the other, and for each of their basins the failures that it explains.
        self._drawn = np.zeros((_DRAWS * _MOST_BASINS, sampler.WIDTH))
        self._failures, self._owns = np.empty(0, dtype=np.intp), np.zeros((len(self._drawn), 0), dtype=bool)
        self._known = self._leads = np.empty(0, dtype=np.intp)
        self._belief = np.empty(0)
        #: By the latest draw.
        self.modes: list[KnownMode] = []
        #: Whether the margins tell more than the verdicts do.
        self.is_graded = False
        self.fitted_to = 0

    def fit(self, points: Floats, margins: Floats, kinds: NDArray[np.int64], prior: int) -> None:
        """The first `prior` runs are not the session's own, so a basin that only they hit is still a lead."""
        rows = self._training_rows(margins)
        steps = _STEPS_PER_DRAW * min(1 + (len(margins) - self.fitted_to) // 4, _MOST_CATCHING_UP)
        self.fitted_to, failed = len(margins), int((margins[rows] <= 0).sum())
        if not len(rows):
            return
        scaled, measured = _scaled(margins[rows[failed:]])
        self._failures, self.is_graded = rows[:failed], measured > 0
        seen = sampler.Sightings(
            self._units(points[rows]),
            self._sizes,
            np.concatenate([np.zeros(failed), scaled]),
            kinds[self._failures],
            failed + measured,
        )
        shares = np.empty((_DRAWS, _MOST_BASINS, len(rows)))
        for share, drawn in zip(shares, np.split(self._drawn, _DRAWS), strict=True):
            hazards = sampler.walk(self._state, self._background, seen, steps, self._rng)
            share[:], drawn[:] = hazards[:-1] / hazards.sum(axis=0), self._state
        likeliest = np.maximum(shares[..., :failed].max(axis=1, keepdims=True), 0.1)
        self._owns = np.vstack([*(shares[..., :failed] >= likeliest)]) & (self._failures >= prior)
        wanted = (self._drawn[:, sampler.COUNT] > 0) & (self._drawn[:, sampler.KIND] != UNAVOIDABLE)
        hit = self._owns.any(axis=1)
        self._known, self._leads = np.flatnonzero(wanted & hit), np.flatnonzero(wanted & ~hit)
        support = shares.sum(axis=2).ravel()[self._leads]
        self._belief = support / (support + _HALF_SUPPORT) / _DRAWS
        self.modes = self._merged(self._known[self._known >= len(self._drawn) - _MOST_BASINS], points)

    def novelty(self, points: Floats, apart_from: int = -1) -> Floats:
        """The chance, roughly, that each point is clear of the known modes, that of one failure aside."""
        known = np.setdiff1d(self._known, self._owners(apart_from))
        squares = np.maximum(self._heights(known, points), 0) ** 2
        clear = np.ones((_DRAWS, len(points)))
        for draw, factors in zip(known // _MOST_BASINS, squares / (squares + _HALO**2), strict=True):
            clear[draw] *= factors
        return clear.mean(axis=0) + 1e-6

    def membership(self, failure: int, points: Floats) -> Floats:
        """The chance that each point lies in the mode of this failure."""
        return expit(-self._heights(self._owners(failure), points) / _BLUR).mean(axis=0)

    def promise(self, points: Floats, unlearnt: Floats) -> Floats:
        """The chance that each point is the first to fail in a lead. The fit knows nothing of the tests `unlearnt`."""
        taken = (self._heights(self._leads, unlearnt) < _HALO / 2).sum(axis=1)
        return (self._belief * _TAKEN_WORTH**taken) @ expit(-self._heights(self._leads, points) / _BLUR)

    def at_an_end(self, points: Floats) -> list[bool]:
        """For each ordered variable of each mode, whether the mode reaches to an end of its range."""
        reached = []
        for variables, failures in self.modes:
            for column in variables[self._space.ordered[variables]]:
                moved = points[failures[[0, 0]]]
                moved[:, column] = self._space.low[column], self._space.high[column]
                inside = self.membership(failures[0], moved) > 0.5
                if not inside.all():  # or the variable is no condition at all
                    reached.append(bool(inside.any()))
        return reached

    def lead_points(self) -> Floats:
        """Points at the bottom of each lead, at random in its other variables."""
        units = self._rng.random((len(self._leads), _POINTS_PER_LEAD, len(self._sizes)))
        for basin, own in zip(self._drawn[self._leads], units, strict=True):
            own[:, sampler.variables(basin)] = sampler.bottom(basin, self._sizes, self._rng)
        return self._space.from_unit(units.reshape(-1, len(self._sizes)))

    def _merged(self, rows: NDArray[np.intp], points: Floats) -> list[KnownMode]:
        """It can take several basins to fit one region. Those that touch a larger one of their kind belong to it."""
        rows = rows[np.argsort(-self._owns[rows].sum(axis=1), kind="stable")]
        owns, kinds = self._owns[rows], self._drawn[rows, sampler.KIND]
        near = self._heights(rows, points[self._failures]) < _HALO
        for place in reversed(range(len(rows))):
            hosts = (near[:place, owns[place]].mean(axis=1) > 0.5) & (kinds[:place] == kinds[place])
            if hosts.any():
                owns[hosts.argmax()] |= owns[place]
                owns[place] = False
        return [
            KnownMode(sampler.variables(self._drawn[row]), np.sort(self._failures[own]))
            for row, own in zip(rows, owns, strict=True)
            if own.any()
        ]

    def _owners(self, failure: int) -> NDArray[np.intp]:
        return np.flatnonzero(self._owns[:, self._failures == failure].any(axis=1))

    def _heights(self, rows: NDArray[np.intp], points: Floats) -> Floats:
        return sampler.heights(self._drawn[rows], self._units(points), self._sizes)

    def _units(self, points: Floats) -> Floats:
        return np.ascontiguousarray(np.where(self._sizes > 0, points, self._space.to_unit(points)).T)

    def _training_rows(self, margins: Floats) -> NDArray[np.intp]:
        """In the order of their margins. However long the session, no mode loses its first failures."""
        passes, failures = np.flatnonzero(margins > 0), np.flatnonzero(margins <= 0)
        kept = [
            passes[training_rows(margins[passes, np.newaxis], _MOST_PASSES)],
            failures[training_rows(margins[failures, np.newaxis], _MOST_OTHER_FAILURES)],
            *(mode.failures[:_FAILURES_PER_MODE] for mode in self.modes),
        ]
        rows = np.unique(np.concatenate(kept))
        return rows[np.argsort(margins[rows], kind="stable")]


def _scaled(margins: Floats) -> tuple[Floats, int]:
    """Rising positive margins in units of a typical one, and how many of them are more than a lower bound."""
    if not len(margins) or margins[0] == margins[-1]:  # a mere verdict
        return np.zeros(len(margins)), 0
    present = margins[~absences(margins)]
    unit = np.median(np.unique(present))
    top = min(present[-1], _FAR * unit)
    capped = (margins >= top).sum() > 1
    return np.minimum(margins, top) / unit, int((margins < top).sum()) if capped else len(margins)
