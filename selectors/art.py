"""Adaptive random testing: random tests, spread out by mirror, distance and filter (Liu and Zhu, 2008).

The paper defines these operators on sets of a known size. A time budget has none, so here they work on endless
streams, piece by piece, and every prefix of a stream is a sound test set.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.spatial import KDTree

from ..scenarios.errors import InputError
from ..scenarios.geometry import distances, embedding
from ..scenarios.history import Rows
from ..scenarios.options import Options as BaseOptions
from ..scenarios.space import Space
from ..scenarios.variables import Floats, Variable
from .base import PointGenerator

Stream = Iterator[Floats]

_DRAWS_AT_ONCE = 64
_MOST_REPEATS_SKIPPED = 50
_MOST_IMAGES = 4096

_EXACT_UP_TO = 2000
_FEWEST_BETWEEN_REBUILDS = 250
_GROWTH_BETWEEN_REBUILDS = 0.04


class Neighbours:
    """The distance to the nearest of a growing set of points.

    Exact for a small set. Beyond that all but the latest points lie in a k-d tree, searched approximately.
    """

    def __init__(self, space: Space, points: Floats) -> None:
        self._space = space
        self._points = Rows(len(space.names))
        self._tree: KDTree | None = None
        self._in_tree = 0
        for point in points:
            self.add(point)

    def __len__(self) -> int:
        return len(self._points)

    def add(self, point: Floats) -> None:
        self._points.append(point)

    def distance(self, points: Floats) -> Floats:
        """Infinite while the set is empty."""
        outside = len(self) - self._in_tree
        most_outside = max(_FEWEST_BETWEEN_REBUILDS, _GROWTH_BETWEEN_REBUILDS * len(self))
        if len(self) > _EXACT_UP_TO and outside > most_outside:
            self._tree = KDTree(embedding(self._space, self._points.array), leafsize=64, balanced_tree=False)
            self._in_tree = len(self)
        latest = self._points.array[self._in_tree :]
        nearest = distances(self._space, points, latest).min(axis=1, initial=np.inf)
        if self._tree is not None:
            # In many dimensions an exact search would visit every leaf, so the slack grows with them.
            found, _ = self._tree.query(embedding(self._space, points), eps=self._tree.m / 4)
            nearest = np.minimum(nearest, found)
        return nearest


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
        folded, low = self._space.evened(points).copy(), self._space.low[self._columns]
        folded[..., self._columns] = low + (folded[..., self._columns] - low) % self._widths
        return self._space.unevened(folded)

    def mirrored(self, sources: Stream, rng: np.random.Generator) -> Stream:
        """Each source point, followed by its images."""
        space = self._space
        conditional = [column for column, variable in enumerate(space.variables) if variable.when]
        for source in sources:
            images = np.tile(space.evened(source), (self.copies, 1))
            images[:, self._columns] += self._shifts
            images = space.unevened(images)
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


class _MirrorOptions(BaseOptions):
    mirror: list[str] = []  # noqa: RUF012


class _DistanceOptions(_MirrorOptions):
    size: int = Field(default=1000, ge=2, le=100_000)


class _Composed(PointGenerator):
    @abstractmethod
    def compose(self, draws: Stream, prior: Floats) -> Stream:
        """The tests, made from random untried points."""

    @cached_property
    def _tests(self) -> Stream:
        return self.compose(self._draws(), self.space.encode(outcome.scenario for outcome in self.prior))

    def propose(self) -> Floats | None:
        for point in islice(self._tests, _MOST_REPEATS_SKIPPED):
            if point not in self.untried:
                point = self.untried.nearest(point[np.newaxis])[0]
            if point in self.untried:
                return point
        return None

    def _draws(self) -> Stream:
        while True:
            drawn = self.untried.sample(self.rng, _DRAWS_AT_ONCE)
            yield from drawn if len(drawn) else self.space.sample(self.rng, 1)


class _Mirrored(_Composed):
    Options = _MirrorOptions

    def prepare(self) -> None:
        self.mirror = Mirror(self.space, self.options.mirror)


class Art(_Composed):
    """The fixed-size candidate set of Chen, Leung and Mak (2004): a filter that keeps one."""

    class Options(BaseOptions):
        candidates: int = Field(default=10, ge=1, le=10_000)

    def compose(self, draws: Stream, prior: Floats) -> Stream:
        return filtered(draws, Neighbours(self.space, prior), 1, self.options.candidates)


class ArtFilter(_Composed):
    class Options(BaseOptions):
        keep: int = Field(default=3, ge=1)
        candidates: int = Field(default=30, ge=2, le=10_000)

        @model_validator(mode="after")
        def _keeps_fewer(self) -> Self:
            if self.keep >= self.candidates:
                raise ValueError("keep must be below candidates, or nothing is filtered")
            return self

    def compose(self, draws: Stream, prior: Floats) -> Stream:
        return filtered(draws, Neighbours(self.space, prior), self.options.keep, self.options.candidates)


class ArtMirror(_Mirrored):
    def compose(self, draws: Stream, prior: Floats) -> Stream:
        return self.mirror.mirrored(map(self.mirror.fold, draws), self.rng)


class Dmart(_Mirrored):
    """Distance(Mirror(T))."""

    Options = _DistanceOptions

    def compose(self, draws: Stream, prior: Floats) -> Stream:
        mirrored = self.mirror.mirrored(map(self.mirror.fold, draws), self.rng)
        return distanced(mirrored, Neighbours(self.space, prior), self.space, self.options.size)


class Mdart(_Mirrored):
    """Mirror(Distance(T))."""

    Options = _DistanceOptions

    def compose(self, draws: Stream, prior: Floats) -> Stream:
        earlier = Neighbours(self.space, self.mirror.fold(prior))
        sources = max(self.options.size // self.mirror.copies, 1)
        return self.mirror.mirrored(
            distanced(map(self.mirror.fold, draws), earlier, self.space, sources), self.rng
        )
