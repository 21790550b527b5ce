"""A generator with options, which uses a rehearsal where there is one."""

from typing import Any

from pydantic import Field

from hairpin.scenarios import Generator, Options, Outcome, Scenario


class CrossbreedOptions(Options):
    #: The chance that a variable is drawn anew, and not inherited.
    novelty: float = Field(default=0.3, gt=0, le=1)
    #: How many candidates are rehearsed for each test.
    candidates: int = Field(default=20, ge=1)


class Crossbreed(Generator):
    """Mixes two known violations."""

    Options = CrossbreedOptions

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.violations = [outcome.scenario for outcome in self.prior if self._violates(outcome)]

    def ask(self, n: int) -> list[Scenario]:
        return [self._rehearsed() if self.rehearse else self._child() for _ in range(n)]

    def tell(self, outcome: Outcome) -> None:
        if self._violates(outcome):
            self.violations.append(outcome.scenario)

    def _violates(self, outcome: Outcome) -> bool:
        return self.space.status(outcome) == "violation"

    def _rehearsed(self) -> Scenario:
        outcomes = self.rehearse([self._child() for _ in range(self.options.candidates)])
        return max(outcomes, key=self._violates).scenario

    def _child(self) -> Scenario:
        child = self.space.random_scenario(self.rng)
        if self.violations:
            parents = self.rng.integers(len(self.violations), size=2)
            for name in child:
                if self.rng.random() >= self.options.novelty:
                    child[name] = self.violations[self.rng.choice(parents)][name]
        return child
