"""Points as models and distance measures see them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .space import Space
from .variables import Floats, share_of

_MOST_AXES_PER_VARIABLE = 32


def scaled(space: Space, points: Floats) -> Floats:
    """Every code on a scale from 0 to 1."""
    widths = space.high - space.low
    return (space.evened(points) - space.low) / np.where(widths > 0, widths, 1.0)


def distances(space: Space, first: Floats, second: Floats, weights: Floats | None = None) -> Floats:
    """The Euclidean distance of each point in `first` from each in `second`.

    An ordered variable counts by the share of its range that lies between the two. An unordered one
    counts 1 where they differ, since its codes are only names.
    """
    weights = np.ones(len(space.names)) if weights is None else weights
    ordered, unordered = space.ordered, ~space.ordered
    squares = np.zeros((len(first), len(second)))
    if ordered.any():
        factors = np.sqrt(weights[ordered])
        left, right = (scaled(space, points)[:, ordered] * factors for points in (first, second))
        squares += cdist(left, right, "sqeuclidean")
    if weights[unordered].any():
        share = cdist(first[:, unordered], second[:, unordered], "hamming", w=weights[unordered])
        squares += share * weights[unordered].sum()
    return np.sqrt(squares)


def variable_features(space: Space, column: int, codes: Floats) -> Floats:
    """One variable as a model's inputs: a scaled column, or one column per value where they have no order."""
    variable = space.variables[column]
    if variable.ordered or variable.size <= 2:
        return share_of(variable, codes)[:, np.newaxis]
    return (codes[:, np.newaxis] == np.arange(variable.size)).astype(float)


def features(space: Space, points: Floats) -> Floats:
    return np.hstack([variable_features(space, column, codes) for column, codes in enumerate(points.T)])


def embedding(space: Space, points: Floats) -> Floats:
    """Coordinates whose plain Euclidean distances equal `distances`; nearly so with very many unordered values."""
    parts = [scaled(space, points)[:, space.ordered]]
    for column in np.flatnonzero(~space.ordered):
        corners = _corners(int(space.variables[column].size), int(column))
        parts.append(corners.take(points[:, column].astype(int), axis=0))
    return np.hstack(parts)


@lru_cache(maxsize=256)
def _corners(size: int, seed: int) -> Floats:
    """A row for each value of an unordered variable, each a distance of 1 from the others."""
    if size <= _MOST_AXES_PER_VARIABLE:
        return np.eye(size) / np.sqrt(2)
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (size, _MOST_AXES_PER_VARIABLE))
    return signs / np.sqrt(_MOST_AXES_PER_VARIABLE) / np.sqrt(2)


def embedding_columns(space: Space) -> NDArray[np.intp]:
    """For each coordinate of `embedding`, the column of its variable."""
    unordered = np.flatnonzero(~space.ordered)
    axes = [min(int(space.variables[column].size), _MOST_AXES_PER_VARIABLE) for column in unordered]
    return np.concatenate([np.flatnonzero(space.ordered), np.repeat(unordered, axes)])
