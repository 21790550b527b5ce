"""DeepGD for scenarios: small batches that are diverse, and whose verdicts a surrogate is unsure of."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from ...scenarios.geometry import distances
from ...scenarios.requirements import closeness
from ...scenarios.variables import Floats
from ..base import LearningGenerator
from ..images.black_box import gini
from ..images.diversity import Volumes
from ..images.set_search import SearchOptions, search_sets
from .surrogate_ga import Surrogate

_NETWORKS, _HIDDEN = 4, 24
# Networks that agree can still be wrong; in standard deviations of the runs so far.
_LEAST_SPREAD = 0.3
# Sets of a few scenarios are diverse almost by chance, so the search is kept to those worth a run.
_SHORTLISTED_SHARE = 0.1


@dataclass
class _Plan:
    """What is left of the batch for one target. The surrogate is fitted only when that runs out."""

    target: int
    batch: list[Floats] = field(default_factory=list)


class DeepGd(LearningGenerator[_Plan]):
    class Options(SearchOptions):
        population: int = Field(default=30, ge=2, le=100_000)
        offspring: int = Field(default=30, ge=2, le=100_000)
        generations: int = Field(default=15, ge=0, le=1_000_000)
        batch: int = Field(default=4, ge=1, le=1000)
        candidates: int = Field(default=1000, ge=2, le=100_000)

    def prepare(self) -> None:
        super().prepare()
        self._plans: dict[int, _Plan] = {}

    def learn(self, target: int) -> _Plan:
        return self._plans.setdefault(target, _Plan(target))

    def search(self, model: _Plan) -> Floats | None:
        model.batch = [point for point in model.batch if point in self.untried] or self._batch(model.target)
        return model.batch.pop(0) if model.batch else None

    def _batch(self, target: int) -> list[Floats]:
        candidates = self.untried.sample(self.rng, self.options.candidates)
        if len(candidates) <= 1:
            return list(candidates)
        uncertainty = self._uncertainty(target, candidates)
        shortlisted = max(int(_SHORTLISTED_SHARE * len(candidates)), 4 * self.options.batch)
        ranked = np.argsort(-uncertainty, kind="stable")[:shortlisted]
        candidates = candidates[ranked]
        # A Gaussian kernel stands in for features: a space has too few variables to span a batch.
        squares = distances(self.space, candidates, candidates) ** 2
        volumes = Volumes(np.exp(-squares / (squares.mean() or 1.0)).astype(np.float32))
        members, _ = search_sets(uncertainty[ranked], volumes, self.options.batch, self.options, self.rng)
        return list(candidates[members])

    def _uncertainty(self, target: int, candidates: Floats) -> Floats:
        """The Gini score of the surrogate's chances of a pass and of a violation."""
        points, margins = self.history.measured(target)
        nearness = closeness(margins)
        seeds = [self.next_seed() for _ in range(_NETWORKS)]
        opinions = Surrogate(self.space, points, nearness, seeds, _HIDDEN).opinions(candidates)
        # A violation has closeness 1. Until there is one, the nearest miss marks the edge of what is known.
        edge = (nearness.max() - nearness.mean()) / nearness.std()
        fails = ndtr((opinions.mean(axis=0) - edge) / np.hypot(opinions.std(axis=0), _LEAST_SPREAD))
        return gini(np.column_stack([fails, 1 - fails]))
