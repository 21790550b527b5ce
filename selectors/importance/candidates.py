"""Many possible tests, each with the share of the conditions that it stands for, and fair ways to pick among them."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ...scenarios.variables import Floats
from .mixture import Mixture
from .scores import Indices, Scores, ScoreSpace

_MOST_FITTED, _FEWEST_FITTED, _FITS_REMEMBERED = 400, 25, 3


class Candidates(NamedTuple):
    scores: Scores
    points: Floats
    #: The logarithm of the share of the conditions that each stands for.
    log_masses: Floats
    #: The same for the widened conditions, and for the neighbourhoods of unexpected failures.
    log_wide: Floats
    log_around: Floats | None

    @classmethod
    def drawn(
        cls,
        space: ScoreSpace,
        aimed: Mixture | None,
        around: Mixture | None,
        count: int,
        rng: np.random.Generator,
    ) -> Self:
        """About `count` that meet the constraints, or fewer where those leave very little."""
        wide, allowed = Mixture.widened(space), space.conditions.allowed_share
        mixture = Mixture.joined([(0.2, Mixture.plain(space)), (0.12, wide), (0.6, aimed), (0.08, around)])
        count = math.ceil(count / max(allowed, 0.03))
        scores = mixture.draw(rng, count)
        points = space.points(scores, rng)
        if not (kept := space.conditions.space.allows(points)).all():
            scores, points = scores.take(kept), points[kept]
        log_masses = -mixture.log_ratio(space, scores) - math.log(count * allowed)
        log_around = log_masses + around.log_ratio(space, scores) if around else None
        return cls(scores, points, log_masses, log_masses + wide.log_ratio(space, scores), log_around)

    def effective(self, log_chances: Floats) -> float:
        """How many of them count where these chances are high."""
        return _effective(self.log_masses + log_chances)


class Aim:
    """A mixture that follows some forecasts. It remembers the last few sets of candidates, which steadies it."""

    def __init__(self, space: ScoreSpace, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._remembered: deque[tuple[np.ndarray, ...]] = deque(maxlen=_FITS_REMEMBERED)

    def fit(self, candidates: Candidates, forecasts: Sequence[Floats]) -> Mixture | None:
        """Each forecast has a logarithm for each candidate, and all get the same attention."""
        if not forecasts:
            return None
        each = [_tempered(candidates.log_masses + forecast) for forecast in forecasts]
        weights = np.mean(each, axis=0)
        kept, chances = pick(_MOST_FITTED * weights, self._rng)
        self._remembered.append((*candidates.scores.take(kept), weights[kept] / chances))
        normal, choices, weights = map(np.concatenate, zip(*self._remembered, strict=True))
        fitted = Mixture.fitted(self._space, Scores(normal, choices), weights, self._rng)
        # Where candidates were too few to fit to, each one stands for much.
        heaviest = np.unique([(candidates.log_masses + forecast).argmax() for forecast in forecasts])
        return Mixture.joined(
            [(0.85, fitted), (0.15, Mixture.around(self._space, candidates.scores.take(heaviest)))]
        )


def pick(expected: Floats, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Rows, spread evenly along their order, and the chance that each had. None comes twice.

    What is `expected` of a row beyond 1 goes to the others.
    """
    chances = np.minimum(expected, 1.0)
    for _ in range(10):
        below, missing = chances < 1, expected.sum() - chances.sum()
        if missing < 1e-9 or (room := chances[below].sum()) < 1e-9:
            break
        chances = np.minimum(chances * (1 + missing / room), 1.0)
    rows = np.flatnonzero(np.diff(np.floor(np.r_[0, np.cumsum(chances)] + rng.random())))
    return rows, chances[rows]


def _effective(log_weights: Floats) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum())


def _tempered(log_weights: Floats) -> Floats:
    """Flattened until enough of them count to fit a mixture to."""
    while _effective(log_weights) < min(_FEWEST_FITTED, len(log_weights) / 2):
        log_weights = 0.7 * log_weights
    weights = softmax(log_weights)
    weights = np.minimum(weights, 3 * (weights**2).sum())
    return np.asarray(weights / weights.sum())
