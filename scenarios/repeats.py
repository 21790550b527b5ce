"""The policy for repeating a test: what its runs add up to, when to give up, and how long a streak is proof.

Each repeat has the seed that `seeds.repeat_seed` gives it.
"""

import math
from dataclasses import dataclass, field

from .outcome import Outcome
from .space import Space
from .variables import Floats

_ERRORS_PER_SCENARIO = 3


@dataclass
class Tally:
    """One scenario's runs, by repeat. An error of the rig is neither a pass nor a failure."""

    point: Floats
    outcomes: list[Outcome] = field(default_factory=list)
    broken: list[list[str]] = field(default_factory=list)  # for each run that gave a verdict

    def add(self, outcome: Outcome, space: Space) -> None:
        self.outcomes.append(outcome)
        if outcome.error is None:
            self.broken.append(space.broken(outcome.measures))

    @property
    def runs(self) -> int:
        return len(self.broken)

    @property
    def failures(self) -> int:
        return sum(map(bool, self.broken))

    @property
    def passes(self) -> int:
        return self.runs - self.failures

    @property
    def flaky(self) -> bool:
        return bool(self.passes and self.failures)

    @property
    def keeps_erring(self) -> bool:
        return len(self.outcomes) - self.runs >= _ERRORS_PER_SCENARIO

    @property
    def own_seed_ran(self) -> bool:
        return bool(self.outcomes) and self.outcomes[0].error is None


def streak_needed(chance: float, risk: float) -> int:
    """How many runs in a row must agree, so that luck with this `chance` a run gives them at most at this `risk`."""
    return math.ceil(math.log(risk) / math.log(chance))
