"""How dependably a generator finds a failure: the P-, E-, F- and S-measures (Liu and Zhu, 2008)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from ...scenarios.variables import Floats
from .statistics import LEVEL


class Reliability(NamedTuple):
    p: float  # the share of sessions that found a violation
    p_low: float
    p_high: float
    e: float  # the mean number of violations
    f: float  # the mean number of tests up to and with the first violation
    f_low: float
    f_high: float
    s: float  # the standard deviation of that number
    s_of_e: float  # the standard deviation of the number of violations
    censored: int  # sessions that found none


def reliability(first_failure: Floats, tests: Floats, violations: Floats) -> Reliability:
    """From one entry per session; `first_failure` counts from 1, and is NaN where there was none.

    A session that found nothing is censored. F is then all tests spent before a first find, divided by
    the finds: as if that session had gone on, finding failures at the rate seen overall.
    """
    found = ~np.isnan(first_failure)
    sessions, finds = len(found), int(found.sum())
    spent = np.where(found, first_failure, tests).astype(float)
    p_low, p_high = stats.binomtest(finds, sessions).proportion_ci(1 - LEVEL, "wilson")
    s_of_e = float(np.std(violations, ddof=1)) if sessions > 1 else math.nan
    f = f_low = f_high = s = math.nan
    if finds:
        f = float(spent.sum() / finds)
    elif spent.any():
        f_low = max(float(spent.sum() / -math.log(LEVEL / 2)), 1.0)
    if finds and sessions > 1:
        # What a censored session still had to run is geometric, with mean F and variance F (F - 1).
        completed = spent + f * ~found
        s = math.sqrt((((completed - f) ** 2).sum() + (sessions - finds) * f * (f - 1)) / (sessions - 1))
        relative_error = np.std(spent - f * found, ddof=1) * math.sqrt(sessions) / spent.sum()
        factor = math.exp(stats.t.ppf(1 - LEVEL / 2, sessions - 1) * relative_error)
        f_low, f_high = max(f / factor, 1.0), f * factor
    e = float(np.mean(violations))
    return Reliability(finds / sessions, p_low, p_high, e, f, f_low, f_high, s, s_of_e, sessions - finds)
