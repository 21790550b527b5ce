"""The tests that `scout` has chosen, and what one more failure is worth in each cell."""

from collections import deque
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...scenarios.variables import Flags, Floats

_FOUND_WORTH = 1e-3  # of another failure in a cell that has one
# A cell that keeps passing is harder than the model thinks.
_PASS_DISCOUNT = 0.8
_MOST_REMEMBERED = 64


class PendingTest(NamedTuple):
    """A test that was chosen, and what was expected of it."""

    point: Floats
    inputs: Floats
    cell: int
    chance: float


class Ledger:
    """What one more failure is worth, given those that were found and the tests that are still running."""

    def __init__(self, targets: int) -> None:
        self._discounts: dict[int, float] = {}  # for each cell's passes
        self._worths: dict[int, float] = {}  # of the cells that have results
        self._found: set[int] = set()
        self._running: dict[bytes, PendingTest] = {}
        # One error teaches a model little, so without these the next choice would be a near copy of it.
        self._errors: deque[PendingTest] = deque(maxlen=_MOST_REMEMBERED)
        self._breaches = np.zeros(targets)

    def open(self, test: PendingTest) -> None:
        self._running[test.point.tobytes()] = test

    def settle(self, point: Floats, cell: int, broken: Flags | None) -> None:
        """`broken` has a flag for each targeted requirement, and is None after an error."""
        test = self._running.pop(point.tobytes(), None)
        if broken is None:
            self._errors.extend([test._replace(chance=0.5)] if test else [])
            return
        if broken.any():
            self._found.add(cell)
            self._breaches += broken
        else:
            self._discounts[cell] = self._discounts.get(cell, 1.0) * _PASS_DISCOUNT
        self._worths[cell] = (_FOUND_WORTH if cell in self._found else 1.0) * (
            self._discounts.get(cell, 1.0) + 1e-6
        )

    @property
    def unanswered(self) -> list[PendingTest]:
        return [*self._errors, *list(self._running.values())[-_MOST_REMEMBERED:]]

    def worth(self, cells: NDArray[np.int64]) -> Floats:
        """The chance, roughly, that a failure in each cell is a new one."""
        still_new: dict[int, float] = {}
        for test in (*self._errors, *self._running.values()):
            still_new[test.cell] = still_new.get(test.cell, 1.0) * max(1 - test.chance, _FOUND_WORTH)
        listed = cells.tolist()
        worths = np.fromiter(map(self._worths.get, listed, repeat(1.0)), float)
        return worths * np.fromiter(map(still_new.get, listed, repeat(1.0)), float) if still_new else worths

    def rarity(self) -> Floats:
        """The extra worth of breaking each requirement: the further it trails the most broken one, the more."""
        return np.sqrt((1 + self._breaches.max()) / (1 + self._breaches)) - 1
