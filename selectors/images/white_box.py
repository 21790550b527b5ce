"""The baselines that look inside the model: neuron coverage (NC, NBC, SNAC) and surprise (LSA, DSA)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import logsumexp
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked

from ...scenarios.options import Options
from ...scenarios.variables import Floats
from .pool import Activations, Ids, ImagePool, Matrix, Picks, Request, highest

_LEAST_VARIANCE = 1e-5
_MOST_NEURONS = 300
_MEGABYTES_PER_CHUNK = 64


class NeuronOptions(Options):
    threshold: float = Field(default=0.75, ge=0, lt=1)


class BoundaryOptions(Options):
    #: How many standard deviations beyond the training range an activation must lie.
    deviations: float = Field(default=0.0, ge=0)


def most_covering(covers: NDArray[np.bool_], budget: int, rng: np.random.Generator) -> Ids:
    """Greedily the row that adds most. Once none adds any, the rest by how much each covers alone."""
    shuffled = rng.permutation(len(covers))  # ties go by chance, not by place in the input
    covers = covers[shuffled]
    alone = covers.sum(axis=1)
    gains, bare = alone.copy(), np.ones(covers.shape[1], dtype=bool)
    taken: list[int] = []
    while len(taken) < budget and gains.any():
        taken.append(int(gains.argmax()))
        gains -= covers[:, covers[taken[-1]] & bare].sum(axis=1)
        bare &= ~covers[taken[-1]]
    rest = np.argsort(-alone, kind="stable")
    return shuffled[np.concatenate([np.array(taken, dtype=np.int64), rest[~np.isin(rest, taken)]])[:budget]]


def _picks(covers: NDArray[np.bool_], pool: ImagePool, request: Request) -> Picks:
    return Picks(pool.candidates[most_covering(covers[pool.candidates], request.budget, request.rng)])


def select_nc(pool: ImagePool, request: Request) -> Picks:
    """Neuron coverage (Pei et al., 2017): a neuron counts once it is high among those of its layer."""
    activations, covers = pool.evidence.activations(), []
    for layer in np.split(activations.neurons, np.cumsum(activations.layer_sizes)[:-1], axis=1):
        above_least = layer - layer.min(axis=1, keepdims=True)
        covers.append(above_least > request.options.threshold * above_least.max(axis=1, keepdims=True))
    return _picks(np.hstack(covers), pool, request)


def _beyond_training(pool: ImagePool, options: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    seen, neurons = pool.evidence.training_activations().neurons, pool.evidence.activations().neurons
    slack = options.deviations * seen.std(axis=0)
    return neurons < seen.min(axis=0) - slack, neurons > seen.max(axis=0) + slack


def select_nbc(pool: ImagePool, request: Request) -> Picks:
    """Neuron boundary coverage (Ma et al., 2018): values below or above all that training produced."""
    return _picks(np.hstack(_beyond_training(pool, request.options)), pool, request)


def select_snac(pool: ImagePool, request: Request) -> Picks:
    """Strong neuron activation coverage (Ma et al., 2018): values above all that training produced."""
    return _picks(_beyond_training(pool, request.options)[1], pool, request)


def likelihood_surprise(seen: Matrix, traces: Matrix) -> Floats:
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


def select_lsa(pool: ImagePool, request: Request) -> Picks:
    """Likelihood-based surprise (Kim et al., 2019): the images least like the training images of their class."""
    training, tested = pool.evidence.training_activations(), pool.evidence.activations()
    variances = training.trace.var(axis=0)
    lively = np.argsort(-variances, kind="stable")[:_MOST_NEURONS]
    lively = lively[: max(1, (variances > _LEAST_VARIANCE).sum())]
    scores = np.full(len(tested.trace), np.inf)  # a class that training never showed is surprising
    for predicted in np.unique(tested.predicted):
        seen, rows = training.trace[training.predicted == predicted], tested.predicted == predicted
        if len(seen) > 1:
            scores[rows] = likelihood_surprise(seen[:, lively], tested.trace[rows][:, lively])
    return highest(scores, pool, request)


def distance_surprise(training: Activations, tested: Activations) -> Floats:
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


def select_dsa(pool: ImagePool, request: Request) -> Picks:
    """Distance-based surprise (Kim et al., 2019): far from its own class, measured by how near another lies."""
    return highest(
        distance_surprise(pool.evidence.training_activations(), pool.evidence.activations()), pool, request
    )
