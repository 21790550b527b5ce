"""A test of whether an outcome depends on an input, for inputs of every kind."""

from collections.abc import Iterable

import numpy as np
from scipy.special import fdtrc

from ...scenarios.geometry import variable_features
from ...scenarios.space import Space
from ...scenarios.variables import Floats

# A curved term costs a degree of freedom, so each needs this many runs to pay for it.
_RUNS_PER_POLYNOMIAL_DEGREE = 15
_HIGHEST_DEGREE = 3
_RUNS_PER_COVARIATE = 5
_COVARIATE_LEVEL = 0.05
_EXACT_FIT = 1e-10


class RegressionTest:
    """An F-test between nested least-squares fits.

    For a two-valued or straight-line input it is the partial-correlation test that Fisher's z
    approximates. An unordered input enters with a column per value, so its codes carry no order, and an
    ordered one as a low polynomial, so that a failure in the middle of its range shows.
    """

    def __init__(self, space: Space, points: Floats, outcome: Floats) -> None:
        self.inputs = [column for column, codes in enumerate(points.T) if np.ptp(codes) > 0]
        blocks = [terms(space, column, points[:, column]) for column in self.inputs]
        edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
        self._terms = {column: np.arange(edges[i], edges[i + 1]) for i, column in enumerate(self.inputs)}
        design = np.column_stack([*blocks, outcome])
        # Every fit needs only the triangular factor, so its cost does not grow with the number of runs.
        self._factor = np.asarray(np.linalg.qr(design - design.mean(axis=0), mode="r"))
        self._runs = len(points)
        self._fits: dict[frozenset[int], tuple[float, int]] = {}

    def p_value(self, column: int, given: Iterable[int]) -> float:
        """The chance of so good a fit if, with the `given` inputs held, this one did not matter."""
        others = frozenset(given) - {column}
        residual_without, rank_without = self._fit(others)
        residual, rank = self._fit(others | {column})
        added, spare = rank - rank_without, self._runs - 1 - rank
        floor = _EXACT_FIT * self._fit(frozenset())[0]
        if added < 1 or spare < 1 or residual_without <= floor:
            return 1.0
        statistic = max(residual_without - residual, 0.0) / added / (max(residual, floor) / spare)
        return float(fdtrc(added, spare, statistic))

    def covariates(self) -> list[int]:
        """The inputs that plainly explain the outcome, strongest first, by forward selection."""
        chosen: list[int] = []
        while len(chosen) < min(len(self.inputs), self._runs // _RUNS_PER_COVARIATE):
            p_value, column = min((self.p_value(c, chosen), c) for c in self.inputs if c not in chosen)
            if p_value > _COVARIATE_LEVEL:
                break
            chosen.append(column)
        return chosen

    def _fit(self, inputs: frozenset[int]) -> tuple[float, int]:
        if inputs not in self._fits:
            residual, rank = self._factor[:, -1], 0
            if inputs:
                design = self._factor[:, np.concatenate([self._terms[column] for column in sorted(inputs)])]
                weights, _, found_rank, _ = np.linalg.lstsq(design, residual, rcond=1e-9)
                residual, rank = residual - design @ weights, int(found_rank)
            self._fits[inputs] = float(residual @ residual), rank
        return self._fits[inputs]


def terms(space: Space, column: int, codes: Floats) -> Floats:
    """The columns by which one input enters a regression."""
    if not space.variables[column].ordered:
        return (codes[:, np.newaxis] == np.unique(codes)[1:]).astype(float)
    degree = min(_HIGHEST_DEGREE, len(np.unique(codes)) - 1, 1 + len(codes) // _RUNS_PER_POLYNOMIAL_DEGREE)
    centred = 2 * variable_features(space, column, codes)[:, 0] - 1
    return np.polynomial.legendre.legvander(centred, degree)[:, 1:].astype(float)
