"""The old version's tests: reading them, and the order in which to run them again."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.io.tables import table_from_frame
from ....scenarios.outcome import Outcome
from ....scenarios.requirements import closeness
from ....scenarios.space import Space
from ...budget import counted
from ...engine.campaign import NO_SEED
from ...engine.plan import Rig
from ...results.record import Record
from .cases import Case

log = logging.getLogger(__name__)


def usable_tests(records: Sequence[Record], space: Space, rig: Rig) -> tuple[list[Outcome], list[int]]:
    """The old tests that fit the space, with their seeds where the same kind of backend can use them."""
    outcomes: list[Outcome] = []
    seeds: list[int] = []
    refusals = []
    for record in records:
        elsewhere = f"{record.source} comes from another space ('{record.space.name}')"
        if lacking := [v.name for v in space.variables if v.name not in record.space.names and v.size > 1]:
            refusals.append(
                f"{elsewhere}, without the variable {lacking[0]}, so none of its tests can run again"
            )
            continue
        table = table_from_frame(record.tests, space, record.source)
        judged = [
            r.measure
            for r in space.targets
            if r.measure in table.frame and table.frame[r.measure].notna().any()
        ]
        keep = table.inside & ~table.spoilt
        if space.pool is not None:
            pool = {point.tobytes() for point in space.pool}
            absent = keep & np.array([point.tobytes() not in pool for point in table.points], dtype=bool)
            keep &= ~absent
            if absent.any():
                log.warning(
                    "%s: the backend's pool lacks %s, so they cannot run again.",
                    record.source,
                    counted(absent.sum(), "test"),
                )
        if not keep.any() or not judged:
            cause = (
                "holds no test with a verdict"
                if record.space == space
                else "has no judged test in this space"
            )
            refusals.append(
                f"{record.source} {cause}" if record.space == space else f"{elsewhere}, and {cause}"
            )
            continue
        if record.space.variables != space.variables:
            log.warning(
                "%s. Of its %s, %d fit this one and run again.",
                elsewhere,
                counted(len(table), "test"),
                keep.sum(),
            )
        for requirement in space.targets:
            if requirement.measure not in judged:
                log.warning(
                    "%s has no measure %s: its tests are assumed to have met %s.",
                    record.source,
                    requirement.measure,
                    requirement.name,
                )
        outcomes += table.where(keep).outcomes()
        same_kind = record.plan is not None and record.plan.rig.backend.kind == rig.backend.kind
        seeds += (
            record.details["seed"][keep].astype(int).tolist() if same_kind else [NO_SEED] * int(keep.sum())
        )
    if not outcomes:
        raise InputError(f"{'; '.join(refusals)}. Name a folder with tests of the space '{space.name}'.")
    for refusal in refusals:
        log.warning("%s.", refusal)
    return outcomes, seeds


def in_rerun_order(outcomes: Sequence[Outcome], seeds: Sequence[int], space: Space) -> list[Case]:
    """Each scenario once: the failures first, different ones before their like, then the nearest misses."""
    cases: dict[bytes, Case] = {}
    margins: dict[bytes, list[float]] = {}
    for outcome, seed in zip(outcomes, seeds, strict=True):
        point, verdict = space.point(outcome.scenario), frozenset(space.broken(outcome.measures))
        measured = {
            r.measure: outcome.measures[r.measure] for r in space.targets if r.measure in outcome.measures
        }
        case = Case(space.scenario(point), point, True, verdict, None if seed == NO_SEED else seed, measured)
        cases.setdefault(point.tobytes(), case).flaky_before |= cases[point.tobytes()].before != verdict
        margins[point.tobytes()] = [r.margin(outcome.measures.get(r.measure, np.inf)) for r in space.targets]

    nearness = np.max([closeness(column) for column in np.array(list(margins.values())).T], axis=0)
    in_cell: Counter[object] = Counter()
    of_kind: Counter[object] = Counter()
    ranks = []
    for case, cell, near in zip(
        cases.values(), space.cells(np.array([c.point for c in cases.values()])), nearness, strict=True
    ):
        alike = in_cell[case.before, cell.tobytes()]
        in_cell[case.before, cell.tobytes()] += 1
        of_kind[case.before, alike] += 1
        ranks.append((0, alike, of_kind[case.before, alike]) if case.before else (1, -near, 0))
    return [case for _, case in sorted(zip(ranks, cases.values(), strict=True), key=lambda pair: pair[0])]
