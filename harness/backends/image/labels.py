"""Class names, labels and exclusions, from the user's files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError, suggestion, unknown_name
from ....scenarios.io.sheets import Row, Sheet, open_sheet
from ....scenarios.io.spelling import column_key, fold, is_blank, unescape_formula
from ....selectors.images.pool import UNLABELLED, Ids
from .arrays import is_array_file, read_array
from .matching import FILE_COLUMNS, ID_COLUMNS, Matcher, column, headed_sheet, is_text, lines, whole
from .sources import Images
from .stated import LabelKind

LABEL_COLUMNS = (
    *("label", "labels", "true_label", "true_class", "class", "truth", "target", "ground_truth", "y_true"),
    *("label_id", "labelid", "class_id", "classid", "class_name", "classname", "category", "category_id"),
)
NO_FAULT = -1
_SCORE_PREFIX = re.compile(
    r"(?:p|probs?|proba|probability|scores?|logits?|class|pred|output)(?:[_.:(\[]+|(?=\d))"
)
_FEWEST_TO_SHOW_AN_ORDER = 3


def read_class_names(given: str | Path | Sequence[str]) -> list[str]:
    """From a file with one name a line, from text with commas, or from a list."""
    if isinstance(given, Path) or (isinstance(given, str) and "," not in given):
        names = [line for _, line in lines(Path(given).expanduser())]
    else:
        names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(names) < 2 or not all(names):
        raise InputError(f"--classes {given}: needs a name for each of two or more classes, one a line.")
    return names


def bare_name(title: str) -> str:
    """The class that a title such as prob_cat, p(cat) or logit07 is about."""
    key = column_key(title)
    if prefix := _SCORE_PREFIX.match(key):
        key = key[prefix.end() :].rstrip(")]") or key
    return str(int(key)) if key.isdecimal() and len(key) < 20 else key


class Classes:
    """A class goes by its name, or by its number from 0. `given` is whether the user listed them."""

    def __init__(self, names: Sequence[str], given: bool = False) -> None:
        # Where two share a name, as ImageNet's cranes do, the number tells them apart.
        counts = Counter(map(fold, names))
        self.names = [n if counts[fold(n)] == 1 else f"{n} ({code})" for code, n in enumerate(names)]
        self.given, self.unnamed = given, self.names == [str(code) for code in range(len(names))]
        bare = {bare_name(name): code for code, name in enumerate(self.names)}
        self._codes = bare if len(bare) == len(names) else {}
        self._codes |= {fold(name): code for code, name in enumerate(self.names)}

    def by_name(self, text: str) -> int | None:
        plain = unescape_formula(text)
        spellings = fold(plain), column_key(plain), str(numeral(plain))
        return next((self._codes[key] for key in spellings if key in self._codes), None)

    def code(self, text: str, place: str, kind: LabelKind | None = None) -> int:
        """`kind` says what a whole number is. Without it, that is a name where a class has it."""
        number, named = whole(text), self.by_name(text)
        is_numeral = numeral(text) is not None
        if named is not None and not (is_numeral and kind == "numbers"):
            return named
        if is_blank(text):
            return UNLABELLED
        if number is not None and 0 <= number < len(self.names) and not (is_numeral and kind == "names"):
            return number
        advice = suggestion(text, self.names)
        if self.unnamed:
            advice = "For names, or numbers from 1, list them with --classes."
        nor = "" if kind == "names" else f", nor a number from 0 to {len(self.names) - 1}"
        raise InputError(f"{place}: '{text}' is not a class{nor}. {advice}")


def numeral(text: str) -> int | None:
    """As `whole`, but not for yes and no, which may be the names of classes."""
    return whole(text) if any(map(str.isdigit, text)) else None


@dataclass(frozen=True)
class Labels:
    """An entry for each image."""

    classes: Ids  # UNLABELLED where there is none
    faults: Ids | None = None  # from a column `fault`; NO_FAULT where an image is in none
    #: Whether they are numbers that were taken for places in the model's output, on nobody's word.
    presumed: bool = False


class _Cell(NamedTuple):
    image: int
    place: str
    text: str


def label_titles(titled: str | None) -> tuple[str, ...]:
    return (column_key(titled), *LABEL_COLUMNS) if titled else LABEL_COLUMNS


def read_labels(path: str | Path, matcher: Matcher, classes: Classes) -> Labels:
    """From a table with a column of labels, or a list or array with an entry for each image."""
    path, titled = Path(path).expanduser(), matcher.images.stated.label_column
    if is_array_file(path):
        unit, listed = "row", list(enumerate(_array_labels(path)))
    elif sheet := headed_sheet(path, label_titles(titled)):
        return _table_labels(sheet, matcher, classes)
    else:
        unit, listed = "line", lines(path) if is_text(path) else []
        first = listed[0][1] if listed else ""
        is_header = re.search(r"[,;\t]", first) or fold(first) in (*FILE_COLUMNS, *ID_COLUMNS)
        if not is_text(path) or (is_header and classes.by_name(first) is None):
            titles = ", ".join(open_sheet(path, (*FILE_COLUMNS, *ID_COLUMNS)).header[:20])
            raise InputError(
                f"{path}: has no column '{titled or 'label'}', only {titles}. Name the one with the classes by "
                "--label-column, or add a header row such as file,label."
            )
    images = matcher.in_order(path, len(listed))
    cells = [_Cell(i, f"{path}, {unit} {n}", text) for i, (n, text) in zip(images, listed, strict=True)]
    return _labels(cells, matcher.images, classes)


def _array_labels(path: Path) -> list[str]:
    array = read_array(path, ("labels", "y", "y_test", "test_labels", "target"))
    if array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "buif":
        marks = (array == array.max(axis=1, keepdims=True)) & (array > 0)
        if (several := np.flatnonzero((marks.sum(axis=1) > 1) | (array.max(axis=1) > 1))).size:
            raise InputError(
                f"{path}, row {several[0]}: does not mark one class. Give one label for each image."
            )
        return [str(row.argmax()) if row.any() else "" for row in marks]
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise InputError(f"{path}: has shape {array.shape}. Give one label for each image.")
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in array.ravel().tolist()]


def label_columns(sheet: Sheet, rows: Sequence[Row], titled: str | None) -> list[int]:
    """The one that the user names; else all that are called as labels are, less the empty ones."""
    if titled and (position := column(sheet, [column_key(titled)])) is not None:
        return [position]
    found = [at for title in LABEL_COLUMNS if (at := column(sheet, [title])) is not None]
    if titled and column(sheet, ["predicted"]) is None:
        raise unknown_name("column", titled, sheet.header, f"{sheet.path}, for --label-column")
    return [at for at in found if not all(is_blank(cells[at]) for _, cells in rows)] or found[:1]


def _table_labels(sheet: Sheet, matcher: Matcher, classes: Classes) -> Labels:
    rows, images = list(sheet.rows), matcher.images
    matched = list(matcher.rows(sheet, rows, matcher.key_column(sheet, rows)))
    # Beside our own column of predictions, people spell the classes as that does.
    like_predictions = None not in (column(sheet, ["predicted"]), column(sheet, ["confidence", "fault"]))

    def read(at: int) -> Labels:
        cells = [_Cell(image, f"{sheet.path}, line {line}", row[at]) for image, (line, row) in matched]
        return _labels(cells, images, classes, like_predictions)

    first, *others = label_columns(sheet, rows, images.stated.label_column)
    readings, failures = {}, []
    for at in (first, *others):
        try:
            readings[at] = read(at)
        except InputError as failure:
            failures.append(failure)
    if first not in readings:
        if readings:
            failures[0].add_note(f"For the other column, give --label-column {sheet.header[min(readings)]}")
        raise failures[0]
    labels = readings[first]
    for at, other in readings.items():
        if (other.classes != labels.classes).any():
            raise InputError(
                f"{sheet.path}: its columns {sheet.header[first]} and {sheet.header[at]} give different classes. "
                "Name the one with the true classes by --label-column."
            )
    if (fault := column(sheet, ["fault"])) is None:
        return labels
    faults = np.full(images.count, NO_FAULT)
    numbers: dict[int | str, int] = {}
    for image, (_, cells) in matched:
        number = whole(text := cells[fault])
        if labels.classes[image] != UNLABELLED and not is_blank(text) and number != NO_FAULT:
            faults[image] = numbers.setdefault(fold(text) if number is None else number, len(numbers))
    return replace(labels, faults=faults)


def _labels(cells: list[_Cell], images: Images, classes: Classes, prefer_names: bool = False) -> Labels:
    texts = {cell.text: cell for cell in reversed(cells)}  # each with its first cell
    numbers = {text: number for text in texts if (number := numeral(text)) is not None}
    kind = images.stated.labels_are or _kind(numbers, cells, images, classes, prefer_names)
    codes = {c.text: classes.code(c.text, c.place, kind) for c in cells if texts[c.text] is c}
    labels = np.full(images.count, UNLABELLED)
    for image, place, text in cells:
        if codes[text] != UNLABELLED:
            if labels[image] not in (UNLABELLED, codes[text]):
                raise InputError(f"{place}: gives {images.name(image)} a second, different label. Keep one.")
            labels[image] = codes[text]
    open_to_doubt = kind == "numbers" or (classes.unnamed and not classes.given)
    return Labels(labels, presumed=bool(numbers) and open_to_doubt and images.stated.labels_are is None)


def _kind(
    numbers: dict[str, int], cells: list[_Cell], images: Images, classes: Classes, prefer_names: bool
) -> LabelKind:
    """Settled once for a file: whether its whole numbers are the names of classes, or their places."""
    named = {text: classes.by_name(text) for text in numbers}
    in_range = all(0 <= number < len(classes.names) for number in numbers.values())
    if (
        classes.unnamed
        or all(code is None for code in named.values())
        or (None in named.values() and in_range)
    ):
        return "names" if classes.unnamed and classes.given else "numbers"
    if not in_range or prefer_names or named == numbers:
        return "names"
    # Images that lie in a folder for each class show which reading is meant.
    folders = [(c.text, classes.by_name(PurePosixPath(images.name(c.image)).parent.name)) for c in cells]
    readings: dict[LabelKind, Mapping[str, int | None]] = {"names": named, "numbers": numbers}
    for kind, codes in readings.items():
        if all(codes[text] == folder for text, folder in folders if text in numbers):
            return kind
    cell = next(cell for cell in cells if named.get(cell.text) != numbers.get(cell.text))
    raise InputError(
        f"{cell.place}: the label {cell.text} is both the name of a class and the number of the class "
        f"'{classes.names[numbers[cell.text]]}'. Give --labels-are names or --labels-are numbers."
    )


def check_class_order(path: object, labels: Labels, predicted: Ids, count: int) -> None:
    """Refuses labels that the predictions follow in another usual order of the `count` classes."""
    known = (labels.classes != UNLABELLED) & (predicted != UNLABELLED)
    if not labels.presumed or not known.any():
        return
    truth, predicted = labels.classes[known], predicted[known]
    as_text = np.array(sorted(range(count), key=str))
    orders = {"sorted as text, as the folders of a data set are": (as_text, 0.3)}
    if truth.min() > 0:
        orders["counted from 1"] = np.arange(1, count + 1), 0.7
    for how, (order, least_share) in orders.items():
        moved = order[truth] != truth
        fits, plain = moved & (order[predicted] == truth), moved & (predicted == truth)
        enough = max(_FEWEST_TO_SHOW_AN_ORDER, 3 * plain.sum(), least_share * moved.sum())
        if fits.sum() >= enough and len(set(truth[fits])) > 1:
            listed = ",".join(map(str, order[:30])) + ",…" * (count > 30)
            raise InputError(
                f"{path}: its labels can be read in two ways. As places in the model's output, "
                f"{(predicted == truth).sum():,} of {len(truth):,} agree with the model; as names of classes that are "
                f"{how}, {(order[predicted] == truth).sum():,} do. Give --classes {listed} for the second, "
                "or --labels-are numbers for the first."
            )


def read_ids(path: str | Path, matcher: Matcher) -> Ids:
    """In the file's order, from a list of ids or file names, or a table with a column of them."""
    path = Path(path).expanduser()
    is_name = False
    if is_array_file(path):
        array = read_array(path, ("ids",))
        if array.dtype == bool:
            return np.array(matcher.in_order(path, array.size))[array.ravel()]
        cells = list(enumerate(map(str, array.ravel().tolist()), start=1))
    elif sheet := headed_sheet(path, (*FILE_COLUMNS, *ID_COLUMNS)):
        position, is_name = matcher.key_column(sheet, rows := list(sheet.rows))
        if position is None:
            raise InputError(
                f"{path}: has no column 'id', and {matcher.images.path} has no file names. Add one."
            )
        cells = [(line, row[position]) for line, row in rows]
    else:
        cells = [
            (number, cell)
            for number, line in lines(path)
            for cell in (re.findall(r"\d+", line) if re.fullmatch(r"[\d\s,;]+", line) else [line.strip('"')])
        ]
    found = dict.fromkeys(image for image in matcher.all(path, cells, is_name) if image is not None)
    return np.array(list(found), dtype=np.int64)
