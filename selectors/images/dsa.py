"""Distance-based surprise (Kim et al., 2019): far from its own class, measured by how near another lies."""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from ...scenarios.variables import Floats
from .pool import Activations, Picks, Pool, Request, highest


def surprise(training: Activations, tested: Activations) -> Floats:
    scores = np.full(len(tested.trace), np.inf)  # a class that training never showed is surprising
    for predicted in np.unique(tested.predicted):
        same, rows = training.predicted == predicted, tested.predicted == predicted
        if not same.any():
            continue
        nearest, scores[rows] = pairwise_distances_argmin_min(tested.trace[rows], training.trace[same])
        if not same.all():
            anchors, places = np.unique(nearest, return_inverse=True)
            _, to_other = pairwise_distances_argmin_min(training.trace[same][anchors], training.trace[~same])
            scores[rows] /= np.maximum(to_other[places], 1e-12)
    return scores


def select(pool: Pool, request: Request) -> Picks:
    return highest(surprise(pool.evidence.training_activations(), pool.evidence.activations()), pool, request)
