"""The neuron coverage baselines, which differ only in what counts as covered: NC, NBC and SNAC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...scenarios.options import Options
from .pool import Ids, Picks, Pool, Request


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


def _picks(covers: NDArray[np.bool_], pool: Pool, request: Request) -> Picks:
    return Picks(pool.candidates[most_covering(covers[pool.candidates], request.budget, request.rng)])


def select_nc(pool: Pool, request: Request) -> Picks:
    """Neuron coverage (Pei et al., 2017): a neuron counts once it is high among those of its layer."""
    activations, covers = pool.evidence.activations(), []
    for layer in np.split(activations.neurons, np.cumsum(activations.layer_sizes)[:-1], axis=1):
        above_least = layer - layer.min(axis=1, keepdims=True)
        covers.append(above_least > request.options.threshold * above_least.max(axis=1, keepdims=True))
    return _picks(np.hstack(covers), pool, request)


def _beyond_training(pool: Pool, options: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    seen, neurons = pool.evidence.training_activations().neurons, pool.evidence.activations().neurons
    slack = options.deviations * seen.std(axis=0)
    return neurons < seen.min(axis=0) - slack, neurons > seen.max(axis=0) + slack


def select_nbc(pool: Pool, request: Request) -> Picks:
    """Neuron boundary coverage (Ma et al., 2018): values below or above all that training produced."""
    return _picks(np.hstack(_beyond_training(pool, request.options)), pool, request)


def select_snac(pool: Pool, request: Request) -> Picks:
    """Strong neuron activation coverage (Ma et al., 2018): values above all that training produced."""
    return _picks(_beyond_training(pool, request.options)[1], pool, request)
