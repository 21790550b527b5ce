"""What the built-in generators share: keeping track of tests, and refitting a model to their results."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from ..scenarios.history import History
from ..scenarios.outcome import Outcome
from ..scenarios.plugin import Generator, Rehearse
from ..scenarios.space import Space
from ..scenarios.untried import Untried
from ..scenarios.variables import Floats, Scenario

Model = TypeVar("Model")

_FEWEST_RUNS = 6


class PointGenerator(Generator):
    """A generator that proposes one untried point at a time. A subclass writes `propose`."""

    def __init__(
        self,
        space: Space,
        seed: int,
        prior: Sequence[Outcome] = (),
        options: Mapping[str, Any] | None = None,
        rehearse: Rehearse | None = None,
    ) -> None:
        super().__init__(space, seed, prior, options, rehearse)
        self.untried = Untried(space)
        self.history = History(space)
        self.prepare()
        for outcome in prior:
            self.tell(outcome)

    def prepare(self) -> None:
        """Set up a subclass's own state, before it hears of the prior."""

    @abstractmethod
    def propose(self) -> Floats | None:
        """An untried point, or None for a random one while there is nothing to go by."""

    def taken(self, point: Floats) -> None:
        """Called once for each point that is asked for or heard of."""

    def heard(self, point: Floats, outcome: Outcome) -> None:
        """Called for each outcome. Unless it is an error, it is the last row of `self.history` by then."""

    def ask(self, n: int) -> list[Scenario]:
        scenarios: list[Scenario] = []
        while len(scenarios) < n and not self.untried.exhausted:
            point = self.propose()
            if point is None:
                point = next(iter(self.untried.sample(self.rng, 1)), None)
            if point is None:
                break
            self._take(point)
            scenarios.append(self.space.scenario(point))
        return scenarios

    def tell(self, outcome: Outcome) -> None:
        point = self.space.point(outcome.scenario)
        self._take(point)
        self.history.add(point, outcome)
        self.heard(point, outcome)

    def next_seed(self) -> int:
        """A seed for a library that cannot take `self.rng` itself."""
        return int(self.rng.integers(2**31))

    def _take(self, point: Floats) -> None:
        if self.untried.remove(point):
            self.taken(point)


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
        targets = self.history.learnable(_FEWEST_RUNS)
        if not targets:
            return None
        target = targets[self._turn % len(targets)]
        self._turn += 1
        fitted_to, model = self._models.get(target, (0, None))
        if len(self.history) > fitted_to * (1 + self.refit_growth):
            model = self.learn(target)
            self._models[target] = len(self.history), model
        return None if model is None else self.search(model)
