"""DoWhy's refutation tests, for one edge of a causal graph."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimate, CausalEstimator
from dowhy.causal_identifier import EstimandType, IdentifiedEstimand
from dowhy.causal_refuters import refute_data_subset, refute_placebo_treatment, refute_random_common_cause
from dowhy.causal_refuters.placebo_treatment_refuter import PlaceboType

from ...scenarios.space import Space
from ...scenarios.variables import Floats
from ..effects.structural import seeded_dowhy
from .independence import terms

Refuter = Literal["placebo", "random-cause", "subset"]

_SIMULATIONS = 20
_MOST_CONTRADICTIONS = 2
_SUBSET = 0.6
_MOST_RUNS = 2000


class Refutation(NamedTuple):
    refuter: Refuter
    estimate: float
    new_estimates: Floats

    @property
    def refuted(self) -> bool:
        """More than a tenth of the placebos do as well, or of the other new estimates lose half of the effect.

        DoWhy's own p-value asks only whether their mean has moved, which a regression's hardly ever does.
        """
        shares = self.new_estimates / (self.estimate or np.nan)
        holds = np.abs(shares) < 1 if self.refuter == "placebo" else shares > 0.5
        return bool((~holds).sum() > _MOST_CONTRADICTIONS)


class _LeastSquares(CausalEstimator):
    """The same estimate as DoWhy's `backdoor.linear_regression`, without the tables that make that ten times slower."""

    def fit(self, data: pd.DataFrame, **_: Any) -> Self:
        self._effect_modifier_names: list[str] = []
        self._target_units = "ate"
        return self

    def estimate_effect(self, data: pd.DataFrame, **_: Any) -> CausalEstimate:
        estimand, table, names = self._target_estimand, data.to_numpy(dtype=float), list(data)
        inputs = [
            names.index(name) for name in (*estimand.treatment_variable, *estimand.get_backdoor_variables())
        ]
        design = np.column_stack([table[:, inputs], np.ones(len(table))])
        value = np.linalg.lstsq(design, table[:, names.index("outcome")], rcond=1e-9)[0][0]
        estimate = CausalEstimate(data, "treatment", "outcome", value, estimand, None, 0, 1)
        estimate.add_estimator(self)
        return estimate


def refutations(
    space: Space,
    points: Floats,
    outcome: Floats,
    column: int,
    causes: Sequence[int],
    refuters: Sequence[Refuter],
    seed: int,
) -> list[Refutation]:
    """The treatment is to have one of the variable's worse values. The other causes are adjusted for."""
    points, outcome = points[-_MOST_RUNS:], outcome[-_MOST_RUNS:]
    if np.ptp(points[:, column]) == 0:
        return []
    varied = [other for other in causes if other != column and np.ptp(points[:, other])]
    others = np.hstack([np.ones((len(points), 1)), *(terms(space, c, points[:, c]) for c in varied)])
    own = terms(space, column, points[:, column])
    curve = own @ np.linalg.lstsq(np.hstack([own, others]), outcome, rcond=1e-9)[0][: own.shape[1]]
    adjusted = [f"other{position}" for position in range(others.shape[1] - 1)]
    data = pd.DataFrame(others[:, 1:], columns=adjusted)
    data = data.assign(treatment=(curve > curve.mean()).astype(float), outcome=outcome)

    with seeded_dowhy(seed), _quiet_dowhy():
        estimand = IdentifiedEstimand(
            None,
            ["treatment"],
            ["outcome"],
            EstimandType.NONPARAMETRIC_ATE,
            estimands={"backdoor": {"estimand": None}},
            backdoor_variables={"backdoor": adjusted},
            default_backdoor_id="backdoor",
            identifier_method="backdoor",
        )
        estimate = _LeastSquares(estimand).fit(data).estimate_effect(data)
        settings: dict[str, Any] = {"num_simulations": 1, "random_state": np.random.RandomState(seed)}

        def once(refuter: Refuter) -> Any:
            if refuter == "placebo":
                return refute_placebo_treatment(
                    data, estimand, estimate, ["treatment"], placebo_type=PlaceboType.PERMUTE, **settings
                )
            if refuter == "subset":
                return refute_data_subset(data, estimand, estimate, _SUBSET, **settings)
            return refute_random_common_cause(data, estimand, estimate, **settings)

        return [
            Refutation(
                refuter,
                float(estimate.value),
                np.array([once(refuter).new_effect for _ in range(_SIMULATIONS)]),
            )
            for refuter in refuters
        ]


@contextmanager
def _quiet_dowhy() -> Iterator[None]:
    """It warns of every test on fewer than a hundred simulations."""
    logger = logging.getLogger("dowhy")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
