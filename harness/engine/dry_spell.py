"""`--until-dry`: a search ends once so many tests with a verdict have followed its last new mode."""

import math

import numpy as np

from ...causal.modes import FailureMode, failure_modes
from ...scenarios.outcome import VERDICTS
from ...scenarios.space import Space
from ..store.log import Ask, Tell

#: All looks together go through each test at most this often. Beyond that they come later, never sooner.
_MOST_LOOKS_AT_A_TEST = 20


class DrySpell:
    """Modes are found only when the spell might be over, and then on exactly the tests before that point.

    No test beyond it starts until then, so neither the number of rigs nor a resume can change where it ends.
    """

    def __init__(self, space: Space, tests: int) -> None:
        self._space, self._tests = space, tests
        self._due = tests  # the number of verdicts at which to look
        self._judged: list[tuple[Ask, Tell]] = []
        self._unjudged = self._looked_at = 0

    @property
    def most_tests(self) -> int:
        """How many may have been asked for by now. An error or an invalid test shows nothing, and is made up for."""
        return self._due + self._unjudged

    @property
    def is_over(self) -> bool:
        return len(self._judged) >= self._due

    def hear(self, ask: Ask, tell: Tell) -> None:
        if tell.late:
            return
        if tell.status not in VERDICTS:
            self._unjudged += 1
            return
        self._judged.append((ask, tell))
        if not self.is_over:
            return
        self._judged.sort(key=lambda test: test[0].position)
        count, last = (
            len(self._judged),
            max((int(mode.members.min()) for mode in self._modes()), default=None),
        )
        self._looked_at += count
        if last is not None and last + self._tests >= count:
            self._due = max(last + 1 + self._tests, math.ceil(self._looked_at / (_MOST_LOOKS_AT_A_TEST - 1)))

    def _modes(self) -> list[FailureMode]:
        """As the summary will find them."""
        space, (asks, tells) = self._space, zip(*self._judged, strict=True)
        if not any(tell.status == "violation" for tell in tells):
            return []
        margins = np.column_stack(
            [
                r.margin(np.array([tell.measures.get(r.measure, math.nan) for tell in tells]))
                for r in space.targets
            ]
        )
        signatures = np.array([tell.signature or "" for tell in tells])
        points = space.encode(ask.scenario for ask in asks)
        return failure_modes(space, points, margins, np.ones(len(points), dtype=bool), signatures)
