"""`report`: counts, statistics and figures for an output folder or any table of runs."""

from pathlib import Path

from ...scenarios.errors import InputError
from ..report.record import load_record
from ..report.results import Results
from ..sessions.store import holds_results
from .setup import Names, PathLike, names, output_folder

REPORT_NAME = "report.html"


def make_report(
    source: PathLike,
    *,
    space: PathLike | None = None,
    target: Names | None = None,
    out: PathLike | None = None,
    report: bool = True,
) -> Results:
    """A folder's report goes into that folder, unless `out` or another `target` is given."""
    record = load_record(source, space, None if target is None else names(target))
    in_place = record.plan is not None and out is None and target is None
    folder = record.source if in_place else output_folder(out, "report")
    if holds_results(folder) and (record.plan is None or not folder.samefile(record.source)):
        raise InputError(
            f"--out {folder}: holds other results, whose report would be lost. Name another folder."
        )
    results = Results(record, folder)
    return with_report(results) if report else results


def with_report(results: Results) -> Results:
    from ..report.page import write_report  # matplotlib takes a second to import

    path = Path(results.out, REPORT_NAME)
    write_report(results, path)
    results.report = path
    return results
