"""A row of numbers for each image, from the user's file: probabilities, logits or features."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ....scenarios.errors import InputError
from ....scenarios.io.sheets import Row, Sheet, open_sheet
from ....scenarios.io.spelling import DecimalMark, column_key, decimal_evidence, is_blank, parse_number
from ....scenarios.variables import Floats
from .arrays import is_array_file, read_array
from .labels import LABEL_COLUMNS
from .matching import FILE_COLUMNS, ID_COLUMNS, Matcher, column, whole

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
        if len(scores) > 10 and scores.max() > 1 and (scores == np.abs(scores).round()).all():
            raise InputError(f"{place}: gives classes, not probabilities. Give a column for each class.")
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


def _is_number(text: str) -> bool:
    return not is_blank(text) and (_number(text, ".") is not None or _number(text, ",") is not None)


def _opened(path: Path, images: int) -> tuple[Sheet, list[Row]]:
    """The table and its rows. Its header is empty where it has none, as when numpy wrote it."""
    sheet = open_sheet(path, (*FILE_COLUMNS, *ID_COLUMNS))
    rows = list(sheet.rows)
    if rows and len(sheet.header) > 1 and not sheet.header[0].strip() and (first := rows[0][1][0].strip()):
        # pandas leaves its index untitled.
        if column(sheet, (*FILE_COLUMNS, *ID_COLUMNS)) is not None:
            return sheet, rows
        return replace(sheet, header=["file" if whole(first) is None else "id", *sheet.header[1:]]), rows
    cells = [cell for cell in sheet.header if cell.strip()]
    # pandas calls unnamed columns 0, 1, 2…
    counting = [whole(cell) for cell in cells] == list(range(len(cells)))
    if (
        any(column_key(cell) in _NOT_SCORES for cell in cells)
        or not all(map(_is_number, cells[-1].split()))
        or (counting and (len(cells) > 2 or len(rows) + 1 != images))
    ):
        return sheet, rows
    rows.insert(0, (sheet.header_line, sheet.header))
    if len(sheet.header) == 1:  # numpy.savetxt separates by spaces
        width = len(cells[0].split())
        rows = [(number, (row[0].split() + [""] * width)[:width]) for number, row in rows]
    return replace(sheet, header=[]), rows


def _from_table(path: Path, matcher: Matcher) -> tuple[Floats, list[str] | None]:
    sheet, rows = _opened(path, matcher.images.count)
    if not rows:
        raise InputError(f"{path}: has a header but no rows. Give a row for each image.")
    numeric = [any(_is_number(cells[at]) for _, cells in rows[:50]) for at in range(len(rows[0][1]))]
    titles = [column_key(title) for title in sheet.header]
    used = [at for at in range(len(numeric)) if numeric[at] and not (titles and titles[at] in _NOT_SCORES)]
    if not used:
        raise InputError(f"{path}: has no column of numbers. Give one for each class.")
    key = matcher.key_column(sheet)
    if key[0] is None and matcher.images.names is not None and not numeric[0] and rows[0][1][0].strip():
        key = 0, True
    proven, doubtful = decimal_evidence(cells[at] for _, cells in rows[:200] for at in used)
    commas = proven == {","} or (not proven and any("," in text for text in doubtful))
    decimal: DecimalMark = "," if commas else "."

    values = np.full((matcher.images.count, len(used)), np.nan)
    given = np.zeros(matcher.images.count, dtype=bool)
    for image, (line, cells) in matcher.rows(sheet, rows, key):
        numbers = [_number(cells[position], decimal) for position in used]
        if None in numbers:
            raise InputError(
                f"{path}, line {line}: '{cells[used[numbers.index(None)]]}' is not a number. Mend it."
            )
        if given[image] and values[image].tolist() != numbers:
            raise InputError(
                f"{path}, line {line}: is a second row for {matcher.images.name(image)}. Keep one."
            )
        values[image], given[image] = numbers, True
    if len(missing := matcher.images.readable[~given[matcher.images.readable]]):
        raise InputError(
            f"{path}: has rows for {given.sum():,} of the {matcher.images.count:,} images in {matcher.images.path}; "
            f"the first without one is {matcher.images.name(missing[0])}. Give a row for each image."
        )
    return values, [sheet.header[position].strip() for position in used] if titles else None
