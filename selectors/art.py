"""Adaptive random testing: random tests, spread out by a composition of mirror, distance and filter."""

from abc import abstractmethod
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ..scenarios.options import Options as BaseOptions
from ..scenarios.variables import Floats
from .art_operators import Mirror, Stream, distanced, filtered
from .base import PointGenerator
from .neighbours import Neighbours

_DRAWS_AT_ONCE = 64
_MOST_REPEATS_SKIPPED = 50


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
