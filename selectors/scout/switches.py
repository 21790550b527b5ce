"""The chance that one variable alone switches a measure off, as an absent actor does with its distance."""

import numpy as np
from scipy.special import softmax

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats

_MOST_CUTS = 16
_EXCEPTIONS = 0.005
# How well a pattern of any other shape is taken to foretell each run.
_OTHER_FIT = 0.6
_OTHER_SHARE = 0.3


class Switches:
    """Every rule of the form "on where a variable is (or is not) in this interval", weighed by the runs."""

    def __init__(self, space: Space) -> None:
        rules = []
        for column, variable in enumerate(space.variables):
            if variable.ordered or variable.size == 2:
                cuts = np.linspace(variable.low, variable.high, int(min(variable.size, _MOST_CUTS)))[:-1]
                intervals = [(variable.low, cut) for cut in cuts]
            else:
                intervals = [
                    (code, code) for code in range(int(variable.size)) if 1 < variable.size <= _MOST_CUTS
                ]
            # Of the variables that switch a measure off, most are flags.
            rules += [(column, *interval, 1 / len(intervals) ** 2) for interval in intervals]
        columns, self._low, self._high, prior = np.array(rules).reshape(-1, 4).T
        self._columns = columns.astype(int)
        self._log_prior = np.log(
            np.append(np.tile(prior / prior.sum() / 2, 2) * (1 - _OTHER_SHARE), _OTHER_SHARE)
        )
        self._inside = self._outside = np.zeros(len(rules))
        #: The belief that no such rule holds.
        self.doubt = 1.0

    def fit(self, points: Floats, on: Flags) -> None:
        right = (self._holds(points) == on[:, np.newaxis]).sum(axis=0)
        right = np.concatenate([right, len(on) - right])
        fits = right * np.log1p(-_EXCEPTIONS) + (len(on) - right) * np.log(_EXCEPTIONS)
        beliefs = softmax(self._log_prior + np.append(fits, len(on) * np.log(_OTHER_FIT)))
        (self._inside, self._outside), self.doubt = np.split(beliefs[:-1], 2), float(beliefs[-1])

    def chance_on(self, points: Floats) -> Floats:
        """Leaves out the share `doubt`."""
        return np.maximum(self._holds(points) @ (self._inside - self._outside) + self._outside.sum(), 0.0)

    def _holds(self, points: Floats) -> Flags:
        codes = points[:, self._columns]
        return (self._low <= codes) & (codes <= self._high)
