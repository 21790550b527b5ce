"""In a very wide space, the variables that are worth judging one by one."""

import numpy as np

from ..scenarios.space import Space
from .evidence import Evidence
from .levels import association, levels_of
from .screening import screened_variables

MOST_VARIABLES = 100
SHORTLIST = 30
_SHARE_FOR_CHOOSING = 1 / 3


def shortlisted(space: Space, evidence: Evidence, seed: int) -> tuple[list[int], Evidence]:
    """The columns, and the evidence that is left. The runs that chose a variable would flatter it."""
    if len(space.names) <= MOST_VARIABLES:
        return list(range(len(space.names))), evidence
    choosing = np.random.default_rng(seed).permutation(len(evidence.points)) < _SHARE_FOR_CHOOSING * len(
        evidence.points
    )
    if choosing.all():
        return list(range(SHORTLIST)), evidence
    points, failing, severity = (
        evidence.points[choosing],
        evidence.failing[choosing],
        evidence.outcomes[choosing, 1],
    )
    grades = 2 * failing + (severity > np.median(severity))
    p_values = [
        association(levels_of(space, c, codes, 4).of_run, grades)[1] for c, codes in enumerate(points.T)
    ]
    by_forest = sorted(screened_variables(space, points, failing), key=p_values.__getitem__)[: SHORTLIST // 2]
    columns = list(dict.fromkeys([*by_forest, *np.argsort(p_values, kind="stable").tolist()]))[:SHORTLIST]
    return sorted(columns), Evidence(
        evidence.points[~choosing], evidence.outcomes[~choosing], evidence.weights[~choosing]
    )
