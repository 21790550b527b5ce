"""What one more failure is worth, given those that were found and the tests that are still running."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...scenarios.variables import Flags, Floats

_FOUND_WORTH = 1e-3
# A cell that keeps passing is harder than the model thinks.
_PASS_DISCOUNT = 0.8
_MOST_REMEMBERED = 64


class Bet(NamedTuple):
    """A test that was chosen, and what was expected of it."""

    inputs: Floats
    cell: int
    chance: float


class Ledger:
    def __init__(self, targets: int) -> None:
        self._passes: Counter[int] = Counter()
        self._found: set[int] = set()
        self._running: dict[bytes, Bet] = {}
        # No model learns from a spoilt run. Without this, its twin would be the next choice.
        self._spoilt: deque[Bet] = deque(maxlen=_MOST_REMEMBERED)
        self._breaches = np.zeros(targets)

    def open(self, point: Floats, bet: Bet) -> None:
        self._running[point.tobytes()] = bet

    def settle(self, point: Floats, cell: int, broken: Flags | None) -> None:
        """`broken` has a flag for each targeted requirement, and is None after an error."""
        bet = self._running.pop(point.tobytes(), None)
        if broken is None:
            self._spoilt.extend([bet._replace(chance=0.5)] if bet else [])
        elif broken.any():
            self._found.add(cell)
            self._breaches += broken
        else:
            self._passes[cell] += 1

    @property
    def unanswered(self) -> list[Bet]:
        return [*self._spoilt, *list(self._running.values())[-_MOST_REMEMBERED:]]

    def worth(self, cells: NDArray[np.int64]) -> Floats:
        """The chance, roughly, that a failure in each cell is a new one."""
        unclaimed: dict[int, float] = {}
        for bet in (*self._spoilt, *self._running.values()):
            unclaimed[bet.cell] = unclaimed.get(bet.cell, 1.0) * max(1 - bet.chance, _FOUND_WORTH)
        return np.array(
            [
                (_FOUND_WORTH if cell in self._found else 1.0)
                * (_PASS_DISCOUNT ** self._passes.get(cell, 0) + 1e-6)
                * unclaimed.get(cell, 1.0)
                for cell in cells.tolist()
            ]
        )

    def rarity(self) -> Floats:
        """The extra worth of breaking each requirement: the further it trails the most broken one, the more."""
        return np.sqrt((1 + self._breaches.max()) / (1 + self._breaches)) - 1
