"""The effect of do(variable = value) on an outcome, by simulation or from a regression."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..scenarios.geometry import variable_features
from ..scenarios.space import Space
from ..scenarios.variables import Floats
from .structural import StructuralModel

Estimand = Literal["ate", "att", "cate"]

_RUNS_PER_PARAMETER = 2.5
_RESAMPLES = 12


class TreatmentEffect(NamedTuple):
    """The outcome under one value, less its mean under the other values, with a 95% interval."""

    code: float
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Query:
    """Each code's effect is averaged over its own contexts: points whose other variables stay as they are."""

    column: int
    codes: Floats
    contexts: Sequence[Floats]

    @classmethod
    def of(cls, estimand: Estimand, column: int, codes: Floats, points: Floats, context: Floats) -> "Query":
        """Over all runs (ATE), over the runs that had the value (ATT), or in one context (CATE)."""
        if estimand == "att":
            treated = nearest_code(points[:, column], codes)
            groups = [points[treated == position] for position in range(len(codes))]
            return cls(column, codes, [group if len(group) else points for group in groups])
        return cls(column, codes, [points if estimand == "ate" else context[np.newaxis]] * len(codes))

    def contrasts(self, outcomes: Callable[[Floats], Floats], rows: int, rng: np.random.Generator) -> Floats:
        """For each code, the mean of `outcomes` under it less that under the others, over at most `rows` contexts."""
        count, found = len(self.codes), dict[int, Floats]()
        for contexts in self.contexts:
            if id(contexts) not in found:
                drawn = contexts if len(contexts) <= rows else rng.choice(contexts, rows, replace=False)
                treated = np.tile(drawn, (count, 1))
                treated[:, self.column] = np.repeat(self.codes, len(drawn))
                found[id(contexts)] = outcomes(treated).reshape(count, len(drawn), -1).mean(axis=1)
        means = [found[id(contexts)] for contexts in self.contexts]
        return np.array(
            [(count * own[k] - own.sum(axis=0)) / max(count - 1, 1) for k, own in enumerate(means)]
        )


def nearest_code(codes: Floats, among: Floats) -> np.ndarray:
    return np.abs(codes[:, np.newaxis] - among).argmin(axis=1)


def simulated_effects(
    model: StructuralModel, query: Query, samples: int, seed: int, intervals: bool
) -> list[TreatmentEffect]:
    """From draws of the structural model. An interval takes refits to resampled runs; without, its ends are NaN."""
    rng = np.random.default_rng(seed)

    def effects(fitted: StructuralModel) -> Floats:
        return query.contrasts(fitted.expect, samples, rng)[:, 0]

    values, reach = effects(model), np.full(len(query.codes), math.nan)
    if intervals:
        refits = [effects(model.resampled(rng)) for _ in range(_RESAMPLES)]
        reach = stdtrit(_RESAMPLES - 1, 0.975) * np.std(refits, axis=0, ddof=1)
    return _effects(query, values, reach)


def analytic_effects(
    space: Space, points: Floats, outcome: Floats, causes: Sequence[int], query: Query
) -> list[TreatmentEffect]:
    """By regression on the other causes, which closes every back door, with White's standard errors.

    The effect may vary with the other causes once there are runs enough. Until then all estimands agree.
    """
    others = [column for column in causes if column != query.column]

    def design(rows: Floats, interacting: bool) -> Floats:
        treatment = _basis(space, query.column, rows)
        adjusted = np.hstack([np.ones((len(rows), 1)), *(_basis(space, column, rows) for column in others)])
        products = treatment[:, :, np.newaxis] * adjusted[:, np.newaxis, : None if interacting else 1]
        return np.hstack([adjusted, products.reshape(len(rows), -1)])

    interacting = len(points) >= _RUNS_PER_PARAMETER * design(points[:1], True).shape[1]
    matrix = design(points, interacting)
    inverse = np.linalg.pinv(matrix, rcond=1e-9)
    spare = len(points) - round(float(np.einsum("ij,ji->", inverse, matrix)))
    contrasts = query.contrasts(lambda rows: design(rows, interacting), len(points), np.random.default_rng(0))
    weights = contrasts @ inverse
    reach = np.full(len(contrasts), math.inf)
    if spare > 0:
        residuals = outcome - matrix @ (inverse @ outcome)
        reach = stdtrit(spare, 0.975) * np.sqrt(weights**2 @ residuals**2 * len(points) / spare)
    # No run bears on the effect of a value that was never tried.
    if not space.ordered[query.column]:
        reach[~np.isin(query.codes, points[:, query.column])] = math.inf
    return _effects(query, weights @ outcome, reach)


def _basis(space: Space, column: int, points: Floats) -> Floats:
    variable, features = space.variables[column], variable_features(space, column, points[:, column])
    if variable.size <= 2:
        return features
    return np.hstack([features, features**2]) if variable.ordered else features[:, 1:]


def _effects(query: Query, values: Floats, reach: Floats) -> list[TreatmentEffect]:
    rows = np.column_stack([query.codes, values, values - reach, values + reach])
    return [TreatmentEffect(*row) for row in rows.tolist()]
