"""`export`: the counted tests of an output folder or a table, in a format that other tools read."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ...scenarios.errors import unknown_name
from ...scenarios.space import Space
from ..output.exports.json_file import write_json, write_test_file
from ..output.exports.junit import write_junit
from ..output.exports.parquet import write_parquet
from ..output.exports.selection import selected
from ..output.writing import output_path, write_csv
from ..results.record import Record, load_record
from .setup import PathLike

_WRITERS: dict[str, Callable[[Record, Path], None]] = {
    "csv": lambda record, path: write_csv(record.tests, path),
    "parquet": write_parquet,
    "json": write_json,
    "junit": write_junit,
}
_FORMATS = (*_WRITERS, "openscenario")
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
) -> pd.DataFrame:
    """Write all tests, or one, or the violations, and return them. Without a `format`, the ending decides."""
    name = format.lower() if format else _BY_ENDING.get(Path(out).suffix.lower(), "csv")
    if name not in _FORMATS:
        raise unknown_name("format", name, _FORMATS, "--format")
    record = selected(load_record(source, space), test, violations)
    if name == "openscenario":
        from ..output.exports.openscenario import write_openscenario  # loads the simulator

        return record.tests.iloc[write_openscenario(record, Path(out).expanduser())]
    write = write_test_file if name == "json" and test is not None else _WRITERS[name]
    write(record, output_path(out, record.source))
    return record.tests
