"""What a regression check found, as the plain data that is stored with its results."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from scipy.stats import binomtest

from ....scenarios.space import Space
from ...results.regression import DIRECTIONS
from .evidence import FAILING, FEWEST_RUNS, Case, Flip, Weighing
from .regions import changed_regions
from .stages import NewVersion

# A case with several changed requirements gets the first of these that any of them has.
_GRAVEST_FIRST = ("observed", "probable", "unconfirmed", "unsettled", "flaky")


def findings_of(
    check: NewVersion, late: Collection[int], old_is_new: bool, is_finished: bool
) -> dict[str, Any]:
    """`late` are the tests that ended past the budget. `old_is_new`: the old backend is named just as the new."""
    cases, weighing, oracle = list(check.cases.values()), check.weigh(is_last=True), check.oracle
    old, ran = [case for case in cases if case.stored], [case for case in cases if case.new.runs]
    disputed = _disputed(check, weighing, 1 if old_is_new else 2)
    changes = _changes(check, weighing, disputed)
    flips = [
        changes[case]["change"] for case in old if case in changes and changes[case]["change"] in DIRECTIONS
    ]
    # An old test that can no longer be set up has lost its verdict too.
    unjudged = [c for c in cases if c.test and not c.new.runs and (c.stored or not c.is_invalid)]
    shown = {case: row for case, row in changes.items() if row["evidence"] != "flaky"}
    return {
        "concluded": is_finished,
        "old_tests": len(old),
        "old_runs": sum(case.stored for case in old),
        "rerun": len(weighing.reruns),
        "passes_rerun": sum(not case.old.failures for case in weighing.reruns),
        "now_errors": sum(bool(case.stored) for case in unjudged),
        "now_crashing": [case.test for case in unjudged if case.stored and case.old.passes],
        "without_verdict": [case.test for case in unjudged],
        "made_up": [case.made_up for case in ran if case.made_up],
        "vain_retries": [case.vain_retry for case in cases if case.vain_retry],
        "unmeasured": _unmeasured(check.gated, ran),
        "borrowed": sum(bool(case.test) and not (case.stored or case.is_searched) for case in cases),
        "new_tests": sum(bool(case.test) and case.is_searched for case in cases),
        "repeats": sum(case.new.runs + len(case.new.echoes) - 1 for case in ran),
        "old_backend_runs": sum(case.old.runs - case.stored for case in cases),
        "disputed": len(disputed),
        "known_failures": sum(bool(case.known) and case not in changes for case in ran),
        "oracle": oracle
        and {"accuracy": oracle.accuracy, "recall": oracle.recall, "held_out": oracle.held_out},
        "no_search_because": check.no_search_because,
        # McNemar's test: on a backend that is merely flaky, verdicts flip as often one way as the other.
        "flips": {direction: flips.count(direction) for direction in DIRECTIONS},
        "drift_p": binomtest(flips.count("newly_failing"), len(flips)).pvalue if flips else None,
        "margins_p": weighing.drift_p[FAILING] if weighing.flips else None,
        "changes": [row for case, row in changes.items() if case.test not in late],
        "late_changes": [row for case, row in changes.items() if case.test in late],
        "regions": changed_regions(check.gated, ran, shown),
    }


def _unmeasured(space: Space, cases: Sequence[Case]) -> dict[str, list[int]]:
    """By measure, the tests in which the new version no longer gives it. A breach could hide there."""
    old_passes = [row for case in cases for row in case.old.rows if not any(margin <= 0 for margin in row)]
    found = {}
    for column, requirement in enumerate(space.targets):
        is_always_given = bool(old_passes) and not any(math.isnan(row[column]) for row in old_passes)
        tests = []
        for case in (case for case in cases if math.isnan(case.new.share(column))):
            was_given = not math.isnan(case.old.share(column))
            # A run that fails in another way may end before it has this measure.
            if (was_given and not case.flips) if case.breaks else (was_given or is_always_given):
                tests.append(case.test)
        if tests:
            found[requirement.measure] = sorted(tests)
    return found


def _disputed(check: NewVersion, weighing: Weighing, fewest: int) -> set[Case]:
    """Steady new failures of old passes, which the old backend shows too. It may not be the old version at all."""
    if not any(case.old.runs > case.stored for case in weighing.reruns):
        return set()
    stored = check.weigh(is_last=True, stored_only=True)
    cases = {
        flip.case
        for flip in stored.flips
        if flip.direction == FAILING and flip.is_observed and flip.case.old.share(flip.column) >= 0.5
    }
    return cases if len(cases) >= fewest else set()


def _changes(check: NewVersion, weighing: Weighing, disputed: Collection[Case]) -> dict[Case, dict[str, Any]]:
    flips: dict[Case, list[Flip]] = {}
    for flip in weighing.flips:
        flips.setdefault(flip.case, []).append(flip)
    unmasked = _unmasked(check, weighing, flips)
    mended = {
        check.gated.targets[f.column].name for f in weighing.flips if f.is_observed and f.direction != FAILING
    }
    changes, old_signatures = {}, check.old_signatures()
    for case in sorted((c for c in check.cases.values() if c.new.runs), key=lambda case: case.test):
        own = flips.get(case, [])
        falls = [f for f in own if f.direction == FAILING and f not in unmasked]
        levels = ["unsettled" if case in disputed else _level(flip, weighing) for flip in falls]
        levels += ["unsettled"] * bool(set(case.unmatched) - case.known)
        if not falls and case.fails_in_a_new_way(old_signatures):
            levels.append("observed" if case.old.failures and case.new.runs >= FEWEST_RUNS else "unsettled")
        if disputed:  # whatever moved the suite has moved the old backend too
            levels = ["unsettled" if level == "probable" else level for level in levels]
        is_worse = bool(levels)
        levels = levels or [_level(flip, weighing) for flip in own if flip.direction != FAILING]
        if levels:
            changes[case] = _row(case, min(levels, key=_GRAVEST_FIRST.index), is_worse, check.gated)
        elif not (case.old.runs or case.breaks) and mended & (case.expected or set()):
            changes[case] = _row(case, "inferred", False, check.gated)
    return changes


def _unmasked(check: NewVersion, weighing: Weighing, flips: dict[Case, list[Flip]]) -> set[Flip]:
    """Old failures that another one hid until it was mended, as the region in which they lie shows."""
    swapped = [
        flip
        for own in flips.values()
        for flip in own
        if flip.direction == FAILING and any(other.direction != FAILING for other in own)
    ]
    found = set()
    for column in {flip.column for flip in swapped}:
        own = [flip for flip in swapped if flip.column == column]
        plain = {
            f.case for f in weighing.flips if (f.column, f.direction) == (column, FAILING) and f.is_observed
        }
        regions = check.map_of(column, plain - {flip.case for flip in own})
        found |= {flip for flip in own if regions.holds(flip.case)}
    return found


def _level(flip: Flip, weighing: Weighing) -> str:
    if flip.is_observed:
        return "observed"
    if flip.direction != FAILING:
        return "flaky" if weighing.is_noisy else "unconfirmed"
    if weighing.is_worse and flip in weighing.suspects:
        return "probable"
    return "unconfirmed" if flip.runs < flip.most_runs and flip.is_promising(flip.runs) else "flaky"


def _row(case: Case, evidence: str, is_worse: bool, space: Space) -> dict[str, Any]:
    names = [requirement.name for requirement in space.targets]
    fell = {column for column, direction in case.flips if direction == FAILING}
    before: Sequence[str] = [n for c, n in enumerate(names) if case.old.share(c) > 0.5 and c not in fell]
    if not (case.old.runs or is_worse):
        before = [name for name in names if name in (case.expected or ())]
    now = case.new.broken[0]
    return {
        "test": case.test,
        "change": "failing_differently" if before and now else "newly_failing" if now else "newly_passing",
        "evidence": evidence,
        "is_worse": is_worse,
        "predicted": not case.old.runs and case.expected is not None and bool(case.expected) != bool(now),
        "broke_before": before,
        "breaks_now": now,
        "signatures_before": sorted(filter(None, case.old.signatures)),
        "signatures_now": sorted(filter(None, case.new.signatures)),
        "runs": case.new.runs,
        "failures": case.new.failures,
        "old_runs": case.old.runs,
        "old_failures": case.old.failures,
        "scenario": case.scenario,
    }
