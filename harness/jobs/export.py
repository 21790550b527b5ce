"""`export`: the counted tests of an output folder or a table, in a format that other tools read."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...scenarios.errors import InputError, require_extra, unknown_name
from ...scenarios.io.text import replacing
from ...scenarios.sources.openscenario.concrete import KIND as OPENSCENARIO
from ...scenarios.space import Space
from ..budget import counted, whole_number
from ..output.exports.concrete_scenarios import write_concrete_scenarios
from ..output.exports.data_files import write_json, write_parquet, write_test_file
from ..output.exports.entries import entries, only
from ..output.exports.junit import write_junit
from ..output.provenance import public_record
from ..output.writing import guarded_file, guarded_folder, write_csv
from ..progress import progress
from ..results.modes import with_modes
from ..results.record import Record, load_record
from .report import results_of
from .setup import PathLike

log = logging.getLogger(__name__)

_FORMATS = ("csv", "parquet", "json", "junit", "openscenario")
_BY_ENDING = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".xml": "junit",
    ".xosc": "openscenario",
}


def export(
    source: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    test: int | None = None,
    violations: bool = False,
    space: PathLike | Space | None = None,
    allow_errors: float = 0.0,
) -> pd.DataFrame:
    """Write all tests, or one, or the violations, and return them. Without a `format`, the ending decides.

    In JUnit, errors are skipped while their share is within `allow_errors`.
    """
    name = format.lower() if format else _BY_ENDING.get(Path(out).suffix.lower(), "csv")
    if name not in _FORMATS:
        raise unknown_name("format", name, _FORMATS, "--format")
    whole = load_record(source, space)
    own = whole.space.source if name == "openscenario" else None
    own = own if own and own.kind == OPENSCENARIO else None
    violations = violations or (own is not None and test is None)  # the user's own file lists all the others
    results = results_of(whole, whole.source, report=False)
    whole = results.record  # with what an unfinished regression check has seen
    numbers = pd.Series(results.mode_numbers, whole.details.index, object)
    record = _selected(
        replace(whole, details=whole.details.assign(mode=numbers.where(numbers > 0))), test, violations
    )
    shown, job = public_record(record), ("export", record.source, name, test is None, violations)
    if name not in ("json", "junit"):
        _point_out_late_violations(record)
    if own and record.tests.empty:
        log.warning("No counted test violates, so there is no scenario to write. --test N writes any one.")
        return _table(record)
    if own:
        files = _files(shown, Path(out).expanduser())
        listed = test is None and files != [Path(out).expanduser()]
        write_concrete_scenarios(shown, own, files, files[0].parent, listed, job[:3])
        return _table(record)
    if name == "openscenario":
        return _table(record).iloc[_write_openscenario(shown, Path(out).expanduser(), job)]
    with guarded_file(out, *job) as path:
        if name == "junit":
            write_junit(shown, path, results.gate, test is not None, allow_errors, results.decide_rate())
        elif name == "json":
            (write_json if test is None else write_test_file)(shown, path)
        elif name == "parquet":
            write_parquet(shown, _table(shown), path)
        else:
            write_csv(_table(shown), path)
    return _table(record)


def _table(record: Record) -> pd.DataFrame:
    """A test past the budget is in no mode."""
    numbers = record.details.reindex(columns=["mode"])["mode"].to_numpy(float)
    return with_modes(record, np.nan_to_num(numbers).astype(np.intp))


def _selected(record: Record, test: int | None, violations: bool) -> Record:
    def violating(part: Record) -> Record:
        return only(part, np.flatnonzero(part.tests["status"] == "violation"))

    if test is not None and violations:
        raise InputError("--test and --violations are two ways to choose tests. Give only one.")
    if violations:
        late, aside = (part and violating(part) for part in (record.late, record.aside))
        return replace(violating(record), late=late, aside=aside)
    if test is None:
        return record
    for part in filter(None, (record, record.late)):
        rows = np.flatnonzero(part.tests["test"].astype(object) == whole_number(test, "--test", 0))
        if len(rows) > 1:
            raise InputError(
                f"{record.source}: has {len(rows)} tests with the number {test}. Number them anew."
            )
        if len(rows):
            return replace(only(part, rows), late=None, aside=None)
    raise InputError(
        f"{record.source}: has no counted test {test}. The report and a CSV export show the numbers."
    )


def _point_out_late_violations(record: Record) -> None:
    """Among the counted tests they would change the counts of whoever reads the export."""
    if record.late and len(late := record.late.tests["test"][record.late.tests["status"] == "violation"]):
        log.warning(
            "Left out: %s past the budget. JSON and JUnit hold such tests, and --test %d writes the first.",
            counted(len(late), "violation"),
            late.iloc[0],
        )


def _write_openscenario(record: Record, path: Path, job: tuple[object, ...]) -> list[int]:
    """Into the folder `path`, or for one test to `path` itself. Returns the positions of those written."""
    from ..output.exports.staging import stager_for  # loads the simulator

    stage = stager_for(record)
    require_extra("export", "scenariogeneration")
    from ..output.exports.openscenario import documents

    written, refusals, files = [], [], _files(record, path)
    with ExitStack() as stack:
        if files == [path]:
            for target in (path, path.with_suffix(".xodr")):
                stack.enter_context(guarded_file(target, *job))
        else:  # a file's name tells its test, so any choice of this source's tests may renew it
            names = [file.stem + ending for file in files for ending in (".xosc", ".xodr")]
            by_row = any(name.startswith("row") for name in names)
            stack.enter_context(guarded_folder(path, names, *(job if by_row else job[:3])))
        advance = stack.enter_context(progress("Writing scenarios"))
        for position, (entry, file) in enumerate(zip(entries(record), files, strict=True)):
            advance(position / len(files))
            try:
                staging = stage(entry.scenario, entry.seed or 0)
            except InputError as refusal:
                refusals.append(f"test {entry.test}: {refusal}")
                continue
            road = file.with_suffix(".xodr")  # which goes first, so that no scenario is ever without it
            for target, content in zip(
                (road, file), documents(staging, entry, record, road.name), strict=True
            ):
                if content is not None:
                    with replacing(target) as draft:
                        draft.write_bytes(content)
            written.append(position)
    if refusals and not written:
        raise InputError(f"{record.source}, {refusals[0]} Correct it, or use --format json.")
    if refusals:
        log.warning(
            "%s cannot be staged, and left out. First, %s", counted(len(refusals), "test"), refusals[0]
        )
    return written


def _files(record: Record, path: Path) -> list[Path]:
    numbers = record.tests["test"].tolist()
    if path.suffix.lower() == ".xosc" and not path.is_dir():
        if len(numbers) != 1:
            raise InputError(
                f"--out {path}: holds one test, and there are {len(numbers):,}. Add --test N, or name a folder."
            )
        return [path]
    # A table's column `test` may hold anything, and must not steer where files go.
    if len(set(numbers)) == len(numbers) and all(isinstance(number, int) for number in numbers):
        return [path / f"test-{number}.xosc" for number in numbers]
    return [path / f"row-{row}.xosc" for row in range(1, len(numbers) + 1)]
