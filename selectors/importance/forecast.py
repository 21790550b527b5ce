"""All that steers an estimate: models of the real results, and of the hints from a prior or from rehearsals."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ...scenarios.history import PackedOutcomes, Rows
from ...scenarios.near_misses import is_graded
from ...scenarios.outcome import Outcome
from ...scenarios.variables import Floats
from .margins import Expectation, MarginModel
from .scores import ScoreSpace

_MOST_MODELS = 6
_MOST_HINTS = 5000
#: Factors on a model's two variances. On a noisy rig, tests are best spent by the root of the chance of a failure,
#: which is much like twice the noise.
_SHARP, _DOUBTING, _SUSPECTING = (1.0, 2.0), (6.0, 2.5), (3.0, 1.0)


class RiskForecast(NamedTuple):
    """Each row has, for every candidate, the logarithm of a chance of failing."""

    #: By all the models together. Empty while there is none.
    sharp: list[Floats]
    #: By each model, if it is much more wrong than it thinks.
    doubting: list[Floats]
    hinted: list[Floats]
    #: No logarithms: for each branch of a margin, how far above 0 it lies.
    branches: list[Floats]
    #: Largest where a branch comes closest to failing, however far off that is.
    leads: list[Floats]
    #: The chance itself, for the test's `Draw`.
    suspicions: Floats


class RiskForecaster:
    def __init__(self, scores: ScoreSpace, rng: np.random.Generator) -> None:
        self._scores, self._space, self._rng = scores, scores.conditions.space, rng
        # A margin for each target, then one that an error breaks, and one that an invalid scenario breaks.
        self._targets = len(self._space.targets)
        self._points, self._margins = Rows(len(self._space.names)), Rows(self._targets + 2)
        self._models: dict[int, MarginModel] = {}
        self._hints: list[MarginModel] = []
        self.hinted_failures = self._points.array

    def __len__(self) -> int:
        return len(self._points)

    @property
    def has_seen_a_failure(self) -> bool:
        return bool((self._margins.array[:, :-1] <= 0).any())

    @property
    def are_margins_graded(self) -> bool:
        return all(map(is_graded, self._margins.array[:, : self._targets].T))

    @property
    def unexpected_failures(self) -> Floats:
        """Their points, errors included."""
        flags = [model.unexpected for at, model in self._models.items() if at <= self._targets]
        return np.asarray(self._points.array[np.any(flags, axis=0) if flags else []])

    def add(self, outcome: Outcome) -> None:
        margins = [r.margin(outcome.measures.get(r.measure, math.nan)) for r in self._space.targets]
        erred = math.nan if outcome.invalid else 1.0 if outcome.error is None else -1.0
        self._points.append(self._space.point(outcome.scenario))
        self._margins.append([*margins, erred, -1.0 if outcome.invalid else 1.0])

    def take_hints(self, sources: Iterable[Sequence[Outcome]]) -> None:
        """They get models of their own, so that wrong ones cannot outvote real results."""
        space = self._space
        parts = [s if isinstance(s, PackedOutcomes) else PackedOutcomes.of(space, s) for s in sources]
        points, numbers = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("points", "numbers")
        )
        margins = np.column_stack(
            [r.margin(numbers[:, space.measures.index(r.measure)]) for r in space.targets]
        )
        failed, order = np.asarray((margins <= 0).any(axis=1)), self._rng.permutation(len(points))
        halves = [order[failed[order] == side][: _MOST_HINTS // 2] for side in (False, True)]
        rows = self._rng.permutation(np.concatenate(halves))
        self.hinted_failures, inputs = points[halves[1]], self._scores.inputs(points[rows])
        for at in _closest(margins) if len(rows) else ():
            model = MarginModel(self._scores.input_columns, self._rng)
            for count in sorted({min(count, len(rows)) for count in (100, 300, 1000, _MOST_HINTS)}):
                model.learn(inputs[:count], margins[rows[:count], at], steps=10)
            self._hints += [model] * model.is_fitted

    def learn(self) -> None:
        if not len(self):
            return
        inputs, margins = self._inputs(self._points.array)[0], self._margins.array
        own = self._scores.input_columns
        columns = np.r_[own, own.max() + 1 + np.arange(len(self._hints))]
        chosen = [*_closest(margins[:, : self._targets]), self._targets, self._targets + 1]
        self._models = {at: self._models.get(at) or MarginModel(columns, self._rng) for at in chosen}
        for at, model in self._models.items():
            model.learn(inputs, margins[:, at])

    def forecast(self, points: Floats) -> RiskForecast:
        inputs, hinted = self._inputs(points)
        expected = {at: model.predict(inputs) for at, model in self._models.items() if model.is_fitted}
        validity = expected.pop(self._targets + 1, None)
        valid = 0.0 if validity is None else validity._replace(mean=-validity.mean).log_chance()

        def logs(each: Iterable[Expectation], factors: tuple[float, float]) -> list[Floats]:
            return [one.log_chance(*factors) + valid for one in each]

        branches = [row for at in expected for row in self._models[at].branches(inputs)]
        own = expected.values()
        return RiskForecast(
            [logsumexp(logs(own, _SHARP), axis=0).clip(max=0)] if own else [],
            logs(own, _DOUBTING),
            logs(hinted, _SHARP) + logs(hinted, _DOUBTING),
            branches,
            [valid - np.maximum(row + 0.5, 0) ** 2 / 2 for row in branches],
            sum(map(np.exp, logs(own, _SUSPECTING)), np.zeros(len(points))).clip(max=1),
        )

    def _inputs(self, points: Floats) -> tuple[Floats, list[Expectation]]:
        """What the hints predict is one more input, which a model heeds as far as it proves true."""
        inputs = self._scores.inputs(points)
        hinted = [model.predict(inputs) for model in self._hints]
        return np.column_stack([inputs, *(np.arcsinh(hint.deviations) for hint in hinted)]), hinted


def _closest(margins: Floats) -> list[int]:
    """The columns that came closest to failing, as many as there may be models."""
    if margins.shape[1] <= _MOST_MODELS:
        return list(range(margins.shape[1]))
    known = np.ma.masked_invalid(margins.clip(-1e100, 1e100))
    room = (known.min(axis=0) / (known.std(axis=0) + 1e-100)).filled(np.inf)
    return sorted(np.argsort(room, kind="stable")[:_MOST_MODELS].tolist())
