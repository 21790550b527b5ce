"""`report`: counts, statistics and figures for an output folder or any table of runs."""

from dataclasses import replace
from pathlib import Path

from ...scenarios.errors import InputError
from ...scenarios.space import Space
from ..report.record import Record, load_record
from ..report.results import Results
from ..sessions.store import holds_results
from ..writing import REPORT_NAME
from .setup import Names, PathLike, names, output_folder
from .share import named_census


def make_report(
    source: PathLike,
    *,
    space: PathLike | Space | None = None,
    target: Names | None = None,
    census: PathLike | None = None,
    out: PathLike | None = None,
    report: bool = True,
) -> Results:
    """A folder's report goes into that folder, unless `out` or another `target` is given."""
    record = load_record(source, space, None if target is None else names(target))
    if census is not None:
        record = replace(record, census=named_census(census, record.space))
    in_place = record.plan is not None and out is None and target is None
    folder = record.source if in_place else output_folder(out, "report")
    if holds_results(folder) and (record.plan is None or not folder.samefile(record.source)):
        raise InputError(
            f"--out {folder}: holds other results, whose report would be lost. Name another folder."
        )
    return results_of(record, folder, report)


def results_of(record: Record, folder: Path, report: bool) -> Results:
    # Both imports are late, as they bring in libraries that take a second.
    results = Results(record, folder)
    if record.findings is not None:
        from ..regression.result import Regression

        results = Regression(record, folder)
    if report:
        from ..report.page import write_report

        write_report(results, folder / REPORT_NAME)
        results.report = folder / REPORT_NAME
    return results
