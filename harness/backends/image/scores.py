"""A row of numbers for each image, from the user's file: probabilities, logits or features."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.io.sheets import Row, Sheet, open_sheet
from ....scenarios.io.spelling import (
    DecimalMark,
    column_key,
    decimal_evidence,
    fold,
    is_blank,
    parse_number,
    unescape_formula,
)
from ....scenarios.variables import Floats
from .arrays import is_array_file, read_array
from .labels import LABEL_COLUMNS, bare_name
from .matching import FILE_COLUMNS, ID_COLUMNS, Matcher, column, whole
from .meaning import ROUNDING, as_probabilities, is_ranked, is_whole, settle, top_k_error

log = logging.getLogger(__name__)

_PREDICTIONS = (
    "predicted",
    "prediction",
    "pred",
    "predicted_class",
    "predicted_label",
    "pred_class",
    "pred_label",
)
_NOT_SCORES = {*FILE_COLUMNS, *ID_COLUMNS, *LABEL_COLUMNS, *_PREDICTIONS, "", "unnamed:_0", "confidence"}
_RANK = re.compile(r"top_?\d|rank_?\d|^(label|class|pred|prediction|index|idx)_?\d+$")
_TOP_SCORE = re.compile(r"top_?1|^max|^conf$")
_MEASUREMENT = re.compile(
    r"(^|_)(latency|time|timestamp|duration|elapsed|seconds|ms|width|height|loss|entropy|margin|uncertainty|epoch"
    r"|fold|weight)($|_)|^(score|max|conf)$"
)
_FEWEST_TO_JUDGE = 4
_ROWS_JUDGED = 2000
_MOST_COLUMNS_SEARCHED = 5


class Scores(NamedTuple):
    values: np.ndarray  # a row for each readable image
    columns: list[str] | None = None
    #: The different texts in each of the table's other columns, less the one that names the images.
    others: Mapping[str, set[str]] = MappingProxyType({})


def read_probabilities(
    path: Path, matcher: Matcher, names: list[str] | None
) -> tuple[Floats, list[str] | None]:
    """In the order of the classes' `names`; and the names that the file's header gives."""
    table = read_scores(path, matcher, ("probabilities", "logits", "probs"))
    scores, titles = np.asarray(table.values, dtype=float), table.columns
    called_logits = all("logit" in fold(title) for title in titles or [path.stem])
    used = _columns_by_name(titles, names) if titles and names else None
    if used is None:
        _refuse_top_classes(path, table)
        sample = scores[:: -(-len(scores) // _ROWS_JUDGED)]
        used = _class_columns(path, sample, titles, len(names) if names else None)
        if titles and names:
            used = _in_model_order(path, used, titles, names)
    if used != list(range(scores.shape[1])):
        scores, titles = scores[:, used], titles and [titles[at] for at in used]
    meaning = matcher.images.stated.outputs or settle(scores, str(path), called_logits=called_logits)
    probabilities = as_probabilities(scores, meaning, str(path))
    if scores.shape[1] > 1:
        return probabilities, titles
    is_of_first = titles and names and bare_name(titles[0]) == bare_name(names[0])
    return probabilities[:, ::-1] if is_of_first else probabilities, None


def _columns_by_name(titles: list[str], names: list[str]) -> list[int] | None:
    if titles == [str(place) for place in range(len(titles))] and len(titles) == len(names):
        return None  # as pandas titles columns that have no names
    for spelt in (fold, bare_name):
        places = {spelt(title): at for at, title in enumerate(titles)}
        found = [places.get(spelt(name), -1) for name in names]
        if -1 not in found and len(set(found)) == len(names) and len(places) == len(titles):
            return found
    return None


def _in_model_order(path: Path, used: list[int], titles: list[str], names: list[str]) -> list[int]:
    """For columns whose titles are not the classes' names: by their numbers, or else as they stand."""
    bare, wanted = [bare_name(titles[at]) for at in used], list(map(bare_name, names))
    if all(title.isdecimal() for title in bare):
        return [at for _, at in sorted(zip(map(int, bare), used, strict=True))]
    if len(bare) == len(wanted) and any(t != n and t in wanted for t, n in zip(bare, wanted, strict=True)):
        lacking = next((name for name in names if bare_name(name) not in bare), names[0])
        raise InputError(
            f"{path}: has no column '{lacking}', and its others are not in the order of --classes. Spell them alike."
        )
    return used


def _refuse_top_classes(path: Path, table: Scores) -> None:
    """The score of whichever class came first is not the score of one class."""
    if table.columns is None:
        return
    fractional = [at for at in range(len(table.columns)) if not is_whole(table.values[:, at])]
    scores, keys = table.values[:, fractional], list(map(column_key, table.columns))
    naming = [key for at, key in enumerate(keys) if at not in fractional] + list(table.others)
    if len(fractional) == 1:
        classes = [
            t
            for key, t in table.others.items()
            if key in (*LABEL_COLUMNS, *_PREDICTIONS) or _RANK.search(key)
        ]
        never_in_doubt = scores.min() >= 0.5 and any(len(texts) > 1 for texts in classes)
        is_top = never_in_doubt or any(len(texts) > 2 for texts in classes)
        is_top |= any(map(_RANK.search, naming)) or bool(_TOP_SCORE.search(keys[fractional[0]]))
    else:
        by_rank = sum(bool(re.search(r"top_?\d|rank", key)) for key in keys) > 1
        is_top = (
            bool(fractional)
            and is_ranked(scores)
            and (by_rank or len(list(filter(_RANK.search, naming))) > 1)
        )
    if is_top:
        raise top_k_error(str(path))


def _class_columns(path: Path, scores: Floats, titles: list[str] | None, count: int | None) -> list[int]:
    """All, unless some hold something else, such as a latency. `count` is the number of classes, if it is known."""
    every = list(range(scores.shape[1]))
    if len(every) == 1 or (len(every) == count and not titles) or len(scores) < _FEWEST_TO_JUDGE:
        return every
    summing = _summing_columns(scores)
    if summing and titles:
        if rest := [titles[at] for at in every if at not in summing]:
            log.warning(
                "%s: %s is taken for no class, since the other columns sum up without it.",
                path,
                ", ".join(rest),
            )
        return summing
    odd = [at for at in every if at not in summing] if summing else _odd_columns(scores, titles)
    if not odd:
        return every
    if titles is None:
        raise InputError(
            f"{path}: column {odd[0] + 1} is unlike the others, and may be no class. Remove it; "
            f"or if it is one, name all {len(every)} classes with --classes."
        )
    raise InputError(
        f"{path}: the column '{titles[odd[0]]}' is unlike the others, and may be no class. "
        "Name the columns that are classes with --classes."
    )


def _summing_columns(scores: Floats) -> list[int] | None:
    """The columns that are probabilities, percentages or log-probabilities, where some are."""
    count, best, least = scores.shape[1], None, ROUNDING
    edge = range(min(count, _MOST_COLUMNS_SEARCHED))
    for shares in (scores, scores / 100, np.exp(np.minimum(scores, 1))):
        possible = np.flatnonzero((shares.min(axis=0) >= 0) & (shares.max(axis=0) <= 1 + ROUNDING))
        # A further share, such as an entropy, stands before or after the classes. The longest run goes first.
        for before, after in sorted(product(edge, edge), key=sum):
            run = possible[before : max(len(possible) - after, 0)]
            if len(run) < 2 or abs(shares[0, run].sum() - 1) > least:
                continue
            if (error := np.abs(shares[:, run].sum(axis=1) - 1).max()) <= least:
                # Another run has to fit much better, or a rare class would be dropped.
                best, least = run.tolist(), error / 4 if error > 1e-4 else -1
    return best


def _odd_columns(scores: Floats, titles: list[str] | None) -> list[int]:
    """Among logits, which have no sum to go by."""
    lows, highs = scores.min(axis=0), scores.max(axis=0)
    whole_numbers = (scores == scores.round()).all(axis=0)
    odd = whole_numbers & ((lows < highs) | (titles is not None)) & np.isfinite(lows) & ~whole_numbers.all()
    if titles is not None:
        keys = list(map(column_key, titles))
        patterned = np.array([bare_name(key) != key or key.isdecimal() for key in keys])
        odd |= ~patterned & (patterned.sum() > 1)
        odd |= ~patterned & np.array([bool(_MEASUREMENT.search(key)) for key in keys])
        # One that always wins by far, or one that is never negative among columns that often are.
        if len(keys) > 2:
            odd |= ~patterned & (lows > np.sort(highs)[-2])
            odd |= ~patterned & (lows >= 0) & (np.sort((scores < 0).sum(axis=0))[1] >= _FEWEST_TO_JUDGE)
    return np.flatnonzero(odd).tolist()


def read_scores(path: Path, matcher: Matcher, names: tuple[str, ...]) -> Scores:
    """`names` are those that the array may have in a .npz file."""
    images = matcher.images
    if is_array_file(path):
        values = read_array(path, names)
        if values.ndim == 0 or values.dtype.kind not in "buif" or not values.size:
            raise InputError(f"{path}: holds no table of numbers. Give a row of {names[0]} for each image.")
        rows = np.argsort(matcher.in_order(path, len(values)))[images.readable]
        as_it_stands = np.array_equal(rows, np.arange(len(values)))
        table = Scores(values.reshape(len(values), -1)[slice(None) if as_it_stands else rows])
    else:
        table = _from_table(path, matcher)
    values = table.values
    # Minus infinity is the logit of a class that is ruled out.
    lowest = values.max(axis=1) if "logits" in names else values.min(axis=1)
    broken = np.flatnonzero(~np.isfinite(values.max(axis=1)) | ~np.isfinite(lowest))
    if len(broken):
        raise InputError(
            f"{path}: the row of {images.name(images.readable[broken[0]])} holds NaN, infinity or an empty cell "
            f"(rows that do: {len(broken):,}). Work out the {names[0]} again."
        )
    return table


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
        if all(whole(cells[0]) == place for place, (_, cells) in enumerate(rows)) and len(rows) == images:
            return sheet, rows  # it only counts the rows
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


def _from_table(path: Path, matcher: Matcher) -> Scores:
    sheet, rows = _opened(path, matcher.images.count)
    if not rows:
        raise InputError(f"{path}: has a header but no rows. Give a row for each image.")
    numeric = [any(_is_number(cells[at]) for _, cells in rows[:50]) for at in range(len(rows[0][1]))]
    titles = [column_key(title) for title in sheet.header]
    key = matcher.key_column(sheet, rows)
    if key[0] is None and matcher.images.names is not None and not titles and not numeric[0]:
        key = 0, True

    def is_score(at: int) -> bool:
        if not titles or titles[at] not in _NOT_SCORES:
            return True
        # A class may be called target, and a probability prediction.
        return titles[at] != "confidence" and any(_is_number(c[at]) and whole(c[at]) is None for _, c in rows)

    used = [at for at in range(len(numeric)) if numeric[at] and at != key[0] and is_score(at)]
    if not used:
        if "confidence" in titles:
            raise top_k_error(str(path))
        raise InputError(f"{path}: has no column of numbers. Give one for each class.")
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
    others = {t: {c[at] for _, c in rows} for at, t in enumerate(titles) if at not in used and at != key[0]}
    columns = [unescape_formula(sheet.header[position]).strip() for position in used] if titles else None
    return Scores(values[matcher.images.readable], columns, others)
