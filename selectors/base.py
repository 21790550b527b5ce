"""The bookkeeping that every built-in generator shares."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..scenarios.history import History
from ..scenarios.outcome import Outcome
from ..scenarios.plugin import Generator, Rehearse
from ..scenarios.space import Space
from ..scenarios.untried import Untried
from ..scenarios.variables import Floats, Scenario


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

    def next_seed(self) -> int:
        """A seed for a library that cannot take `self.rng` itself."""
        return int(self.rng.integers(2**31))

    def _take(self, point: Floats) -> None:
        if self.untried.remove(point):
            self.taken(point)
