"""Mispredictions grouped into faults: those that look alike and confuse the same classes share a cause."""

import warnings
from itertools import product

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import pairwise_distances, silhouette_score

from ...selectors.images.diversity import min_max_scaled
from ...selectors.images.pool import Ids, Matrix
from ..extras import require_extra
from .labels import NO_FAULT

#: With fewer mispredictions there is no density to go by.
FEWEST_CLUSTERED = 20
_DIMENSIONS = 10
_MOST_COMPARED_IN_FULL = 4096
_NEIGHBOURS = (5, 10)
_SMALLEST_FAULTS = (3, 5)
# Of the features' whole variance. Two columns among thousands, as in the paper, would count for nothing.
_SHARE_PER_CLASS = 0.25


def by_confusion(labels: Ids, predicted: Ids) -> Ids:
    """A fault for each pair of true and predicted class."""
    return _largest_first(
        np.unique(np.column_stack([labels, predicted]), axis=0, return_inverse=True)[1].ravel()
    )


def by_clustering(features: Matrix, labels: Ids, predicted: Ids, seed: int) -> Ids:
    """UMAP, then HDBSCAN, with the settings that give the best silhouette for the most images."""
    with warnings.catch_warnings(action="ignore"):
        umap = require_extra("images", "umap")
    looks = min_max_scaled(features)
    looks /= np.sqrt(looks.var(axis=0).sum()) or 1.0
    classes = [
        (codes[:, np.newaxis] == np.unique(codes)) * _SHARE_PER_CLASS**0.5 for codes in (labels, predicted)
    ]
    points = np.hstack([looks, *classes], dtype=np.float32)
    best_score, best = -np.inf, by_confusion(labels, predicted)
    with warnings.catch_warnings(action="ignore"):  # about the threads that a seed rules out
        # UMAP's own distances, below some thousands of rows, are a Python call for each pair.
        few = len(points) < _MOST_COMPARED_IN_FULL
        given = pairwise_distances(points) if few else points
        settings = {"metric": "precomputed" if few else "euclidean", "min_dist": 0.0, "init": "random"}
        reduced = [
            umap.UMAP(neighbours, _DIMENSIONS, random_state=seed, **settings).fit_transform(given)
            for neighbours in _NEIGHBOURS
        ]
    for embedded, smallest in product(reduced, _SMALLEST_FAULTS):
        faults = HDBSCAN(min_cluster_size=smallest, copy=True).fit_predict(embedded)
        kept = faults >= 0
        if faults.max() > 0:
            score = kept.mean() * silhouette_score(embedded[kept], faults[kept])
            if score > best_score:
                best_score, best = score, _largest_first(faults)
    return best


def _largest_first(faults: Ids) -> Ids:
    places = np.argsort(np.argsort(-np.bincount(faults[faults >= 0], minlength=1), kind="stable"))
    return np.where(faults >= 0, places[faults], NO_FAULT)
