"""Failure pursuit aimed at what a release changed: the second stage of regression testing."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .failure_pursuit import FailurePursuit

#: Which requirements the old version broke at a point, or None where that is in doubt.
OldVerdict = Callable[[Floats], Flags | None]

_SEVERITY_OF_A_FIXED_FAILURE = 0.2
# Once a changed region can be described, another region is worth more than further tests in it.
_ENOUGH_OF_A_KIND = 100
_BREADTH_WHILE_THIN, _BREADTH_OTHERWISE = 0.5, 0.9


class ChangePursuit(FailurePursuit):
    """Each requirement that newly breaks is a kind. A last kind, wanted less, is an old failure that now passes."""

    def __init__(self, space: Space, seed: int, old_verdict: OldVerdict) -> None:
        self._old_verdict = old_verdict
        super().__init__(space, seed)

    def kind_severities(self) -> Floats:
        return np.append(np.ones(len(self.space.targets)), _SEVERITY_OF_A_FIXED_FAILURE)

    def kind_margins(self, point: Floats, margins: Floats) -> Floats:
        kinds = np.full(len(margins) + 1, np.nan)
        before = self._old_verdict(point)
        if before is not None and not before.any():
            kinds[:-1] = margins
        elif before is not None and not (margins <= 0).any():
            kinds[-1] = 0.0
        return kinds

    def breadth_share(self, counts: NDArray[np.intp]) -> float:
        new_failures = counts[:-1]
        thin = (new_failures > 0) & (new_failures < _ENOUGH_OF_A_KIND)
        return _BREADTH_WHILE_THIN if thin.any() else _BREADTH_OTHERWISE
