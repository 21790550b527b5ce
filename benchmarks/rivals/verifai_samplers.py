"""VerifAI's samplers as plug-ins: its own code at its defaults, in the environment that VERIFAI_ENV names.

hairpin compare --generators scout,python:benchmarks/rivals/verifai_samplers.py:CrossEntropy --tests 50
"""

import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hairpin.scenarios import Categorical, Generator, Outcome, Range, Scenario

# These samplers look only at the sign. Scenic tells them of a rejected sample as of a pass.
FAILED, PASSED, REJECTED = -1.0, 1.0, 1.0
# In a finite space `ce` ends up drawing only what has been run.
MOST_DRAWS = 200


@cache
def _host() -> subprocess.Popen[str]:
    """One for all sessions, since VerifAI takes seconds to import. It ends when its input does."""
    command = [
        Path(os.environ["VERIFAI_ENV"], "bin", "python"),
        Path(__file__).with_name("verifai") / "host.py",
    ]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _call(*request: Any) -> Any:
    host = _host()
    print(json.dumps(request), file=host.stdin, flush=True)
    return json.loads(host.stdout.readline())


def _value_at(variable: Categorical | Range, share: float) -> Any:
    if isinstance(variable, Range):
        return variable.value(variable.at(np.array(share)))
    return variable.values[int(share * len(variable.values))]


class Sampler(Generator):
    """A draw that breaks a constraint, or has been run before, is rejected and costs no test."""

    kind: ClassVar[str]
    #: On a discrete domain `halton` is merely random and `mab` is `ce`, so those two get ordered values as a range.
    steps_as_range: ClassVar[bool] = True

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.choices = [self._choices(variable) for variable in self.space.variables]
        self.sampler = _call("start", self.kind, self.choices, int(self.rng.integers(2**31)))
        self.draws: dict[bytes, int | None] = {}

    def ask(self, n: int) -> list[Scenario]:
        return [self._untried() for _ in range(n)]

    def tell(self, outcome: Outcome) -> None:
        if (draw := self.draws.get(self.space.point(outcome.scenario).tobytes())) is not None:
            _call("update", self.sampler, draw, FAILED if self.space.broken(outcome.measures) else PASSED)

    def _choices(self, variable: Categorical | Range) -> int | None:
        is_range = isinstance(variable, Range) or (variable.ordered and self.steps_as_range)
        return None if is_range else len(variable.values)

    def _untried(self) -> Scenario:
        for _ in range(MOST_DRAWS):
            draw, shares = _call("draw", self.sampler)
            scenario = dict(zip(self.space.names, map(_value_at, self.space.variables, shares), strict=True))
            point = self.space.point(scenario)
            if self.space.allows(point[None])[0] and point.tobytes() not in self.draws:
                self.draws[point.tobytes()] = draw
                return scenario
            _call("update", self.sampler, draw, REJECTED)
        scenario = self.space.random_scenario(self.rng)
        self.draws.setdefault(self.space.point(scenario).tobytes(), None)
        return scenario


class Halton(Sampler):
    kind = "halton"


class CrossEntropy(Sampler):
    kind, steps_as_range = "ce", False


class Bandit(Sampler):
    kind = "mab"
