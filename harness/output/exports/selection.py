"""The tests of a record that the user asked for."""

from dataclasses import replace

import numpy as np

from ....scenarios.errors import InputError
from ...budget import whole_number
from ...results.record import Record


def selected(record: Record, test: int | None, violations: bool) -> Record:
    if test is not None and violations:
        raise InputError("--test and --violations are two ways to choose tests. Give only one.")
    if violations:
        return only(record, np.flatnonzero(record.tests["status"] == "violation"))
    if test is None:
        return record
    rows = np.flatnonzero(record.tests["test"].astype(object) == whole_number(test, "--test", 0))
    if len(rows) > 1:
        raise InputError(f"{record.source}: has {len(rows)} tests with the number {test}. Number them anew.")
    if not len(rows):
        raise InputError(
            f"{record.source}: has no counted test {test}. The report and a CSV export show the numbers."
        )
    return only(record, rows)


def only(record: Record, rows: np.ndarray) -> Record:
    """The record with the tests at these positions, in this order."""
    tests, details = (frame.iloc[rows].reset_index(drop=True) for frame in (record.tests, record.details))
    return replace(record, tests=tests, details=details, points=record.points[rows])
