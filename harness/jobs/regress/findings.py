"""What a regression check found, with what was observed kept apart from what rests on the oracle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from ....causal.modes import extent_of, find_modes
from ....causal.screening import screened_variables
from ....scenarios.space import Space
from ...results.regression import BLAMED, DIRECTIONS
from ...results.statistics import LEVEL
from .cases import Case
from .stages import Stages

_LONG_STREAK = 7


def findings_of(stages: Stages, counted_tests: set[int]) -> dict[str, Any]:
    """Plain data, stored with the results. `counted_tests` are those that ended within the budget."""
    space, oracle = stages.space, stages.oracle
    cases = [case for case in stages.cases.values() if case.test in counted_tests]
    old = [case for case in stages.cases.values() if case.observed]
    changed = _weighed(cases, stages)
    flips = [case.change for case in cases if case.observed and case.change in DIRECTIONS]
    return {
        "old_tests": len(old),
        "rerun": sum(case.observed and bool(case.runs) for case in cases),
        "passes_rerun": sum(case.observed and bool(case.runs) and not case.before for case in cases),
        "now_errors": sum(case.observed and not case.runs for case in cases),
        "new_tests": sum(not case.observed for case in cases),
        "repeats": sum(max(len(case.runs) - 1, 0) for case in cases),
        "oracle": oracle
        and {"accuracy": oracle.accuracy, "recall": oracle.recall, "held_out": oracle.held_out},
        "no_search_because": stages.no_search_because,
        # McNemar's test: on a backend that is merely flaky, verdicts flip as often one way as the other.
        "flips": {direction: flips.count(direction) for direction in DIRECTIONS},
        "drift_p": binomtest(flips.count("newly_failing"), len(flips)).pvalue if flips else None,
        "changes": [_change(case, level, space) for case, level in changed],
        "regions": _regions([case for case in cases if case.runs], changed, space),
    }


def _weighed(cases: Sequence[Case], stages: Stages) -> list[tuple[Case, str]]:
    """Each case whose verdict changed, with the evidence for blaming that on the release."""
    by_chance = {
        change for change in DIRECTIONS if _could_be_flukes([case for case in cases if case.change == change])
    }
    sound = [case for case in cases if case.observed and case.confirmed and case.change not in by_chance]
    mended = frozenset().union(*((case.before or frozenset()) - case.runs[0] for case in sound))
    is_flaky = any(case.flaky for case in cases)
    release_changed = bool(sound) or (stages.measures_changed and not is_flaky)

    def evidence(case: Case) -> str:
        if case.flaky or case.change in by_chance:
            return "flaky"
        if not case.confirmed:
            return "unconfirmed"
        if case.observed:
            unmeasured = {r.name for r in stages.space.targets if r.measure not in case.old_measures}
            return "inferred" if case.runs[0] and case.runs[0] <= unmeasured else "observed"
        # Where the old suite shows no such change, the likeliest story is that the oracle is wrong.
        supported = (
            release_changed if case.change == "newly_failing" else (case.before or frozenset()) & mended
        )
        return "inferred" if supported else "suspected"

    return [(case, evidence(case)) for case in cases if case.change]


def _could_be_flukes(cases: Sequence[Case]) -> bool:
    """Where some changes fell apart only after many repeats, a few that never did prove nothing."""
    late = sum(case.flaky and len(case.runs) > _LONG_STREAK for case in cases)
    held = sum(case.confirmed for case in cases)
    return late > 0 and binomtest(held, held + late, alternative="greater").pvalue > LEVEL


def _change(case: Case, evidence: str, space: Space) -> dict[str, Any]:
    return {
        "test": case.test,
        "change": case.change,
        "evidence": evidence,
        "broke_before": [name for name in space.target if name in (case.before or ())],
        "breaks_now": [name for name in space.target if name in case.runs[0]],
        "runs": len(case.runs),
        "scenario": case.scenario,
    }


def _regions(
    cases: Sequence[Case], changed: Sequence[tuple[Case, str]], space: Space
) -> list[dict[str, Any]]:
    regions = []
    for direction in DIRECTIONS:
        blamed = [case for case, level in changed if case.change == direction and level in BLAMED]
        # A scenario that failed before cannot fail newly, so it says nothing about where new failures lie.
        others = [
            case for case in cases if not case.change and not (direction == "newly_failing" and case.runs[0])
        ]
        for name in space.target:
            own = [case for case in blamed if name in (case.before or case.runs[0])]
            # Where two old failures overlap, the one that is gone is the one that was seen to go.
            if not own or (direction == "newly_passing" and not any(case.observed for case in own)):
                continue
            points = np.array([case.point for case in (*own, *others)])
            marked = np.arange(len(points)) < len(own)
            modes = find_modes(space, points, marked, screened_variables(space, points, marked)) or [
                extent_of(space, points[marked], points)
            ]
            for mode in modes:
                observed = sum(
                    mode.covers(np.array([case.point for case in own])) & [case.observed for case in own]
                )
                regions.append(
                    {
                        "change": direction,
                        "requirement": name,
                        **mode.to_json(space),
                        "observed": int(observed),
                    }
                )
    return regions
