"""Mispredictions grouped into faults: those that look alike and confuse the same classes share a cause."""

import warnings

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import pairwise_distances

from ....scenarios.errors import require_extra
from ....selectors.images.diversity import min_max_scaled
from ....selectors.images.pool import Ids, Matrix
from ...backends.image.labels import NO_FAULT

#: With fewer mispredictions there is no density to go by.
FEWEST_CLUSTERED = 20
_DIMENSIONS = 10
_MOST_COMPARED_IN_FULL = 4096
# These give faults about as fine as the paper's. Choosing them by silhouette lumps unlike mistakes together.
_NEIGHBOURS = 5
_SMALLEST_FAULT = 3
# Of the features' whole variance. Two columns among thousands, as in the paper, would count for nothing.
_SHARE_PER_CLASS = 0.25


def by_confusion(labels: Ids, predicted: Ids) -> Ids:
    """A fault for each pair of true and predicted class."""
    return _largest_first(
        np.unique(np.column_stack([labels, predicted]), axis=0, return_inverse=True)[1].ravel()
    )


def by_clustering(features: Matrix, labels: Ids, predicted: Ids, seed: int) -> Ids:
    """UMAP, then HDBSCAN."""
    with warnings.catch_warnings(action="ignore"):
        umap = require_extra("images", "umap")
    looks = min_max_scaled(features)
    looks /= np.sqrt(looks.var(axis=0).sum()) or 1.0
    classes = [
        (codes[:, np.newaxis] == np.unique(codes)) * _SHARE_PER_CLASS**0.5 for codes in (labels, predicted)
    ]
    points = np.hstack([looks, *classes], dtype=np.float32)
    # UMAP's own distances, below some thousands of rows, are a Python call for each pair.
    few = len(points) < _MOST_COMPARED_IN_FULL
    metric = "precomputed" if few else "euclidean"
    with warnings.catch_warnings(action="ignore"):  # about the threads that a seed rules out
        reducer = umap.UMAP(
            _NEIGHBOURS, _DIMENSIONS, metric=metric, min_dist=0.0, init="random", random_state=seed
        )
        embedded = reducer.fit_transform(pairwise_distances(points) if few else points)
    faults = HDBSCAN(min_cluster_size=_SMALLEST_FAULT, copy=True).fit_predict(embedded)
    return _largest_first(faults) if faults.max() >= 0 else by_confusion(labels, predicted)


def _largest_first(faults: Ids) -> Ids:
    places = np.argsort(np.argsort(-np.bincount(faults[faults >= 0], minlength=1), kind="stable"))
    return np.where(faults >= 0, places[faults], NO_FAULT)
