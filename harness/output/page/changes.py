"""A regression check in the report: each test's old result, and the old run that plays beside it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ....scenarios.errors import InputError
from ....scenarios.plugin import Run
from ...engine.plan import Plan, Rig
from ...results.old_runs import OldRun, old_rig_of
from ...results.record import Record
from ...store.store import Store
from ..provenance import public
from ..regression_text import change_rows
from ..viewer.clips import Clip, same_measures
from ..viewer.stored_traces import stored_traces


def changed_rows(record: Record) -> list[int]:
    """The gravest first."""
    if record.findings is None:
        return []
    row_of = {str(test): row for row, test in enumerate(record.tests["test"])}
    return [row_of[row["test"]] for row in change_rows(record.findings) if row["test"] in row_of]


def change_columns(record: Record, old: Mapping[int, OldRun]) -> dict[str, pd.Series]:
    """What changed, the old status, and the old value of each measure that a gate holds."""
    if record.findings is None:
        return {}
    space, index = record.space, record.tests.index
    changes = {row["test"]: row["change"].lower() for row in change_rows(record.findings)}
    statuses = {row: "violation" if space.broken(run.measures) else "pass" for row, run in old.items()}
    columns = {
        "change": record.tests["test"].astype(str).map(changes).astype(object),
        "old_status": pd.Series(statuses, index, object),
    }
    for measure in (r.measure for r in space.requirements if r.name in (*space.target, *space.gate)):
        values = {row: run.measures.get(measure) for row, run in old.items()}
        columns[f"old_{measure}"] = pd.Series(values, index, float)
    return columns


def old_clips(
    record: Record, rows: Sequence[int], old: Mapping[int, OldRun], reruns: Mapping[int, Run]
) -> Iterator[tuple[int, Clip]]:
    """Of the `rows` whose old run has a trace. `reruns` were made on the old backend for this report."""
    rigs, label = _old_rigs(record)
    with ExitStack() as stack:
        sources = [stack.enter_context(stored_traces(rig, record.space, folder)) for rig, folder in rigs]
        for row in rows:
            scenario, run = record.space.scenario(record.points[row]), reruns.get(row)
            if run is None and (then := old.get(row)):
                seed = int(record.details["seed"].iloc[row]) if then.seed is None else then.seed
                found = (traces(scenario, seed, then.measures) for traces in sources)
                run = next((run for run in found if run and _is_the_same(run, then)), None)
            if run is not None:
                run = replace(run, error=run.error and public(run.error, rigs[0][0]))
                test = record.tests["test"].iloc[row]
                title = f"Test {test} on the old version" + f", {label}" * bool(label)
                yield row, Clip(f"{test} before", title, record.space, scenario, run)


def _is_the_same(run: Run, then: OldRun) -> bool:
    """What now goes by the old version's name may have changed since."""
    shared = [name for name in then.measures if name in run.measures]
    return same_measures(*({name: own.measures[name] for name in shared} for own in (run, then)))


def _old_rigs(record: Record) -> tuple[list[tuple[Rig, Path]], str]:
    """Each with the folder that keeps its runs, the named one first, and the old version's label."""
    assert record.plan is not None
    with Store(record.source, writing=False) as store:
        named = old_rig_of(store)
    rigs, label = [(named, record.source / "old")] if named else [], ""
    for source in (record.plan.prior.source or "").split(", "):
        folder = Path(record.plan.rig.home, source)
        with (
            suppress(InputError),
            Store(folder, writing=False) as store,
        ):  # a table, or a folder that has moved
            plan = Plan.of(store)
            rigs.append((plan.rig, folder))
            label = label or public(plan.label or "")
    return rigs, label
