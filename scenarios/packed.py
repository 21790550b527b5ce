"""Many outcomes in little memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self, overload

import numpy as np

from .outcome import Outcome
from .space import Space
from .variables import Floats

_ROWS_PER_CHUNK = 10_000


@dataclass(frozen=True, eq=False)
class PackedOutcomes(Sequence[Outcome]):
    """Runs inside a space, none an error, as arrays: a fifth of the memory of a list.

    Every look at one makes a new `Outcome`, so it can be handed to a plug-in without a copy.
    """

    space: Space
    points: Floats
    numbers: Floats  # a column for each of the space's measures, then the duration; NaN where unknown

    @classmethod
    def of(cls, space: Space, outcomes: Iterable[Outcome]) -> Self:
        """Errors are left out, as are measures that no requirement names."""
        points, numbers = [space.encode([])], [np.empty((0, len(space.measures) + 1))]
        sound = (outcome for outcome in outcomes if outcome.error is None)
        while chunk := list(islice(sound, _ROWS_PER_CHUNK)):
            points.append(space.encode(outcome.scenario for outcome in chunk))
            rows = [[*map(outcome.measures.get, space.measures), outcome.duration_s] for outcome in chunk]
            numbers.append(np.array(rows, dtype=float))
        return cls(space, np.concatenate(points), np.concatenate(numbers))

    def __len__(self) -> int:
        return len(self.points)

    @overload
    def __getitem__(self, index: int) -> Outcome: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> Outcome | Self:
        if isinstance(index, slice):
            return type(self)(self.space, self.points[index], self.numbers[index])
        return self._outcome(self.points[index], self.numbers[index])

    def __iter__(self) -> Iterator[Outcome]:
        return map(self._outcome, self.points, self.numbers)

    def _outcome(self, point: Floats, numbers: Floats) -> Outcome:
        *values, duration = numbers.tolist()
        named = zip(self.space.measures, values, strict=True)
        measures = {name: value for name, value in named if not math.isnan(value)}
        return Outcome(self.space.scenario(point), measures, None if math.isnan(duration) else duration)
