"""`report`: counts, statistics and figures for an output folder or any table of runs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ...scenarios.errors import InputError
from ...scenarios.plugin import Run
from ...scenarios.space import Space
from ..backends.logs import RUNS
from ..engine.plan import Rig
from ..output.provenance import command, public_results
from ..output.viewer.stored_traces import keep_for_pages
from ..output.writing import REPORT_NAME, guarded_folder
from ..results.estimate import Estimate
from ..results.old_runs import old_rig_of, with_findings_so_far
from ..results.record import Record, load_record
from ..results.results import Results
from ..store.store import Store, holds_results
from .census import named_census
from .replay import rerun
from .setup import Names, PathLike, names, output_folder

_FIGURES = "figures"
#: Traced runs by row: on the folder's backend, and on the old one of a regression check.
_Reruns = tuple[Mapping[int, Run], Mapping[int, Run]]


def make_report(
    source: PathLike,
    *,
    space: PathLike | Space | None = None,
    target: Names | None = None,
    census: PathLike | None = None,
    replay: str | Sequence[int] = (),
    out: PathLike | None = None,
    report: bool = True,
) -> Results:
    """A folder's report goes into that folder, unless `out` or another `target` is given.

    The tests in `replay` run again on the folder's backend, whatever that is, to play in the page.
    """
    replayed = _test_numbers(replay or ())
    record = load_record(source, space, None if target is None else names(target))
    if census is not None:
        record = replace(
            record, census=named_census(census, record.space, record.plan.rig if record.plan else None)
        )
    as_it_ran = record.plan is not None and target is None
    folder = record.source if as_it_ran and out is None else output_folder(out, "report")
    in_place = as_it_ran and folder.resolve() == record.source.resolve()
    if holds_results(folder) and (record.plan is None or not folder.samefile(record.source)):
        raise InputError(
            f"--out {folder}: holds other results, whose report would be lost. Name another folder."
        )
    results = results_of(record, folder, report=False)
    if report:
        named = None if isinstance(space, Space) else space
        again = command(
            "report", source, space=named, target=target and ",".join(names(target)), census=census
        )
        from ..output.charts import FIGURE_FILES  # Matplotlib takes a moment to import

        files = [REPORT_NAME, *(f"{_FIGURES}/{name}" for name in FIGURE_FILES)]
        with nullcontext() if in_place else guarded_folder(folder, files, "report", record.source):
            _write(results, True, _rerun(results.record, replayed), again)
    return results


def results_of(record: Record, folder: Path, report: bool) -> Results:
    record = with_findings_so_far(record)
    results = (Results if record.sampling is None else Estimate)(record, folder)
    if record.findings is not None:
        from ..results.regression import Regression  # brings in libraries that take a second

        results = Regression(record, folder)
    if report:
        # Figures take seconds, but must not go stale. Before the first report, that folder is the user's own.
        _write(results, (folder / _FIGURES).is_dir() and (folder / REPORT_NAME).exists(), ({}, {}))
    return results


def _write(results: Results, figures: bool, reruns: _Reruns, command_line: str = "") -> None:
    from ..output.page.report import write_report

    shown = public_results(results)
    write_report(shown, results.out / REPORT_NAME, *reruns, command_line)
    results.report = results.out / REPORT_NAME
    if figures:
        from ..output.charts import write_figures

        write_figures(shown, results.out / _FIGURES)


def _rerun(record: Record, tests: Sequence[int]) -> _Reruns:
    """Only these tests may start a rig or run the user's code."""
    if not tests:
        return {}, {}
    if record.plan is None:
        raise InputError(
            f"--replay: {record.source} is a table, which has no backend. Name an output folder."
        )
    row_of = {test: row for row, test in enumerate(record.tests["test"])}
    if missing := [test for test in tests if test not in row_of]:
        raise InputError(f"--replay: {record.source} has no counted test {missing[0]}. Check the number.")
    rows, rig = [row_of[test] for test in dict.fromkeys(tests)], record.plan.rig
    asked = [
        (record.space.scenario(record.points[row]), int(record.details["seed"].iloc[row])) for row in rows
    ]
    rig.refuse_if_in_use(record.source)
    with Store(record.source, writing=False) as store:
        old_rig = old_rig_of(store)

    def runs_on(own: Rig) -> dict[int, Run]:
        return dict(zip(rows, rerun(own, record.space, asked, record.source / "replays" / RUNS), strict=True))

    runs = runs_on(rig)
    for (scenario, seed), run in zip(asked, () if rig.is_free else runs.values(), strict=False):
        keep_for_pages(record.source, scenario, seed, run)
    return runs, runs_on(old_rig) if old_rig else {}


def _test_numbers(given: str | Sequence[int]) -> list[int]:
    parts = names(given) if isinstance(given, str) else list(map(str, given))
    if not all(part.isdecimal() and len(part) < 19 for part in parts):
        raise InputError(f"--replay {given}: must be test numbers, such as 12,40.")
    return list(map(int, parts))
