"""DeepGini (Feng et al., 2020): the images whose probabilities are spread most evenly."""

import numpy as np

from ...scenarios.variables import Floats
from .pool import Picks, Pool, Request, highest


def gini(probabilities: Floats) -> Floats:
    return 1 - np.einsum("ij,ij->i", probabilities, probabilities)


def select(pool: Pool, request: Request) -> Picks:
    return highest(gini(pool.probabilities), pool, request)
