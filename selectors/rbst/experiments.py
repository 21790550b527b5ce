"""RBST's opening phase: controlled experiments, each of which changes one variable of an earlier test."""

import numpy as np

from ...scenarios.history import History
from ...scenarios.requirements import closeness
from ...scenarios.untried import Untried
from ...scenarios.variables import Floats

# After Lenth: most variables are idle, so the median change shows what noise alone does.
_TIMES_THE_NOISE = 3.0
_SMALLEST_CHANGE = 0.05


class Experiments:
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
                # A pool's nearest row may differ in more, and is then no controlled experiment.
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
