"""What generators that fit a model to their results share."""

from abc import abstractmethod
from typing import Generic, TypeVar

from ..scenarios.variables import Floats
from .base import PointGenerator

Model = TypeVar("Model")

FEWEST_RUNS = 6


class LearningGenerator(PointGenerator, Generic[Model]):
    """Aims at each targeted requirement in turn, with a model of it. Until one can be fitted, tests are random."""

    #: By what share the results must have grown before a model is fitted again; 0 refits after each one.
    refit_growth = 0.0

    def prepare(self) -> None:
        self._turn = 0
        self._models: dict[int, tuple[int, Model | None]] = {}

    @abstractmethod
    def learn(self, target: int) -> Model | None:
        """A model of one targeted requirement from `self.history`, or None where the runs show nothing."""

    @abstractmethod
    def search(self, model: Model) -> Floats | None:
        """The untried point that the model favours."""

    def propose(self) -> Floats | None:
        targets = self.history.learnable(FEWEST_RUNS)
        if not targets:
            return None
        target = targets[self._turn % len(targets)]
        self._turn += 1
        fitted_to, model = self._models.get(target, (0, None))
        if len(self.history) > fitted_to * (1 + self.refit_growth):
            model = self.learn(target)
            self._models[target] = len(self.history), model
        return None if model is None else self.search(model)
