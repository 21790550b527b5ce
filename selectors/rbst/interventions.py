"""How RBST chooses what to change, other than at random: opening experiments, and strategies on its model."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import entr, ndtr, ndtri

from ...causal.discovery.independence import RegressionTest
from ...causal.effects.structural import StructuralModel, nearest_code
from ...scenarios.history import History
from ...scenarios.requirements import closeness
from ...scenarios.space import Space
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats

Strategy = Literal["uncertainty", "objective", "diversity"]

_STRATEGIES: tuple[Strategy, ...] = ("uncertainty", "objective", "diversity")
# The head start of "uncertainty", in successes, is this over the number of results.
_HEAD_START = 30

# After Lenth: most variables are idle, so the median change shows what noise alone does.
_TIMES_THE_NOISE = 3.0
_SMALLEST_CHANGE = 0.05


class Experiments:
    """The opening phase: controlled experiments, each of which changes one variable of an earlier test."""

    def __init__(self, history: History, untried: Untried, rng: np.random.Generator, count: int) -> None:
        self._space, self._history, self._untried, self._rng = history.space, history, untried, rng
        self._left = count
        self._waiting: list[int] = []
        self._first: Floats | None = None
        self._pairs: list[tuple[bytes, bytes, int]] = []

    @property
    def running(self) -> bool:
        return self._left > 0

    def propose(self) -> Floats | None:
        """The run nearest to failing so far, with the next variable changed."""
        self._left -= 1
        control = self._control()
        if control is None:
            self._first = next(iter(self._untried.sample(self._rng, 1)), None)
            return self._first
        for _ in range(2 * len(self._space.names)):
            self._waiting = self._waiting or self._rng.permutation(len(self._space.names)).tolist()
            point = self._treated(control, column := self._waiting.pop())
            if point is not None:
                # The nearest point that can be run may differ in more, and is then no controlled experiment.
                if np.array_equal(point, self._set(control, column, point[column])):
                    self._pairs.append((control.tobytes(), point.tobytes(), column))
                return point
        return None

    def causes(self, points: Floats, outcome: Floats) -> list[int]:
        """The variables whose change moved the outcome by much more than most changes did."""
        if not self._pairs:
            return []
        seen = {point.tobytes(): value for point, value in zip(points, outcome.tolist(), strict=True)}
        changes = [
            (abs(seen[a] - seen[b]), column) for a, b, column in self._pairs if a in seen and b in seen
        ]
        if not changes:
            return []
        least = max(
            _TIMES_THE_NOISE * np.quantile([size for size, _ in changes], 0.5, method="lower"),
            _SMALLEST_CHANGE,
        )
        return sorted({column for size, column in changes if size > least})

    def _control(self) -> Floats | None:
        if not len(self._history):
            return self._first
        nearness = np.nan_to_num([closeness(margins) for margins in self._history.margins.T]).max(axis=0)
        return np.asarray(self._history.points[nearness.argmax()])

    def _treated(self, control: Floats, column: int) -> Floats | None:
        variable, code = self._space.variables[column], control[column]
        if variable.size == 1 or not self._space.active(control[np.newaxis], column)[0]:
            return None
        # An ordered variable moves by half of its range, so that an effect can show.
        share = 0.5 if variable.ordered else self._rng.uniform(0.5, variable.size - 0.5) / variable.size
        unit = (self._space.to_unit(control) + share) % 1.0
        point = self._set(control, column, self._space.from_unit(unit[np.newaxis], repaired=False)[0, column])
        point = self._space.allowed_near(point[np.newaxis], control[np.newaxis])[0]
        if point[column] == code:
            return None
        if point in self._untried:
            return point
        if self._space.pool is None:
            return None
        return self._untried.nearest_keeping(point, column, np.ones(len(point)))

    def _set(self, control: Floats, column: int, code: float) -> Floats:
        point = control.copy()
        point[column] = code
        return np.asarray(self._space.repair(point[np.newaxis])[0])


class Intervention(NamedTuple):
    column: int
    codes: Floats  # the values to try


class InterventionChooser:
    """Chooses the variable to intervene on. `values(column)` gives the codes at which a variable can be tried."""

    def __init__(
        self, space: Space, rng: np.random.Generator, values: Callable[[int], Floats], alpha: float
    ) -> None:
        self._space, self._rng, self._values, self._alpha = space, rng, values, alpha
        self._pending: dict[bytes, Strategy] = {}
        self._records = {strategy: [1.0, 1.0] for strategy in _STRATEGIES}  # successes, failures
        self._failing_cells: set[bytes] = set()

    def choose(self, strategy: Strategy, model: StructuralModel, samples: int, seed: int) -> Intervention:
        if strategy == "uncertainty":
            return self._least_certain(model)
        first = model.inputs[0]
        drawn, scores = model.intervene(first, self._values(first), samples, seed)
        options = []
        for column, codes in zip(model.inputs, drawn.T, strict=True):
            values = self._values(column)
            group = nearest_code(codes, values)
            groups = [scores[group == position] for position in range(len(values))]
            if strategy == "objective":
                effect = np.ptp([own.mean() for own in groups if len(own)])
                options.append((float(effect), Intervention(column, values)))
                continue
            # A value under which a failure is within reach, and which the failures so far rarely have.
            failed = nearest_code(model.points[model.outcome >= 1, column], values)
            rarity = 1 / (1 + np.bincount(failed, minlength=len(values)) * len(values) / max(len(failed), 1))
            gains = rarity * [np.quantile(own, 0.98).clip(0, 1) ** 2 if len(own) else 0.0 for own in groups]
            gains *= self._rng.uniform(0.8, 1.0, len(values))  # or one batch would take one value throughout
            options.append((float(gains.max()), Intervention(column, values[[gains.argmax()]])))
        return max(options, key=lambda option: option[0])[1]

    def adapt(self, results: int) -> Strategy:
        """Thompson sampling, in which a success is a failure in a new cell. Uncertainty has a fading head start."""
        head_start = {"uncertainty": _HEAD_START / results}
        return max(
            _STRATEGIES,
            key=lambda name: self._rng.beta(
                self._records[name][0] + head_start.get(name, 0), self._records[name][1]
            ),
        )

    def proposed(self, point: Floats, strategy: Strategy) -> None:
        self._pending[point.tobytes()] = strategy

    def heard(self, point: Floats, violated: bool) -> None:
        cell = self._space.cells(point[np.newaxis]).tobytes()
        if strategy := self._pending.pop(point.tobytes(), None):
            self._records[strategy][not violated or cell in self._failing_cells] += 1
        if violated:
            self._failing_cells.add(cell)

    def _least_certain(self, model: StructuralModel) -> Intervention:
        """A variable whose edge is in doubt, in the graph or not, at its least tried value."""
        test = RegressionTest(self._space, model.points, model.outcome)
        columns = [column for column, variable in enumerate(self._space.variables) if variable.size > 1]
        p_values = [test.p_value(c, model.inputs) if c in test.inputs else self._alpha for c in columns]
        chance = ndtr(ndtri(self._alpha / 2) - ndtri(np.clip(p_values, 1e-300, 1.0) / 2))
        doubt = (entr(chance) + entr(1 - chance)) ** 2 + 1e-12
        column = int(self._rng.choice(columns, p=doubt / doubt.sum()))
        values = self._values(column)
        tries = np.bincount(nearest_code(model.points[:, column], values), minlength=len(values))
        return Intervention(column, values[[np.argmin(tries + self._rng.random(len(values)))]])
