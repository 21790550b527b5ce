"""A margin as the least of a few simple functions, one for each way to fail.

The distance to the nearest of several actors has this form. A smooth model needs far more runs to learn its creases.
"""

from typing import NamedTuple

import numpy as np

from ...scenarios.variables import Floats

_MOST_BRANCHES = 8
_FEWEST_RUNS = 5  # of one branch
_STEPS, _MOST_CHANGES = 8, 3
_EXACT = 1e-4  # a mean square error below this share of the margins' variance is as good as none
_MOST_PENALTY = 1e6


class BranchFit(NamedTuple):
    """A row for each branch, and a column for each term."""

    coefficients: Floats
    penalties: Floats
    cost: float = np.inf


class Branches:
    """Each is a sum of a line and a parabola in every input, of which only the terms that earn their place stay.

    With `rooted`, each is the square root of such a sum, as a distance is.
    """

    def __init__(self, rng: np.random.Generator, rooted: bool) -> None:
        self._rng, self._rooted = rng, rooted
        self._fit: BranchFit | None = None
        #: Comparable between the two kinds. The lower is the better.
        self.cost = np.inf
        self.is_exact = False

    def learn(self, inputs: Floats, margins: Floats) -> None:
        """Goes on from the last fit, and adds or drops a branch where that pays. Margins are about 1 or less."""
        weights, self._least_noise = 1 / (1 + margins**2), _EXACT * np.arcsinh(margins).var() + 1e-12
        self._inputs, self._terms, self._targets, self._weights = inputs, _terms(inputs), margins, weights
        if self._rooted:
            self._lowest = 1.1 * min(margins.min(), 0.0)
            self._targets = (margins - self._lowest) ** 2
            self._weights = weights / (
                4 * self._targets + 0.01
            )  # so that errors count as those of the margin
        best = self._settled(np.zeros(len(margins), dtype=np.intp))
        if self._fit is not None and len(self._fit.coefficients) > 1:
            best = min(
                best, self._settled(self._owners(self._fit), self._fit.penalties), key=lambda f: f.cost
            )
        for _ in range(_MOST_CHANGES):
            changed = min(map(self._settled, self._changes(best)), key=lambda fit: fit.cost, default=best)
            if changed.cost >= best.cost - 2:
                break
            best = changed
        self._fit, self.cost = best, best.cost
        owners, squares = self._owners(best), weights * (margins - self.predict(inputs)) ** 2
        counts, sums = (np.bincount(owners, each, len(best.coefficients)) for each in (None, squares))
        self._errors = np.sqrt((sums + squares.mean()) / (counts + 1) + 10 * self._least_noise)
        self.is_exact = bool(squares.mean() < self._least_noise)

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(self._values(inputs).min(axis=0))

    def each(self, inputs: Floats) -> Floats:
        """A row for each branch: how many of its own typical errors it lies above 0."""
        return np.asarray(self._values(inputs) / self._errors[:, np.newaxis])

    def _values(self, inputs: Floats) -> Floats:
        assert self._fit is not None
        sums = self._fit.coefficients @ _terms(inputs).T
        return np.asarray(np.sign(sums) * np.sqrt(np.abs(sums)) + self._lowest if self._rooted else sums)

    def _owners(self, fit: BranchFit) -> np.ndarray:
        return np.asarray((self._terms @ fit.coefficients.T).argmin(axis=1))

    def _changes(self, fit: BranchFit) -> list[np.ndarray]:
        """Other ways to share the runs out among branches."""
        values, count = self._terms @ fit.coefficients.T, len(fit.coefficients)
        owners, errors = values.argmin(axis=1), (self._targets - values.min(axis=1)) * np.sqrt(self._weights)
        changes = []
        if count > 2:
            changes.append(
                np.delete(values, np.bincount(owners, minlength=count).argmin(), axis=1).argmin(axis=1)
            )
        if count < _MOST_BRANCHES and np.mean(errors**2) > self._least_noise:
            # A crease shows as the direction in which the errors bend down most.
            worst = owners == np.bincount(owners, errors**2).argmax()
            centred = self._inputs - self._inputs[worst].mean(axis=0)
            bend = (centred[worst].T * errors[worst]) @ centred[worst]
            changes.append(np.where(worst & (centred @ np.linalg.eigh(bend)[1][:, 0] > 0), count, owners))
            # A branch that is rarely the least shows in a run that is far too low, and in its neighbours.
            low = np.argsort(errors)[self._rng.integers(min(5, len(errors)))]
            apart = ((self._inputs - self._inputs[low]) ** 2).sum(axis=1) + 1e6 * (errors > 0)
            changes.append(np.where(apart <= np.quantile(apart, 0.5 / (count + 3)), count, owners))
            sides = self._rng.standard_normal((centred.shape[1], count + 1))
            changes.append((centred @ sides).argmin(axis=1))
        return changes

    def _settled(self, owners: np.ndarray, penalties: Floats | None = None) -> BranchFit:
        """Fits each branch to its runs and hands each run to the least branch, in turn."""
        terms, targets, weights = self._terms, self._targets, self._weights
        if penalties is None:
            penalties = np.ones((owners.max() + 1, terms.shape[1]))
            penalties[:, 1 + self._inputs.shape[1] :] = (
                300.0  # at first a crease is not to be taken for a bend
            )
        best = BranchFit(np.zeros((1, terms.shape[1])), penalties[:1])
        for _ in range(_STEPS):
            kept = np.flatnonzero(np.bincount(owners, minlength=len(penalties)) >= _FEWEST_RUNS)
            if not len(kept):
                break
            penalties, own = penalties[kept], [owners == branch for branch in kept]
            penalties[:, 0] = 1e-6
            weighted = [terms[rows].T * weights[rows] for rows in own]
            grams = np.array([left @ terms[rows] for left, rows in zip(weighted, own, strict=True)])
            inverses = np.linalg.inv(grams + penalties[..., np.newaxis] * np.eye(terms.shape[1]))
            pulls = np.array([left @ targets[rows] for left, rows in zip(weighted, own, strict=True)])
            coefficients = (inverses @ pulls[..., np.newaxis])[..., 0]
            values = terms @ coefficients.T
            owners, used = (
                values.argmin(axis=1),
                (1 - penalties * np.diagonal(inverses, 0, 1, 2)).clip(1e-9, 1),
            )
            noise = (
                weights @ (targets - values.min(axis=1)) ** 2 / max(len(targets) - used.sum(), 1)
                + self._least_noise
            )
            # MacKay's rule: a term that does little is held ever closer to 0.
            penalties = (used * noise / (coefficients**2 + 1e-30)).clip(1e-4, _MOST_PENALTY)
            cost = len(targets) * np.log(noise) + (used.sum() + 2 * len(kept)) * np.log(len(targets))
            if cost < best.cost:
                best = BranchFit(coefficients, penalties.copy(), cost)
        return best


def _terms(inputs: Floats) -> Floats:
    return np.column_stack([np.ones(len(inputs)), inputs, inputs**2])
