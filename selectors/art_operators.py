"""Mirror, distance and filter (Liu and Zhu, 2008), as operators on endless streams of points.

The paper defines them on sets of a known size. A time budget has none, so each works piece by piece,
and every prefix of its stream is a sound test set.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from ..scenarios.errors import InputError
from ..scenarios.geometry import distances
from ..scenarios.space import Space
from ..scenarios.variables import Floats, Variable
from .neighbours import Neighbours

Stream = Iterator[Floats]

_MOST_IMAGES = 4096


def filtered(stream: Stream, earlier: Neighbours, keep: int, out_of: int) -> Stream:
    """Of each `out_of` points, the `keep` that lie farthest from all earlier ones."""
    while True:
        candidates = np.array(list(islice(stream, out_of if len(earlier) else 1)))
        for position in np.argsort(-earlier.distance(candidates), kind="stable")[:keep]:
            earlier.add(candidates[position])
            yield candidates[position]


def distanced(stream: Stream, earlier: Neighbours, space: Space, size: int) -> Stream:
    """Each `size` points, reordered so that the next is always the farthest from all before it."""
    while True:
        points = np.array(list(islice(stream, size)))
        gaps = earlier.distance(points)
        for _ in range(size):
            farthest = int(gaps.argmax())
            gaps = np.minimum(gaps, distances(space, points[[farthest]], points)[0])
            gaps[farthest] = -1.0
            earlier.add(points[farthest])
            yield points[farthest]


class Mirror:
    """Cuts the named variables into equal parts. The first parts form the source; the others are shifted copies."""

    def __init__(self, space: Space, names: Sequence[str] = ()) -> None:
        self._space = space
        columns = [space.column(name, "mirror") for name in dict.fromkeys(names)] or _default_columns(space)
        self._columns = [column for column in columns if space.variables[column].size > 1]
        parts = [_parts(space.variables[column]) for column in self._columns]
        if math.prod(parts) > _MOST_IMAGES:
            raise InputError(
                f"mirror: these variables give over {_MOST_IMAGES} copies of each test. Name fewer."
            )
        widths = (space.high - space.low + space.discrete)[self._columns] / parts
        self._widths = np.where(space.discrete[self._columns], np.ceil(widths), widths)
        self._shifts = np.array(list(product(*map(range, parts)))) * self._widths

    @property
    def copies(self) -> int:
        return len(self._shifts)

    def fold(self, points: Floats) -> Floats:
        """The source points of which these are images."""
        folded, low = points.copy(), self._space.low[self._columns]
        folded[..., self._columns] = low + (points[..., self._columns] - low) % self._widths
        return folded

    def mirrored(self, sources: Stream, rng: np.random.Generator) -> Stream:
        """Each source point, followed by its images."""
        space = self._space
        conditional = [column for column, variable in enumerate(space.variables) if variable.when]
        for source in sources:
            images = np.tile(source, (self.copies, 1))
            images[:, self._columns] += self._shifts
            # A variable that only an image makes active has no value to copy.
            for column in conditional:
                if column not in self._columns and not space.active(source[np.newaxis], column)[0]:
                    images[:, column] = space.from_unit(rng.random(images.shape), repaired=False)[:, column]
            # Where a count of values has no small divisor, the last part is one value short.
            yield from space.repair(images[(images <= space.high).all(axis=1)])


def _parts(variable: Variable) -> int:
    if math.isinf(variable.size):
        return 2
    return next((parts for parts in (2, 3, 5, 7) if variable.size % parts == 0), 2)


def _default_columns(space: Space) -> list[int]:
    """As in the paper, the first variable; if possible, one that no condition is tied to."""
    tied = {name for v in space.variables for condition in v.when for name in (v.name, condition.variable)}
    varying = [column for column, variable in enumerate(space.variables) if variable.size > 1]
    return sorted(
        varying, key=lambda column: (space.names[column] in tied, bool(space.variables[column].when))
    )[:1]
