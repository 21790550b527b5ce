"""A row of numbers for each image, from the user's file: probabilities, logits or features."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ...scenarios.errors import InputError
from ...scenarios.sheets import Row, Sheet, open_sheet
from ...scenarios.spelling import DecimalMark, column_key, decimal_evidence, is_blank, parse_number
from ...scenarios.variables import Floats
from .arrays import is_array_file, read_array
from .labels import LABEL_COLUMNS
from .matching import FILE_COLUMNS, ID_COLUMNS, Matcher, whole

log = logging.getLogger(__name__)

_NOT_SCORES = {
    *FILE_COLUMNS,
    *ID_COLUMNS,
    *LABEL_COLUMNS,
    "",
    "unnamed:_0",
    "predicted",
    "prediction",
    "pred",
    "confidence",
}
_ROUNDING = 0.03


class Scores(NamedTuple):
    values: np.ndarray  # a row for each readable image
    columns: list[str] | None = None


def as_probabilities(scores: np.ndarray, place: str) -> Floats:
    """Rows that sum to 1 or 100 are probabilities already; all others are logits. One column is a yes or no."""
    scores = np.asarray(scores, dtype=float)
    within_unit = scores.min() >= 0 and scores.max() <= 1
    if scores.shape[1] == 1:
        yes = scores if within_unit else expit(scores)
        return np.hstack([1 - yes, yes])
    sums = scores.sum(axis=1, keepdims=True)
    if scores.min() >= 0 and any(np.allclose(sums, total, rtol=_ROUNDING) for total in (1, 100)):
        return scores / sums
    if within_unit and len(scores) > 10:
        log.warning("%s: values lie from 0 to 1, but not every row sums to 1. They are scaled to.", place)
        return (scores + 1e-12) / (scores + 1e-12).sum(axis=1, keepdims=True)
    return softmax(scores, axis=1)


def read_scores(path: Path, matcher: Matcher, names: tuple[str, ...]) -> Scores:
    """`names` are those that the array may have in a .npz file."""
    images = matcher.images
    if is_array_file(path):
        values, columns = read_array(path, names), None
        if values.ndim == 0 or values.dtype.kind not in "buif" or not values.size:
            raise InputError(f"{path}: holds no table of numbers. Give a row of {names[0]} for each image.")
        matcher.check_count(path, len(values))
        values = values.reshape(len(values), -1)
    else:
        values, columns = _from_table(path, matcher)
    values = values if len(images.readable) == images.count else values[images.readable]
    # Minus infinity is the logit of a class that is ruled out.
    lowest = values.max(axis=1) if "logits" in names else values.min(axis=1)
    broken = np.flatnonzero(~np.isfinite(values.max(axis=1)) | ~np.isfinite(lowest))
    if len(broken):
        raise InputError(
            f"{path}: the row of {images.name(images.readable[broken[0]])} holds NaN, infinity or an empty cell "
            f"(rows that do: {len(broken):,}). Work out the {names[0]} again."
        )
    return Scores(values, columns)


def _number(text: str, decimal: DecimalMark) -> float | None:
    if decimal == ".":
        try:
            return float(text)
        except ValueError:
            pass
    if text.strip().endswith("%") and (percent := parse_number(text.strip()[:-1], decimal)) is not None:
        return percent / 100
    return math.nan if is_blank(text) else parse_number(text, decimal)


def _has_header(sheet: Sheet, rows: int, images: int) -> bool:
    """numpy writes no header, and pandas one of the numbers 0, 1, 2…"""
    cells = [cell for cell in sheet.header if cell.strip()]
    if any(column_key(cell) in _NOT_SCORES for cell in cells):
        return True
    if all(_number(cell, ".") is None and _number(cell, ",") is None for cell in cells[-1:]):
        return True
    counting = [whole(cell) for cell in cells] == list(range(len(cells)))
    return counting and (len(cells) > 2 or rows + 1 != images)


def _from_table(path: Path, matcher: Matcher) -> tuple[Floats, list[str] | None]:
    sheet = open_sheet(path, (*FILE_COLUMNS, *ID_COLUMNS))
    rows: list[Row] = list(sheet.rows)
    headed = _has_header(sheet, len(rows), matcher.images.count)
    if not headed:
        rows.insert(0, (sheet.header_line, sheet.header))
    if len(sheet.header) == 1 and rows and len(rows[0][1][0].split()) > 1:  # as numpy.savetxt writes
        width = len(rows[0][1][0].split())
        rows = [(line, (cells[0].split() + [""] * width)[:width]) for line, cells in rows]
        sheet, headed = Sheet(path, [""] * width, 0, iter(()), None), False
    if not rows:
        raise InputError(f"{path}: has a header but no rows. Give a row for each image.")

    def numeric(position: int) -> bool:
        return any(
            any(sign.isdigit() for sign in cells[position])
            and (_number(cells[position], ".") is not None or _number(cells[position], ",") is not None)
            for _, cells in rows[:50]
        )

    used = [
        position
        for position, name in enumerate(sheet.header)
        if not (headed and column_key(name) in _NOT_SCORES) and numeric(position)
    ]
    if not used:
        raise InputError(f"{path}: has no column of numbers. Give one for each class.")
    key = matcher.key_column(sheet) if headed else (None, False)
    if key[0] is None and matcher.images.names is not None and not numeric(0) and rows[0][1][0].strip():
        key = 0, True
    proven, _ = decimal_evidence(cells[position] for _, cells in rows[:200] for position in used)
    decimal: DecimalMark = "," if proven == {","} else "."

    values = np.full((matcher.images.count, len(used)), np.nan)
    given = np.zeros(matcher.images.count, dtype=bool)
    for image, (line, cells) in matcher.rows(sheet, rows, key):
        numbers = [_number(cells[position], decimal) for position in used]
        if None in numbers:
            raise InputError(
                f"{path}, line {line}: '{cells[used[numbers.index(None)]]}' is not a number. Mend it."
            )
        if given[image] and not np.array_equal(values[image], numbers):
            raise InputError(
                f"{path}, line {line}: is a second row for {matcher.images.name(image)}. Keep one."
            )
        values[image], given[image] = numbers, True
    if len(missing := matcher.images.readable[~given[matcher.images.readable]]):
        raise InputError(
            f"{path}: has rows for {given.sum():,} of the {matcher.images.count:,} images in {matcher.images.path}; "
            f"the first without one is {matcher.images.name(missing[0])}. Give a row for each image."
        )
    return values, [sheet.header[position].strip() for position in used] if headed else None
