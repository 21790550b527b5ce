"""When a search has run dry: so many tests with a verdict have followed its last new mode."""

import math

import numpy as np

from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from .failures import FailureMode, failure_modes

#: All looks together go through each test about this often at most. Beyond that they come later, never sooner.
_MOST_LOOKS_AT_A_TEST = 20


class DrySpell:
    """Modes are found only when the spell might be over, and then on exactly the tests before that point.

    No test beyond it starts until then, so neither the order of results nor a resume can change where it ends.
    """

    def __init__(self, space: Space, tests: int) -> None:
        self._space, self._tests = space, tests
        self._due = tests  # the number of verdicts at which to look
        self._judged: dict[int, Outcome] = {}  # by position
        self._unjudged = self._looked_at = 0

    @property
    def most_tests(self) -> int:
        """An error or an invalid test shows nothing, and is made up for."""
        return self._due + self._unjudged

    @property
    def is_met(self) -> bool:
        return len(self._judged) >= self._due

    def hear(self, position: int, outcome: Outcome) -> None:
        if outcome.error is not None or outcome.invalid:
            self._unjudged += 1
            return
        self._judged[position] = outcome
        if not self.is_met:
            return
        count = len(self._judged)
        self._looked_at += count
        last = max((int(mode.members.min()) + 1 for mode in self._modes()), default=0)
        if last + self._tests > count:
            self._due = max(last + self._tests, math.ceil(self._looked_at / (_MOST_LOOKS_AT_A_TEST - 1)))

    def _modes(self) -> list[FailureMode]:
        """As the summary will find them."""
        space, outcomes = self._space, [self._judged[position] for position in sorted(self._judged)]
        margins = np.array(
            [[r.margin(o.measures.get(r.measure, math.nan)) for r in space.targets] for o in outcomes]
        )
        signatures = np.array([outcome.signature or "" for outcome in outcomes])
        points = space.encode(outcome.scenario for outcome in outcomes)
        return failure_modes(space, points, margins, np.ones(len(points), dtype=bool), signatures)
