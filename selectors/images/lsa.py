"""Likelihood-based surprise (Kim et al., 2019): the images least like the training images of their class."""

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import pairwise_distances_chunked

from ...scenarios.variables import Floats
from .pool import Matrix, Picks, Pool, Request, highest

_LEAST_VARIANCE = 1e-5
_MOST_NEURONS = 300
_MEGABYTES_PER_CHUNK = 64


def surprise(seen: Matrix, traces: Matrix) -> Floats:
    """Minus the log of a Gaussian kernel density with Scott's bandwidth.

    scipy's own refuses a singular covariance, which a ReLU layer often has, and is ten times slower.
    """
    count, width = seen.shape
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(seen, rowvar=False)))
    variances = np.maximum(variances, max(1e-8 * variances.max(), 1e-12)) * count ** (-2 / (width + 4))
    seen_white, white = ((rows - seen.mean(axis=0)) @ axes / np.sqrt(variances) for rows in (seen, traces))
    chunks = pairwise_distances_chunked(
        white, seen_white, metric="euclidean", squared=True, working_memory=_MEGABYTES_PER_CHUNK
    )
    kernels = np.concatenate([logsumexp(-squares / 2, axis=1) for squares in chunks])
    return np.log(count) + np.log(2 * np.pi * variances).sum() / 2 - kernels


def select(pool: Pool, request: Request) -> Picks:
    training, tested = pool.evidence.training_activations(), pool.evidence.activations()
    variances = training.trace.var(axis=0)
    lively = np.argsort(-variances, kind="stable")[:_MOST_NEURONS]
    lively = lively[: max(1, (variances > _LEAST_VARIANCE).sum())]
    scores = np.full(len(tested.trace), np.inf)  # a class that training never showed is surprising
    for predicted in np.unique(tested.predicted):
        seen, rows = training.trace[training.predicted == predicted], tested.predicted == predicted
        if len(seen) > 1:
            scores[rows] = surprise(seen[:, lively], tested.trace[rows][:, lively])
    return highest(scores, pool, request)
