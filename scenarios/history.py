"""Past runs as arrays: a growing history for models to learn from, and a compact prior."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self, overload

import numpy as np

from .outcome import Outcome
from .requirements import closeness
from .space import Space
from .variables import Floats

_ROWS_PER_CHUNK = 10_000
_LARGEST_MARGIN = 1e150


class Rows:
    """A matrix that grows by one row at a time, in constant time on average."""

    def __init__(self, width: int) -> None:
        self._buffer = np.empty((16, width))
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def array(self) -> Floats:
        return self._buffer[: self._count]

    def append(self, row: Floats | Sequence[float]) -> None:
        if self._count == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.empty_like(self._buffer)])
        self._buffer[self._count] = row
        self._count += 1


class History:
    """Points, durations and margins to each targeted requirement. Errors never get in; the unknown is NaN."""

    def __init__(self, space: Space, outcomes: Iterable[Outcome] = ()) -> None:
        self.space = space
        self._points = Rows(len(space.names))
        self._margins = Rows(len(space.targets))
        self._durations = Rows(1)
        for outcome in outcomes:
            self.add(space.point(outcome.scenario), outcome)

    def __len__(self) -> int:
        return len(self._points)

    @property
    def points(self) -> Floats:
        return self._points.array

    @property
    def margins(self) -> Floats:
        return self._margins.array

    @property
    def durations(self) -> Floats:
        return self._durations.array[:, 0]

    def add(self, point: Floats, outcome: Outcome) -> None:
        if outcome.error is not None:
            return
        self._points.append(point)
        self._durations.append([math.nan if outcome.duration_s is None else outcome.duration_s])
        self._margins.append(
            [_tamed(r.margin(outcome.measures.get(r.measure, math.nan))) for r in self.space.targets]
        )

    def measured(self, target: int) -> tuple[Floats, Floats]:
        """The points that have this target's measure, and their margins."""
        known = ~np.isnan(self.margins[:, target])
        return self.points[known], self.margins[known, target]

    def learnable(self, fewest_runs: int) -> list[int]:
        """The targets with enough runs, some of which came closer to failing than others."""
        columns = (margins[~np.isnan(margins)] for margins in self.margins.T)
        return [
            target
            for target, margins in enumerate(columns)
            if len(margins) >= fewest_runs and np.ptp(closeness(margins)) > 0
        ]


def _tamed(margin: float) -> float:
    """Of a size that a model can square, or divide by another, without overflow."""
    if margin == 0 or not math.isfinite(margin):
        return margin
    return math.copysign(min(max(abs(margin), 1 / _LARGEST_MARGIN), _LARGEST_MARGIN), margin)


@dataclass(frozen=True, eq=False)
class PackedOutcomes(Sequence[Outcome]):
    """A fixed sequence of outcomes, none an error, in a fifth of the memory of a list.

    Each access makes a new `Outcome`, so a plug-in cannot change it and needs no copy.
    """

    space: Space
    points: Floats
    numbers: Floats  # a column for each of the space's measures, then the duration; NaN where unknown

    @classmethod
    def of(cls, space: Space, outcomes: Iterable[Outcome]) -> Self:
        """Errors are left out, as are measures that no requirement names."""
        points, numbers = [space.encode([])], [np.empty((0, len(space.measures) + 1))]
        judged = (outcome for outcome in outcomes if outcome.error is None)
        while chunk := list(islice(judged, _ROWS_PER_CHUNK)):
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
