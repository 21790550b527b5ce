"""A column of the table of tests, as the page's script reads it.

Numbers are exact, so that a filter finds just the tests that Python would. Anything else is a position in `labels`,
and a filter takes it for what `meanings` has there.
"""

import base64
from typing import Any

import numpy as np
import pandas as pd

from ....scenarios.variables import Categorical, Floats, Value
from ...results.counts import Positions
from ...results.record import Record
from ..writing import plain_json

_LARGEST_WHOLE = 2**53


def plain_column(values: pd.Series, known: tuple[str, ...] = ()) -> dict[str, Any]:
    """A filter may name the `known` texts even where no test has them."""
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return _of_numbers(values.to_numpy(float, na_value=np.nan))
    meanings = list(dict.fromkeys([*known, *values.dropna().tolist()]))
    codes = pd.Index(meanings, dtype=object).get_indexer(values.astype(object))
    return _of_labels(codes, [*map(str, meanings)], meanings)


def variable_column(record: Record, column: int, rows: Positions) -> dict[str, Any]:
    """A table may hold values that lie outside the space. They are shown as it has them."""
    variable, codes = record.space.variables[column], record.points[rows, column]
    written, outside = record.tests[variable.name].iloc[rows], np.isnan(codes)
    values: tuple[Value, ...] = variable.values if isinstance(variable, Categorical) else ()
    is_labelled = isinstance(variable, Categorical) and bool(variable.labels)
    if not is_labelled and not any(isinstance(value, str | bool) for value in values):
        numbers = numbers_of(record, column)[rows]
        strays = written[np.isnan(numbers) & written.notna().to_numpy()]
        texts = {
            int(row): str(text)
            for row, text in zip(written.index.get_indexer(strays.index), strays, strict=True)
        }
        return _of_numbers(numbers) | ({"texts": texts} if texts else {})
    stray_codes, strays = pd.factorize(written.astype(object).where(outside))
    positions = np.where(outside, np.where(stray_codes < 0, -1, stray_codes + len(values)), codes)
    labels = [*map(variable.label, values), *map(str, strays)]
    return _of_labels(positions.astype(np.intp), labels, [*values, *strays])


def numbers_of(record: Record, column: int) -> Floats:
    """The values of a variable that has only numbers, also those outside the space."""
    variable, numbers = record.space.variables[column], record.points[:, column].copy()
    outside = np.isnan(numbers)
    if isinstance(variable, Categorical):
        numbers[~outside] = np.array(variable.values, dtype=float)[numbers[~outside].astype(np.intp)]
    numbers[outside] = pd.to_numeric(record.tests[variable.name][outside], errors="coerce").to_numpy(float)
    return numbers


def _of_numbers(numbers: Floats) -> dict[str, Any]:
    known = numbers[~np.isnan(numbers)]
    if (np.abs(known) < _LARGEST_WHOLE).all() and (known == known.round()).all():
        return {"values": [None if number != number else int(number) for number in numbers.tolist()]}
    return {"packed": base64.b64encode(numbers.astype("<f8").tobytes()).decode()}


def _of_labels(codes: Positions, labels: list[str], meanings: list[Any]) -> dict[str, Any]:
    column = {"values": [None if code < 0 else code for code in codes.tolist()], "labels": labels}
    return column if meanings == labels else column | {"meanings": plain_json(meanings)}
