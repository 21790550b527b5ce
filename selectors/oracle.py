"""A neural oracle: learns from a suite of tests which requirements a scenario breaks."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from ..causal.screening import screen
from ..scenarios.errors import InputError
from ..scenarios.geometry import features
from ..scenarios.history import History
from ..scenarios.variables import Flags, Floats

FEWEST_OF_EACH_VERDICT = 10
_HELD_OUT_EVERY = 5
_HIDDEN = (24,)
_ITERATIONS, _ITERATIONS_ON_ALL = 120, 30


class TooFewResultsError(InputError):
    """The suite cannot teach an oracle anything."""


class Oracle:
    """One small network per targeted requirement.

    `accuracy` and `recall` come from a fifth of the suite that the networks had not yet seen: the share of
    those tests, and of the violations among them, for which it named exactly the requirements that broke.
    """

    def __init__(self, suite: History, seed: int = 0) -> None:
        self.space = suite.space
        broken = suite.margins <= 0
        violating = np.asarray(broken.any(axis=1))
        if min(violating.sum(), (~violating).sum()) < FEWEST_OF_EACH_VERDICT:
            raise TooFewResultsError(
                f"The suite has {violating.sum()} failing and {(~violating).sum()} passing tests: too few to "
                f"train an oracle, which needs {FEWEST_OF_EACH_VERDICT} of each. Run more tests on that version."
            )
        rng = np.random.default_rng(seed)
        inputs = self._inputs(suite.points)
        # Every fifth test of each verdict, so that both are among the held-out ones.
        held_out = np.zeros(len(broken), dtype=bool)
        held_out[np.lexsort((rng.random(len(broken)), violating))[::_HELD_OUT_EVERY]] = True
        known = ~np.isnan(suite.margins)
        self._networks = [_Network(int(rng.integers(2**31))) for _ in self.space.targets]
        self._fit(inputs, broken, known & ~held_out[:, np.newaxis], _ITERATIONS)

        right = np.asarray(
            ((self.probabilities(suite.points[held_out]) > 0.5) == broken[held_out]).all(axis=1)
        )
        self.held_out = int(held_out.sum())
        self.accuracy = float(right.mean())
        self.recall = float(right[violating[held_out]].mean())
        self._fit(inputs, broken, known, _ITERATIONS_ON_ALL)

    def predict(self, scenarios: pd.DataFrame | Iterable[Mapping[str, object]]) -> pd.DataFrame:
        """For each scenario, the probability that it breaks each targeted requirement."""
        if isinstance(scenarios, pd.DataFrame):
            scenarios = scenarios.filter(self.space.names).to_dict("records")
        return pd.DataFrame(self.probabilities(self.space.encode(scenarios)), columns=list(self.space.target))

    def probabilities(self, points: Floats) -> Floats:
        alone = self.separate_probabilities(points)
        hidden = np.minimum((alone > 0.5) @ self._hides, 1)
        return alone * (1 - hidden)

    def separate_probabilities(self, points: Floats) -> Floats:
        """Each network's own opinion, whether or not another failure would come first."""
        return self._opinions(self._inputs(points))

    def _opinions(self, inputs: Floats) -> Floats:
        return np.column_stack([network.probabilities(inputs) for network in self._networks])

    def _fit(self, inputs: Floats, broken: Flags, usable: Flags, iterations: int) -> None:
        for target, network in enumerate(self._networks):
            known = usable[:, target]
            network.fit(inputs[known], broken[known, target], iterations)
        # One failure may end a run before another can show, so the suite also says which comes first.
        rows = np.asarray(usable.all(axis=1))
        expected, broken = self._opinions(inputs[rows]) > 0.5, broken[rows]
        first_alone = (expected & broken).T.astype(float) @ (expected & ~broken)
        together = broken.T.astype(float) @ broken
        self._hides = (first_alone > first_alone.T + together).astype(float)

    def _inputs(self, points: Floats) -> Floats:
        return 4 * features(self.space, points) - 2


class _Network:
    """Sees only the inputs that bear on its requirement: dozens of idle ones would let it learn the suite by heart."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._view: _FailureView | None = None
        self._constant = 0.0
        self._model = MLPClassifier(
            _HIDDEN, solver="lbfgs", alpha=0.1, tol=1e-6, warm_start=True, random_state=seed
        )

    def fit(self, inputs: Floats, broken: Flags, iterations: int) -> None:
        """A second call goes on from the first."""
        if broken.all() or not broken.any():
            self._constant = float(broken.any())
            return
        if self._view is None:
            self._view, iterations = (
                _FailureView(inputs[broken], screen(inputs, broken, self._seed)),
                _ITERATIONS,
            )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._model.set_params(max_iter=iterations).fit(self._view(inputs), broken)

    def probabilities(self, inputs: Floats) -> Floats:
        if self._view is None or not len(inputs):
            return np.full(len(inputs), self._constant)
        # scikit-learn's checks take far longer than the sum, which a search asks for once per test.
        (first, second), (first_bias, second_bias) = self._model.coefs_, self._model.intercepts_
        return expit(np.maximum(self._view(inputs) @ first + first_bias, 0) @ second + second_bias)[:, 0]


class _FailureView:
    """The chosen inputs, and the same along the failures' own axes and at their scale, where a thin region is wide."""

    def __init__(self, failures: Floats, columns: NDArray[np.intp]) -> None:
        self._columns = columns
        self._middle = failures[:, columns].mean(axis=0)
        offsets = failures[:, columns] - self._middle
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        # A few failures say little about a region's width, so they earn less magnification.
        self._axes = axes / np.sqrt(variances.clip(0) + 1e-4 + 1 / len(offsets) ** 2)

    def __call__(self, inputs: Floats) -> Floats:
        chosen = inputs[:, self._columns]
        along = (chosen - self._middle) @ self._axes
        return np.column_stack([chosen, np.arcsinh(along), 2 * np.arcsinh(np.linalg.norm(along, axis=1)) - 2])
