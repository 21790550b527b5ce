"""The RBST loop as published, for researchers who need that baseline."""

from ..causal.published import PublishedModel
from ..causal.structural import CausalModel
from .rbst import Rbst


class RbstPaper(Rbst):
    _graph_weight = 1.0

    def learn(self, target: int) -> CausalModel | None:
        points, margins = self.history.measured(target)
        return PublishedModel.learn(self.space, points, margins, self.options.alpha, self.next_seed())
