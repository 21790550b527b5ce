"""A generator of your own: it varies the scenario that has come closest to failing.

hairpin compare --generators random,python:examples/hill_climb.py:HillClimb --prior 20
"""

import math

from hairpin.scenarios import Generator, Outcome, Scenario


class HillClimb(Generator):
    best: Scenario | None = None
    best_margin = math.inf

    def ask(self, n: int) -> list[Scenario]:
        if self.best is None:
            for outcome in self.prior:
                self.tell(outcome)
        # The session rejects repeats, and moves a proposal onto a pool's nearest row.
        return [self._neighbour() for _ in range(n)]

    def tell(self, outcome: Outcome) -> None:
        for requirement in self.space.targets:
            if requirement.measure in outcome.measures:  # an error has no measures
                margin = requirement.margin(outcome.measures[requirement.measure])
                if margin <= self.best_margin:
                    self.best, self.best_margin = outcome.scenario, margin

    def _neighbour(self) -> Scenario:
        fresh = self.space.random_scenario(self.rng)
        best = self.best or fresh
        return {name: fresh[name] if self.rng.random() < 0.3 else best[name] for name in fresh}
