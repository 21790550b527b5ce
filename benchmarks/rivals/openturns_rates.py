"""OpenTURNS's subset and cross-entropy sampling on a problem with a known rate. Needs `pip install openturns`.

Neither takes a budget, so their rounds are sized to use about as many tests. A run may go over, up to fivefold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import openturns as ot
from scipy.special import ndtr

from hairpin.scenarios.operating_conditions import OperatingConditions

ot.Log.Show(ot.Log.NONE)

METHODS = {
    "subset": ot.SubsetSampling,
    "cross-entropy": ot.StandardSpaceCrossEntropyImportanceSampling,
}


class Answer(NamedTuple):
    rate: float
    low: float
    high: float
    tests: int


def answer(
    method: str,
    conditions: OperatingConditions,
    margin: Callable,
    quantile: float,
    size: int,
    most: int,
    seed: int,
) -> Answer:
    """`margin` takes points. Each round has `size` tests, of which the share `quantile` leads on."""
    space, spent = conditions.space, 0

    def margins(scores: ot.Sample) -> np.ndarray:
        nonlocal spent
        unit = ndtr(np.asarray(scores))
        points = space.repair(np.column_stack([conditions.codes(at, u) for at, u in enumerate(unit.T)]))
        allowed = space.allows(points)
        if (spent := spent + int(allowed.sum())) > most:
            raise RuntimeError("too many tests")
        found = margin(points)
        # It counts a failure below 0 only, and these rigs may stop at 0.
        return np.where(allowed, np.where(found == 0, -1e-9, found), 1e6)[:, np.newaxis]

    ot.RandomGenerator.SetSeed(seed)
    scores = ot.RandomVector(ot.Normal(len(space.names)))
    function = ot.PythonFunction(len(space.names), 1, func_sample=margins)
    event = ot.ThresholdEvent(ot.CompositeRandomVector(function, scores), ot.Less(), 0.0)
    if method == "subset":
        algorithm = METHODS[method](event)
        algorithm.setConditionalProbability(quantile)
    else:
        algorithm = METHODS[method](event, quantile)
    algorithm.setMaximumOuterSampling(1)
    algorithm.setBlockSize(size)
    algorithm.setMaximumCoefficientOfVariation(0.0)
    try:
        algorithm.run()
    except (RuntimeError, TypeError):  # it did not get there
        return Answer(0.0, 0.0, 0.0, spent)
    result, share = algorithm.getResult(), conditions.allowed_share
    rate, reach = result.getProbabilityEstimate() / share, result.getConfidenceLength(0.95) / 2 / share
    return Answer(rate, rate - reach, rate + reach, spent)
