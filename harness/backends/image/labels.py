"""Class names, labels and exclusions, from the user's files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....scenarios.errors import InputError, suggestion
from ....scenarios.io.spelling import fold, is_blank, unescape_formula
from ....selectors.images.pool import UNLABELLED, Ids
from .arrays import is_array_file, read_array
from .matching import FILE_COLUMNS, ID_COLUMNS, Matcher, column, headed_sheet, lines, whole

LABEL_COLUMNS = ("label", "labels", "true_label", "true_class", "class", "truth", "target")
NO_FAULT = -1


def read_class_names(given: str | Path | Sequence[str]) -> list[str]:
    """From a file with one name a line, from text with commas, or from a list."""
    if isinstance(given, Path) or (isinstance(given, str) and "," not in given):
        names = [line for _, line in lines(Path(given).expanduser())]
    else:
        names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(names) < 2 or not all(names):
        raise InputError(f"--classes {given}: needs a name for each of two or more classes, one a line.")
    return names


class Classes:
    """A class goes by its name, or by its number from 0."""

    def __init__(self, names: Sequence[str]) -> None:
        # Where two share a name, as ImageNet's cranes do, the number tells them apart.
        folded = [fold(name) for name in names]
        self.names = [n if folded.count(fold(n)) == 1 else f"{n} ({code})" for code, n in enumerate(names)]
        self._codes = {fold(name): code for code, name in enumerate(self.names)}

    def code(self, text: str, place: str) -> int:
        if (key := fold(unescape_formula(text))) in self._codes:
            return self._codes[key]
        if is_blank(text):
            return UNLABELLED
        number = whole(text)
        if number is not None and (str(number) in self._codes or 0 <= number < len(self.names)):
            return self._codes.get(str(number), number)
        unnamed = self.names == [str(code) for code in range(len(self.names))]
        advice = "For names, give --classes." if unnamed else suggestion(text, self.names)
        raise InputError(
            f"{place}: '{text}' is not a class, nor a number from 0 to {len(self.names) - 1}. {advice}"
        )


@dataclass(frozen=True)
class Labels:
    """An entry for each image."""

    classes: Ids  # UNLABELLED where there is none
    faults: Ids | None = None  # from a column `fault`; NO_FAULT where an image is in none


def read_labels(path: str | Path, matcher: Matcher, classes: Classes) -> Labels:
    """From a table with a column `label`, or a list or array with an entry for each image."""
    path = Path(path).expanduser()
    if is_array_file(path):
        array = read_array(path, ("labels", "y", "y_test", "test_labels", "target"))
        if array.ndim == 2:
            array = array[:, 0] if array.shape[1] == 1 else array.argmax(axis=1)
        if array.ndim != 1:
            raise InputError(f"{path}: has shape {array.shape}. Give one label for each image.")
        return _in_order(path, "row", list(enumerate(map(str, array.tolist()))), matcher, classes)
    sheet = headed_sheet(path, LABEL_COLUMNS)
    if sheet is None:
        listed = lines(path)
        if (
            listed
            and (re.search(r"[,;\t]", listed[0][1]) or fold(listed[0][1]) in (*FILE_COLUMNS, *ID_COLUMNS))
            and fold(listed[0][1]) not in map(fold, classes.names)
        ):
            raise InputError(f"{path}: has no column 'label'. Add a header row such as file,label.")
        return _in_order(path, "line", listed, matcher, classes)
    label, fault = column(sheet, LABEL_COLUMNS) or 0, column(sheet, ("fault",))
    codes, faults = np.full(matcher.images.count, UNLABELLED), np.full(matcher.images.count, NO_FAULT)
    numbers: dict[int | str, int] = {}
    for image, (line, cells) in matcher.rows(sheet, list(sheet.rows), matcher.key_column(sheet)):
        code = classes.code(cells[label], f"{path}, line {line}")
        if code == UNLABELLED:
            continue
        if codes[image] not in (UNLABELLED, code):
            name = matcher.images.name(image)
            raise InputError(f"{path}, line {line}: gives {name} a second, different label. Keep one.")
        codes[image] = code
        if fault is not None and not is_blank(cells[fault]) and (number := whole(cells[fault])) != NO_FAULT:
            faults[image] = numbers.setdefault(fold(cells[fault]) if number is None else number, len(numbers))
    return Labels(codes, None if fault is None else faults)


def _in_order(
    path: Path, unit: str, cells: list[tuple[int, str]], matcher: Matcher, classes: Classes
) -> Labels:
    matcher.check_count(path, len(cells))
    return Labels(np.array([classes.code(text, f"{path}, {unit} {number}") for number, text in cells]))


def read_ids(path: str | Path, matcher: Matcher) -> Ids:
    """In the file's order, from a list of ids or file names, or a table with a column of them."""
    path = Path(path).expanduser()
    is_name = False
    if is_array_file(path):
        array = read_array(path, ("ids",))
        if array.dtype == bool:
            matcher.check_count(path, array.size)
            return np.flatnonzero(array)
        cells = list(enumerate(map(str, array.ravel().tolist()), start=1))
    elif sheet := headed_sheet(path, (*FILE_COLUMNS, *ID_COLUMNS)):
        position, is_name = matcher.key_column(sheet)
        if position is None:
            raise InputError(
                f"{path}: has no column 'id', and {matcher.images.path} has no file names. Add one."
            )
        cells = [(line, row[position]) for line, row in sheet.rows]
    else:
        cells = [
            (number, cell)
            for number, line in lines(path)
            for cell in (re.findall(r"\d+", line) if re.fullmatch(r"[\d\s,;]+", line) else [line.strip('"')])
        ]
    found = dict.fromkeys(image for image in matcher.all(path, cells, is_name) if image is not None)
    return np.array(list(found), dtype=np.int64)
