"""Optuna's TPE as a plug-in: an outside baseline, and an example of wrapping an ask-and-tell library.

hairpin compare --generators scout,python:benchmarks/rivals/optuna_tpe.py:Tpe --tests 50
"""

import math
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from hairpin.scenarios import Categorical, Generator, Outcome, Range, Scenario

optuna.logging.set_verbosity(optuna.logging.ERROR)

# In a finite space TPE soon proposes only what has been run.
MOST_REPEATS = 5


def distribution(variable: Categorical | Range) -> BaseDistribution:
    if isinstance(variable, Categorical):
        return CategoricalDistribution(variable.values)
    if variable.integer:
        return IntDistribution(int(variable.low), int(variable.high))
    return FloatDistribution(variable.low, variable.high)


class Tpe(Generator):
    """Minimises the margin to each targeted requirement, with Optuna's default settings."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        sampler = optuna.samplers.TPESampler(seed=int(self.rng.integers(2**31)))
        self.study = optuna.create_study(sampler=sampler, directions=["minimize"] * len(self.space.targets))
        self.distributions = {variable.name: distribution(variable) for variable in self.space.variables}
        self.tried: set[bytes] = set()
        for outcome in self.prior:
            self.tell(outcome)

    def ask(self, n: int) -> list[Scenario]:
        return [self._untried() for _ in range(n)]

    def tell(self, outcome: Outcome) -> None:
        # What ran may differ from what was proposed, as on a pool, so it enters as a trial of its own.
        self.tried.add(self.space.point(outcome.scenario).tobytes())
        margins = [r.margin(outcome.measures.get(r.measure, math.nan)) for r in self.space.targets]
        if not any(map(math.isnan, margins)):
            known = {"params": outcome.scenario, "distributions": self.distributions, "values": margins}
            self.study.add_trial(optuna.trial.create_trial(**known))

    def _untried(self) -> Scenario:
        for _ in range(MOST_REPEATS):
            trial = self.study.ask(self.distributions)
            self.study.tell(trial, state=TrialState.FAIL)  # TPE ignores these
            if self.space.point(trial.params).tobytes() not in self.tried:
                return trial.params
        return self.space.random_scenario(self.rng)
