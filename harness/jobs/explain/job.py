"""`explain`: why the tests of a folder or table failed, and what would make one of them pass."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....causal.explanation import Explanation, judged_rows
from ....causal.fixes.find import Fixes, find_fixes
from ....scenarios.errors import InputError
from ....scenarios.io.text import replacing
from ....scenarios.seeds import row_seed
from ....scenarios.space import Space
from ....scenarios.variables import Floats
from ...backends.logs import RUNS
from ...budget import parse_duration, whole_number
from ...engine.campaign import Campaign
from ...engine.changes import check_digest, check_files, digests
from ...engine.plan import Plan, Rig
from ...engine.session import ErrorLimitError
from ...output.provenance import public
from ...output.viewer.stored_traces import keep_for_pages, kept_run, stored_traces
from ...output.writing import REPORT_NAME, guarded_folder, json_text, plain_json, write_csv
from ...plugins.config import Config
from ...results.explanation import explanation_of, prior_of, store_explanation
from ...results.fixes import store_fixes, stored_fixes
from ...results.further_runs import StoredRuns
from ...results.record import Record, frame_of, in_export_order, load_record, results_folder
from ...store.folder_lock import refuse_busy
from ...store.store import Store
from ..folders import keeping_checks_in
from ..planning import check_plan
from ..report import results_of
from ..setup import Names, PathLike, choose_rig, choose_space, names, output_folder
from .further_runs import NewRuns, offer
from .result import Explained, ExplainedTest
from .verifier import DEFAULT_RUNS, Allowance, Verifier, earlier_checks, evidence_in, rows_of

log = logging.getLogger(__name__)

_FOLDER = "explanation"
_PICTURES = ("graph.png", "graph.svg", "effects.png", "effects.svg")
_MOST_RUNS, _MOST_REPEATS = 100_000, 1000


@dataclass(frozen=True)
class _Check:
    """How one test's fixes are to be verified."""

    row: int
    rig: Rig | None  # None for a table that names none
    plan: Plan | None  # None where nothing may run
    allowance: Allowance
    repeats: int | None
    seed: int
    folder: Path
    progress: bool


def explain(
    source: PathLike,
    test: int | None = None,
    *,
    backend: str | None = None,
    space: PathLike | Space | None = None,
    target: Names | None = None,
    with_prior: bool = False,
    runs: int | None = None,
    budget: str | None = None,
    repeats: int | None = None,
    seed: int = 0,
    driver: str | None = None,
    python: PathLike | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    ray: str | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    write: bool = True,
    progress: bool = False,
) -> Explained:
    """The causes and failure modes; with `test`, also its fixes, verified within `runs` and `budget`.

    Without `test`, those two allow further runs that measure the effects. A free backend makes some unasked.
    Unless `write` is false, the pictures and findings go to `out`, or to `explanation/` in the output folder.
    """
    whole_number(seed, "--seed", 0, 2**31 - 1)
    allowance = Allowance(
        whole_number(DEFAULT_RUNS if runs is None else runs, "--runs", 0, _MOST_RUNS),
        None if budget is None else parse_duration(budget, "--budget"),
    )
    if repeats is not None:
        whole_number(repeats, "--repeats", 1, _MOST_REPEATS)
    if test is None and repeats is not None:
        log.warning("--repeats has no effect without --test N.")
    variants = Config.load(config)
    rig_over = partial(choose_rig, variants, backend, driver, timeout, retries, python=python)
    if space is None and backend is not None and results_folder(Path(source).expanduser()) is None:
        space = choose_space(rig_over(), None)
    record = load_record(source, space, None if target is None else names(target))
    folder = record.source / _FOLDER if record.plan and out is None else output_folder(out, "explain")

    check = None
    if test is not None:
        # A table does not say what ran it, and another backend's verdict would prove nothing.
        rig = rig_over(record.plan.rig if record.plan else None) if record.plan or backend or driver else None
        plan = None
        if rig and allowance.runs:
            plan = check_plan(rig, record.space, variants, max_errors=max_errors, ray=ray)
        check = _Check(_violating_row(record, test), rig, plan, allowance, repeats, seed, folder, progress)

    asked = test is None and bool(allowance.runs) and (runs is not None or budget is not None)
    if asked and not (record.plan or backend or driver):
        raise InputError(f"{record.source} does not say what ran it. Name the backend with --backend.")
    measuring, own = None, record.plan.rig if record.plan else None
    if asked or (own and own.is_free and runs is None and budget is None):
        rig = own if own and not asked else rig_over(own)
        measuring = check_plan(rig, record.space, variants, max_errors=max_errors, ray=ray if asked else None)
    if test is None and not asked and (backend or driver):
        log.warning("Nothing runs on the given backend or driver without --runs N or --test N.")

    written = [
        *_PICTURES,
        *(["explanation.json"] if test is None else [f"test-{test}.json", f"test-{test}-runs.csv"]),
    ]
    with (
        guarded_folder(folder, written, "explain", record.source)
        if write and out is not None
        else nullcontext()
    ):
        with ExitStack() as held:
            further = (
                NewRuns(
                    record, measuring, allowance, held, folder, asked=asked, keep=write, progress=progress
                )
                if measuring
                else StoredRuns(record)
            )
            explanation = explanation_of(record, further, with_prior, seed)
        # A folder that cannot be written shows before any fix is verified.
        files = list(_draw(explanation, folder)) if write else []
        explained = _explain_test(record, check) if check else None
        result = Explained(explanation, explained, record.source, files, offer(record, explanation))
        if write:
            if result.test is not None and len(result.runs):
                files.append(folder / f"test-{test}-runs.csv")
                write_csv(result.runs, files[-1])
            files.append(folder / ("explanation.json" if test is None else f"test-{test}.json"))
            with replacing(files[-1]) as draft:
                content = _public_json(result, [record.plan, measuring, check.plan if check else None])
                draft.write_text(json_text(content, indent=1), encoding="utf-8")
    if write and record.plan:
        store_explanation(record, plain_json(explanation.to_json() | {"modes": []}), with_prior, seed)
        if out is None and target is None and (record.source / REPORT_NAME).exists():
            result = replace(result, report=results_of(record, record.source, report=True).report)
    return result


def _public_json(result: Explained, plans: Sequence[Plan | None]) -> dict[str, Any]:
    """For a file, which may be passed on: with no absolute path, and none of a command's arguments."""

    def shown(text: str) -> str:
        return reduce(public, plans, text)

    content: dict[str, Any] = result.to_json() | {"files": [file.name for file in result.files]}
    content["notes"] = [*map(shown, content["notes"])]
    for mode in content["modes"]:
        mode["signature"] = mode["signature"] and shown(mode["signature"])
    if result.test is not None:
        content["backend"] = result.test.backend and public(result.test.backend)
        content["verification"]["notes"] = [*map(shown, result.test.found.notes)]
    return content


def _draw(explanation: Explanation, folder: Path) -> Iterator[Path]:
    from ...output.explanation_figures import draw_effects, draw_graph
    from ...output.figures import save_figure

    for name, figure in (("graph", draw_graph(explanation)), ("effects", draw_effects(explanation))):
        for path in (folder / f"{name}.png", folder / f"{name}.svg"):
            save_figure(figure, path)
            yield path


def _violating_row(record: Record, test: int) -> int:
    tests = record.tests
    rows = np.flatnonzero(tests["test"] == whole_number(test, "--test", 0))
    violating = tests["test"][tests["status"] == "violation"].head(8).tolist()
    remedy = (
        f"Name a violating test, such as {', '.join(map(str, violating))}."
        if violating
        else "No test violates."
    )
    if len(rows) > 1:
        raise InputError(f"{record.source}: {len(rows)} rows have the test number {test}. Give each its own.")
    if not len(rows):
        raise InputError(f"--test {test}: {record.source} has no such test. {remedy}")
    if (status := tests["status"].iloc[rows[0]]) != "violation":
        ended = "passed" if status == "pass" else "has no verdict"
        raise InputError(f"--test {test}: {ended}, so there is nothing to fix. {remedy}")
    record.space.point({name: tests[name].tolist()[rows[0]] for name in record.space.names}, f"--test {test}")
    return int(rows[0])


def _explain_test(record: Record, check: _Check) -> ExplainedTest:
    space, original, number = (
        record.space,
        record.points[check.row],
        int(record.tests["test"].iloc[check.row]),
    )
    own_seed = record.details["seed"].iloc[check.row]
    # In a table that `evaluate` wrote, this is the seed that the row ran with.
    seed = row_seed(check.seed, number) if pd.isna(own_seed) else int(own_seed)
    broken = [
        r.name for r, margin in zip(space.targets, record.margins()[check.row], strict=True) if margin <= 0
    ]
    points, margins = _earlier_runs(record)
    name, earlier, fixes = "", [], []
    if check.rig:
        # Runs add up, and a check that was cut short goes on, only for the same test, targets and version.
        name = f"test {number} {check_digest(check.rig, space.target, digests(check.rig))}"
    if record.plan:
        with Store(record.source, writing=False) as reading:
            earlier = earlier_checks(reading, name)
            fixes = stored_fixes(reading).get(number, {}).get("fixes", [])
    verified = [fix["scenario"] for fix in fixes if fix["verified"] and earlier]
    find = partial(
        find_fixes, repeats=check.repeats, seed=check.seed, checked=evidence_in(earlier), verified=verified
    )
    if check.plan is None:
        found = find(space, points, margins, original, broken)
        remedy = "Name the table's backend with --backend." if check.allowance.runs else "Raise --runs."
        note = "Nothing new was run." if earlier else f"Nothing was run, so nothing is verified. {remedy}"
        runs = in_export_order(frame_of(rows_of(earlier), space), space)
        found = replace(found, notes=(note, *found.notes))
        return ExplainedTest(number, seed, found, None, None, 0.0, runs, len(earlier))

    rig = check.plan.rig
    if record.plan and rig.declared.needs_rig:
        refuse_busy(record.source)  # a second rig would take the ports of the session that is running there
    rig.announce_users_code()
    with (
        Campaign(check.plan, check.folder / RUNS, show_progress=check.progress) as campaign,
        keeping_checks_in(record.source if record.plan else None, campaign) as store,
    ):
        offered = campaign.executor.space
        offered.point(space.scenario(original), f"--test {number}, on this backend")
        if offered.pool is not None:
            space = space.with_pool(space.encode(offered.decode(offered.pool)))
        frozen = [space.column(name) for name in campaign.executor.fixed]
        log.info("Verifying on %s, within %s.", rig.backend.name, check.allowance)
        is_own = store is not None and _is_the_folders_own(record, store, check.plan)
        with campaign.on_demand(campaign.aside("verification", name), check.allowance.runs) as session:
            verifier = Verifier(session, seed, check.allowance)
            found = find(
                space, points, margins, original, broken, verifier, verifier.runs_left, frozen=frozen
            )
            is_spent = not verifier.runs_left()
            if is_own and not rig.is_free and not session.stopped:
                _keep_traces(record, check, rig, found, seed, verifier)
        if session.stopped:
            found = replace(found, notes=(str(session.stopped), *found.notes))
        elif is_spent:
            found = replace(found, notes=(*found.notes, "The budget is spent, so smaller changes may exist."))
        runs = in_export_order(frame_of(rows_of([*earlier, *verifier.runs]), space), space)
        explained = ExplainedTest(
            number, seed, found, rig.backend.name, str(check.allowance), verifier.spent_s, runs, len(earlier)
        )
        # What new runs have refuted is withdrawn, too.
        if store and is_own and (earlier or any(fix.verified for fix in found.fixes)):
            store_fixes(store, number, plain_json(explained.to_json()))
    return explained


def _is_the_folders_own(record: Record, store: Store, plan: Plan) -> bool:
    """The report shows a stored fix as one for the version that ran its tests, and for its own targets."""
    assert record.plan
    return (
        plan.rig.subject == record.plan.rig.subject
        and record.space.target == record.plan.load_space().target
        and not check_files(store, plan, accepted=True)
    )


def _keep_traces(
    record: Record, check: _Check, rig: Rig, found: Fixes, seed: int, verifier: Verifier
) -> None:
    """Of the test and its fixes, since a report runs none of the user's code. A rig runs only within the budget."""
    backend, wanted = rig.declared, [(f.scenario, f.measures or {}) for f in found.fixes if f.verified]
    wanted[:0] = [(found.original.scenario, record.measures(check.row))] if wanted else []
    with stored_traces(rig, record.space, record.source) as traces, suppress(ErrorLimitError):
        for scenario, measures in wanted:
            if traces(scenario, seed, measures):
                continue
            if run := kept_run(rig, check.folder / RUNS, scenario, seed, measures):
                keep_for_pages(record.source, scenario, seed, run)
            elif backend.gives_traces and not backend.keeps_traces:
                if not (backend.is_self_contained or verifier.runs_left()):
                    return
                if (run := verifier.traced(scenario).traced) is None or run.trace is None:
                    return
                keep_for_pages(record.source, scenario, seed, run)


def _earlier_runs(record: Record) -> tuple[Floats, Floats]:
    """A prior may come from another rig. It only guides the proposals, which are then run."""
    prior, ran = prior_of(record), record.judged
    points, margins = (
        np.vstack([record.points[ran], prior.points]),
        np.vstack([record.margins()[ran], prior.margins]),
    )
    judged = judged_rows(points, margins)
    return points[judged], margins[judged]
