"""Whether a requirement's margin warns of a failure before it happens."""

import numpy as np

from .variables import Floats

_FEWEST_GRADES = 8
_NEAR = 0.2  # of the usual margin


def is_graded(margins: Floats) -> bool:
    """Whether passes differ in their margins, which those of a rig that says only pass or fail do not."""
    return len(np.unique(margins[margins > 0])) >= _FEWEST_GRADES


def warns(margins: Floats, weights: Floats) -> bool:
    """Whether margins are graded and, if any is broken, shrink towards 0 on the way there.

    With their `weights`, the margins are those of the operating conditions.
    """
    passed = margins > 0
    if not is_graded(margins) or not (margins <= 0).any():
        return is_graded(margins)
    graded = passed & (margins < margins[passed].max())  # the largest may only mean "nothing near"
    usual = np.quantile(margins[graded], 0.5, weights=weights[graded] + 1e-300, method="inverted_cdf")
    return bool(np.sort(margins[passed])[2] <= _NEAR * usual)
