"""The old version's runs: finding them in its folders, and the order in which their scenarios run again."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....scenarios.errors import InputError
from ....scenarios.outcome import Outcome
from ....scenarios.plugin import STACK_FAILED
from ....scenarios.requirements import closeness
from ....scenarios.seeds import derive_seed
from ....scenarios.sources.toml import built_in_spaces, load_space
from ....scenarios.space import Space
from ....scenarios.tables import table_from_frame
from ...budget import counted
from ...engine.campaign import GIVEN_PRIOR, NO_SEED
from ...engine.changes import check_digest
from ...engine.plan import Plan, Rig
from ...engine.sources import Proposal
from ...results.record import VIOLATIONS_AGAIN, Record, frame_of, load_record, results_folder
from ...store.log import Ask, SessionLog, Tell
from ...store.store import Store
from .evidence import Case, gated

log = logging.getLogger(__name__)

#: In place of a seed, for a run from a prior that may be of another version. Its scenario is tested, and no more.
_BORROWED = NO_SEED - 1
_RIG_OF_FORMAT_1 = {"backend", "driver", "timeout_s", "retries", "directory"}
_MOST_BORROWED = 100  # unless the folder's own runs are more


class _Part(NamedTuple):
    frame: pd.DataFrame
    seeds: list[int]
    signatures: list[str | None]


def space_of(record: Record) -> Space:
    """A built-in space may have been stored before it held a driver to making progress. Its gate gets that."""
    space = record.space
    if record.plan is None or "gate" in record.plan.space or space.name not in built_in_spaces():
        return space
    today = load_space(space.name)
    if today.names != space.names or "target" in record.plan.flags or not {*space.target} <= {*today.target}:
        return space
    gate = tuple(name for name in gated(today).target if name not in space.target)
    own = {requirement.name for requirement in space.requirements}
    added = [r for r in today.requirements if r.name in gate and r.name not in own]
    return replace(space, requirements=(*space.requirements, *added), gate=gate)


def usable_runs(records: Sequence[Record], space: Space, rig: Rig) -> tuple[list[Outcome], list[int]]:
    """The old runs that fit the space, with their seeds where the same kind of backend can use them."""
    outcomes: list[Outcome] = []
    seeds: list[int] = []
    refusals = []
    for record in {record.source.resolve(): record for record in records}.values():
        elsewhere = f"{record.source} comes from another space ('{record.space.name}')"
        if lacking := [v.name for v in space.variables if v.name not in record.space.names and v.size > 1]:
            refusals.append(
                f"{elsewhere}, without the variable {lacking[0]}, so none of its tests can run again"
            )
            continue
        parts = [part for part in _runs_in(record, rig) if part.seeds]
        frame = pd.concat([part.frame for part in parts] or [record.tests], ignore_index=True)
        rewritten = _rewritten(record.space, space)
        frame = frame.drop(columns=rewritten, errors="ignore")
        if rig.crash_is_finding and STACK_FAILED not in frame and "status" in frame:
            frame[STACK_FAILED] = np.where(
                frame["status"] == "pass", 0.0, np.nan
            )  # a crash was an error then
        own_seeds = np.array([seed for part in parts for seed in part.seeds], dtype=int)
        table, is_own = table_from_frame(frame, space, record.source), own_seeds != _BORROWED
        measured = [r for r in gated(space).targets if r.measure in frame and frame[r.measure].notna().any()]
        keep = table.inside & ~table.spoilt
        if space.pool is not None:
            pool = {point.tobytes() for point in space.pool}
            absent = keep & np.array([point.tobytes() not in pool for point in table.points], dtype=bool)
            keep &= ~absent
            if lost := (absent & is_own).sum():
                log.warning(
                    "%s: the backend's pool lacks %s, so they cannot run again.",
                    record.source,
                    counted(lost, "test"),
                )
        if not (keep & is_own).any() or not set(measured) & set(space.targets):
            refusals.append(
                f"{record.source} holds no test with a verdict"
                if record.space == space
                else f"{record.source} judged {rewritten[0]} by another formula, so its verdicts do not hold here"
                if rewritten and (keep & is_own).any()
                else f"{elsewhere}, and has no judged test in this space"
            )
            continue
        if record.space.variables != space.variables or (is_own & ~table.inside).any():
            fitting = (keep & is_own).sum()
            log.warning(
                "%s. Of its %s, %d fit this one and run again.",
                elsewhere,
                counted(is_own.sum(), "test"),
                fitting,
            )
        for requirement in space.targets:
            if requirement not in measured:
                log.warning(
                    "%s has %s %s, so only --old-backend can settle a breach of %s.",
                    record.source,
                    "another formula for" if requirement.measure in rewritten else "no measure",
                    requirement.measure,
                    requirement.name,
                )
        signatures = compress((signature for part in parts for signature in part.signatures), keep)
        for outcome, signature in zip(table.where(keep).outcomes(), signatures, strict=True):
            outcomes.append(replace(outcome, signature=signature) if signature else outcome)
        seeds += own_seeds[keep].tolist()
    if not outcomes:
        raise InputError(f"{'; '.join(refusals)}. Name a folder with tests of the space '{space.name}'.")
    for refusal in refusals:
        log.warning("%s.", refusal)
    return outcomes, seeds


def _rewritten(old: Space, new: Space) -> list[str]:
    """The measures that have kept their name but not their formula. Their stored values mean something else."""
    before = {requirement.measure: requirement.formula for requirement in old.requirements}
    return [r.measure for r in new.requirements if before.get(r.measure, r.formula) != r.formula]


def in_rerun_order(stored: SessionLog, space: Space) -> list[Case]:
    """Each scenario once: the failures first, different ones before their like, then the nearest misses."""
    cases: dict[bytes, Case] = {}
    held = gated(space)
    for ask, tell in stored.finished():
        point = space.point(ask.scenario)
        case = cases.setdefault(point.tobytes(), Case(space.scenario(point), point))
        if ask.seed == _BORROWED:
            case.expected = frozenset(space.broken(tell.measures))
            continue
        case.old.enter(tell.outcome(ask.scenario), None if ask.seed == NO_SEED else ask.seed, held)
        case.stored, case.seed = case.old.runs, case.old.seeds[0]

    own = [case for case in cases.values() if case.stored]
    margins = np.nan_to_num([case.old.rows[0] for case in own], nan=np.inf)
    nearness = np.max([closeness(column) for column in margins.T], axis=0)
    in_cell: Counter[object] = Counter()
    of_kind: Counter[object] = Counter()
    ranks = {}
    for case, cell, near in zip(own, space.cells(np.array([c.point for c in own])), nearness, strict=True):
        kind = tuple(case.old.broken[0])
        alike = in_cell[kind, cell.tobytes()]
        in_cell[kind, cell.tobytes()] += 1
        of_kind[kind, alike] += 1
        ranks[case] = (0, alike, of_kind[kind, alike]) if kind else (1, -near, 0)
    return sorted(cases.values(), key=lambda case: ranks.get(case, (2, 0, 0)))


def _runs_in(record: Record, rig: Rig) -> Iterator[_Part]:
    """All but the rehearsals, and the checks that were made on some other backend or version."""
    if (plan := record.plan) is None:
        yield _Part(record.tests, [NO_SEED] * len(record.tests), _signatures_in(record))
        return
    parts = [
        _Part(part.tests, part.details["seed"].astype(int).tolist(), _signatures_in(part))
        for part in record.all_runs
    ]
    with Store(record.source, writing=False) as store:
        files, prior = store.setting("files") or {}, store.log(GIVEN_PRIOR).finished()
        for row in store.sessions():
            checks = store.log(row.key).finished() if row.key.role == "verification" else []
            if checks and (
                row.key == VIOLATIONS_AGAIN or _ran_on_own_rig(row.key.generator, checks[0][0], plan, files)
            ):
                parts.append(_as_runs(checks, record.space))
    is_same_kind = plan.rig.backend.kind == rig.backend.kind
    yield from (part if is_same_kind else part._replace(seeds=[NO_SEED] * len(part.seeds)) for part in parts)
    if prior and plan.command != "regress" and _is_same_version(plan, files):
        yield _as_runs(prior, record.space)
    elif passes := [(ask, tell) for ask, tell in prior if tell.status == "pass"]:
        passes = passes[:: math.ceil(len(passes) / max(_MOST_BORROWED, len(record.tests)))]
        yield _as_runs(passes, record.space)._replace(seeds=[_BORROWED] * len(passes))


def _as_runs(tests: Sequence[tuple[Ask, Tell]], space: Space) -> _Part:
    rows = [{**ask.scenario, **tell.measures, "status": tell.status} for ask, tell in tests]
    return _Part(frame_of(rows, space), [ask.seed for ask, _ in tests], [tell.signature for _, tell in tests])


def _signatures_in(record: Record) -> list[str | None]:
    return [given if isinstance(given, str) else None for given in record.details["signature"]]


def _ran_on_own_rig(name: str, first: Ask, plan: Plan, files: dict[str, str]) -> bool:
    """`explain` and `replay` end the name of a check with a digest of its rig, and of the rig's files."""
    subjects = plan.load_space().target, Proposal(first.scenario, "verification", first.seed, traced=True)
    in_format_1 = f"{derive_seed(plan.rig.model_dump_json(include=_RIG_OF_FORMAT_1)):08x}"
    return name.endswith((in_format_1, *(check_digest(plan.rig, subject, files) for subject in subjects)))


def _is_same_version(plan: Plan, files: dict[str, str]) -> bool:
    """Whether its prior is a folder with the same backend, driver, files and label."""
    if plan.prior.source is None or (folder := results_folder(Path(plan.prior.source))) is None:
        return False
    try:
        with Store(folder, writing=False) as store:
            other, other_files = Plan.of(store), store.setting("files") or {}
    except InputError:
        return False
    own = plan.rig.subject, plan.label, files
    return own == (other.rig.subject, other.label, other_files)


def load_old(source: str | Path, space: str | Path | Space | None) -> Record:
    """A folder knows its space; a table has to be told."""
    return load_record(source, None if results_folder(Path(source).expanduser()) else space)
