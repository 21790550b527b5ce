"""Distributions over scores that are easy to draw from, and whose density is known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...scenarios.variables import Floats
from .scores import Scores, ScoreSpace

_WIDENINGS = (1.5, 2.2, 3.0)
#: How much of a failure's own scores its neighbourhoods keep.
_LIKENESSES = (0.6, 0.9, 0.99)
_CLUSTERS, _FEWEST_A_CLUSTER, _FITTING_STEPS = 8, 15, 6
_NARROWEST = 0.01


@dataclass(frozen=True)
class Mixture:
    """One row for each component, within which all scores are independent."""

    shares: Floats
    means: Floats
    sds: Floats
    chances: tuple[Floats, ...]  # of each choice's options

    @classmethod
    def plain(cls, space: ScoreSpace) -> Self:
        """The conditions themselves."""
        return cls.widened(space, (1.0,))

    @classmethod
    def widened(cls, space: ScoreSpace, factors: Sequence[float] = _WIDENINGS) -> Self:
        """Rare values in every direction come up more often."""
        sds = np.array(factors)[:, np.newaxis]
        chances = tuple(_normalised(masses ** (1 / sds**2)) for masses in space.masses)
        shape = len(sds), space.normals
        return cls(_normalised(np.ones(len(sds))), np.zeros(shape), np.broadcast_to(sds, shape), chances)

    @classmethod
    def around(cls, space: ScoreSpace, centres: Scores) -> Self:
        """From close by each centre to most of the way back to ordinary scenarios."""
        likeness = np.tile(_LIKENESSES, len(centres.normal))[:, np.newaxis]
        centres = centres.take(np.repeat(np.arange(len(centres.normal)), len(_LIKENESSES)))
        chances = tuple(
            _normalised(
                (1 - likeness) * masses
                + likeness * (masses > 0) * (np.arange(len(masses)) == own[:, np.newaxis])
            )
            for masses, own in zip(space.masses, centres.choices.T, strict=True)
        )
        sds = np.broadcast_to(np.sqrt(1 - likeness**2), centres.normal.shape)
        return cls(_normalised(np.ones(len(likeness))), likeness * centres.normal, sds, chances)

    @classmethod
    def beyond(cls, space: ScoreSpace, scores: Scores, margins: Floats) -> Self | None:
        """For each row of margins that is nearly a plane in the normal scores, round its likeliest failure."""
        if not len(margins) or not 0 < space.normals < len(scores.normal) / 4:
            return None
        terms = np.column_stack([np.ones(len(scores.normal)), scores.normal])
        fit = np.linalg.solve(terms.T @ terms, terms.T @ margins.T)
        is_plane = (margins.T - terms @ fit).var(axis=0) < 0.2 * margins.var(axis=1)
        if not is_plane.any():
            return None
        heights, slopes = fit[0, is_plane, np.newaxis], fit[1:, is_plane].T
        steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
        means = -slopes / steepness * np.clip(heights / steepness + 0.2, 0, 7)
        chances = tuple(np.tile(masses, (len(means), 1)) for masses in space.masses)
        return cls(_normalised(np.ones(len(means))), means, np.ones_like(means), chances)

    @classmethod
    def fitted(cls, space: ScoreSpace, scores: Scores, weights: Floats, rng: np.random.Generator) -> Self:
        """To weighted scores, by expectation maximisation. Each cluster has a tight and a loose component."""
        weights = _normalised(weights)
        count = 1 / (weights**2).sum()
        mixture = cls.around(
            space, scores.take(_spread_out(scores, weights, min(count / _FEWEST_A_CLUSTER, _CLUSTERS), rng))
        )
        mixture = mixture._keeping(np.arange(0, len(mixture.shares), len(_LIKENESSES)))
        for _ in range(_FITTING_STEPS):
            ratios = mixture._log_ratios(space, scores)
            parts = _normalised(np.exp(ratios - ratios.max(axis=1, keepdims=True))).T * weights
            parts = parts[parts.sum(axis=1) > 1e-9]
            mixture = cls._matching(space, scores, parts, count)
        shares = _normalised(np.sqrt(mixture.shares))  # a small cluster may be a large one, seen badly
        tight = replace(mixture, shares=shares, sds=np.minimum(1.3 * mixture.sds, np.maximum(mixture.sds, 1)))
        loose = replace(mixture, shares=shares, sds=np.maximum(tight.sds, np.minimum(3 * mixture.sds, 1)))
        return cls.joined([(0.5, tight), (0.5, loose)])

    @classmethod
    def _matching(cls, space: ScoreSpace, scores: Scores, parts: Floats, count: float) -> Self:
        """What few scores cannot tell from the conditions stays as it is there: in many variables, noise adds up."""
        shares, parts = parts.sum(axis=1), _normalised(parts)
        counts = np.minimum(1 / (parts**2).sum(axis=1), count)[:, np.newaxis]
        means = parts @ scores.normal
        variances = (counts * np.maximum(parts @ scores.normal**2 - means**2, 0) + 1 / counts) / counts
        evidence = counts * (means**2 + variances - 1 - np.log(variances))
        trust = evidence**2 / (evidence**2 + 6.0**2)
        overall = 1 - means.shape[1] / np.maximum(counts * (means**2).sum(axis=1, keepdims=True), 1e-9)
        sds = np.sqrt(np.where(trust > 0.8, variances, trust * variances + 1 - trust)).clip(_NARROWEST, 2.0)
        chances = tuple(
            _normalised(counts * [np.bincount(own, part, len(masses)) for part in parts] + 3 * masses)
            for masses, own in zip(space.masses, scores.choices.T, strict=True)
        )
        return cls(
            _normalised(shares), np.where(trust > 0.8, 1, np.maximum(trust, overall)) * means, sds, chances
        )

    @classmethod
    def joined(cls, given: Sequence[tuple[float, Self | None]]) -> Self:
        parts = [(share, part) for share, part in given if part]
        return cls(
            _normalised(np.concatenate([share * part.shares for share, part in parts])),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.sds for _, part in parts]),
            tuple(map(np.concatenate, zip(*(part.chances for _, part in parts), strict=True))),
        )

    def draw(self, rng: np.random.Generator, count: int) -> Scores:
        counts = rng.multinomial(count, self.shares)
        owners = np.repeat(np.arange(len(counts)), counts)
        normal = self.means[owners] + self.sds[owners] * rng.standard_normal((count, self.means.shape[1]))
        choices = np.empty((count, len(self.chances)), dtype=np.intp)
        for column, chances in enumerate(self.chances):
            # Each component's options part the stretch from its number to the next.
            running = np.cumsum(chances, axis=1)
            ends = running / running[:, -1:] + np.arange(len(counts))[:, np.newaxis]
            found = np.searchsorted(ends.ravel(), owners + rng.uniform(1e-12, 1, count))
            choices[:, column] = found - owners * chances.shape[1]
        return Scores(normal, choices)

    def log_ratio(self, space: ScoreSpace, scores: Scores) -> Floats:
        """The logarithm of how much likelier each row is here than under the conditions."""
        ratios = self._log_ratios(space, scores)
        most = ratios.max(axis=1)
        return np.asarray(most + np.log(np.exp(ratios - most[:, np.newaxis]).sum(axis=1)))

    def _log_ratios(self, space: ScoreSpace, scores: Scores) -> Floats:
        precisions = self.sds**-2.0
        ratios = scores.normal @ (self.means * precisions).T - scores.normal**2 @ (precisions - 1).T / 2
        ratios += np.log(self.shares) - (self.means**2 * precisions / 2 + np.log(self.sds)).sum(axis=1)
        for chances, masses, own in zip(self.chances, space.masses, scores.choices.T, strict=True):
            ratios += np.log(np.maximum(chances, 1e-300) / np.maximum(masses, 1e-300)).T[own]
        return np.asarray(ratios)

    def _keeping(self, rows: np.ndarray) -> Self:
        chances = tuple(chances[rows] for chances in self.chances)
        return type(self)(_normalised(self.shares[rows]), self.means[rows], self.sds[rows], chances)


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _spread_out(scores: Scores, weights: Floats, count: float, rng: np.random.Generator) -> np.ndarray:
    """Rows to start the clusters from, each likelier the further it lies from those before."""
    chosen: list[int] = []
    nearest = np.full(len(weights), 1e6)
    while len(chosen) < count and (pull := np.sqrt(weights) * nearest**2).any():
        chosen.append(row := rng.choice(len(weights), p=_normalised(pull)))
        apart = ((scores.normal - scores.normal[row]) ** 2).sum(axis=1)
        nearest = np.minimum(nearest, apart + 4 * (scores.choices != scores.choices[row]).sum(axis=1))
    return np.array(chosen)
