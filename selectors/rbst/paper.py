"""The RBST loop as published, for researchers who need that baseline."""

from ...causal.published import PublishedModel
from .loop import RbstLoop


class RbstPaper(RbstLoop[PublishedModel]):
    def learn(self, target: int) -> PublishedModel | None:
        points, margins = self.history.measured(target)
        return PublishedModel.learn(self.space, points, margins, self.options.alpha, self.next_seed())
