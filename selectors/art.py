"""Adaptive random testing with a fixed-size candidate set (Chen, Leung and Mak, 2004)."""

from pydantic import Field

from ..scenarios.geometry import distances
from ..scenarios.history import Rows
from ..scenarios.options import Options as BaseOptions
from ..scenarios.variables import Floats
from .base import PointGenerator


class Art(PointGenerator):
    """Of a few random candidates, runs the one farthest from its nearest earlier test."""

    class Options(BaseOptions):
        candidates: int = Field(default=10, ge=1, le=10_000)

    def prepare(self) -> None:
        self._earlier = Rows(len(self.space.names))

    def taken(self, point: Floats) -> None:
        self._earlier.append(point)

    def propose(self) -> Floats | None:
        candidates = self.untried.sample(self.rng, self.options.candidates) if len(self._earlier) else ()
        if not len(candidates):
            return None
        return candidates[distances(self.space, candidates, self._earlier.array).min(axis=1).argmax()]
