"""Finding the causes of an outcome with causal-learn's GES and DirectLiNGAM, which need one number per variable."""

import warnings
from typing import Literal

import numpy as np
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.ScoreBased.GES import ges

from ..scenarios.space import Space
from ..scenarios.variables import Floats
from .independence import RegressionTest, terms

_MOST_INPUTS = 7
# Both methods charge one parameter per column, too little for a fitted curve. A loose test makes up for that.
_SCREENING_LEVEL = 0.2
_INDEPENDENT_PART = 1e-4


def scored_neighbours(
    space: Space, test: RegressionTest, points: Floats, outcome: Floats, method: Literal["ges", "lingam"]
) -> list[int]:
    """The inputs next to the outcome in the method's graph."""
    covariates = test.covariates()
    ranked = sorted((test.p_value(column, covariates), column) for column in test.inputs)
    screened = [column for p_value, column in ranked if p_value <= _SCREENING_LEVEL]
    curves = _curves(space, points, outcome, screened[: min(_MOST_INPUTS, len(points) // 3)])
    if not curves:
        return []
    data = np.column_stack([*curves.values(), outcome])
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    # An exact fit has no finite score.
    data[:, -1] += 1e-3 * np.random.default_rng(0).uniform(-1, 1, len(data))
    with warnings.catch_warnings(action="ignore"):
        if method == "ges":
            weights = ges(data)["G"].graph[-1]
        else:
            paths = np.zeros((data.shape[1],) * 2)  # no path leads to an input
            paths[-1] = -1
            np.fill_diagonal(paths, -1)
            weights = DirectLiNGAM(0, paths).fit(data).adjacency_matrix_[-1]
    return [column for column, weight in zip(curves, weights, strict=False) if weight]


def _curves(space: Space, points: Floats, outcome: Floats, columns: list[int]) -> dict[int, Floats]:
    """Each input as its part of an additive fit, so that unordered codes and bends become straight lines."""
    blocks = [terms(space, column, points[:, column]) for column in columns]
    weights = np.linalg.lstsq(np.hstack([np.ones((len(points), 1)), *blocks]), outcome, rcond=1e-9)[0]
    parts = np.split(weights[1:], np.cumsum([block.shape[1] for block in blocks], dtype=int))
    curves: dict[int, Floats] = {}
    for column, block, part in zip(columns, blocks, parts, strict=False):
        curve, earlier = block @ part, np.column_stack([np.ones(len(points)), *curves.values()])
        if np.std(curve - earlier @ np.linalg.lstsq(earlier, curve)[0]) > _INDEPENDENT_PART * np.std(outcome):
            curves[column] = curve
    return curves
