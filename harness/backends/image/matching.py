"""Which image a row of the user's table means: by file name where there is one, else by id, else by order."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from ....scenarios.errors import InputError, suggestion
from ....scenarios.io.sheets import Row, Sheet, open_sheet
from ....scenarios.io.spelling import column_key, fold, is_blank, parse_number, unescape_formula
from ....scenarios.io.text import read_text
from .sources import Images

log = logging.getLogger(__name__)

FILE_COLUMNS = (
    "file",
    "filename",
    "file_name",
    "path",
    "filepath",
    "file_path",
    "image",
    "image_name",
    "name",
)
ID_COLUMNS = ("id", "index", "image_id", "imageid", "img_id", "sample_id", "idx")
_ROWS_SEARCHED_FOR_NAMES = 20
_AMBIGUOUS = -1


def whole(text: str) -> int | None:
    number = parse_number(text, "," if re.fullmatch(r"\s*\d+,0{1,2}\s*", text) else ".")
    return int(number) if number is not None and number.is_integer() else None


def column(sheet: Sheet, names: Collection[str]) -> int | None:
    keys = [column_key(name) for name in sheet.header]
    return next((keys.index(name) for name in names if name in keys), None)


def lines(path: Path) -> list[tuple[int, str]]:
    """The lines that say something, with their numbers."""
    numbered = ((number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), start=1))
    return [(number, line) for number, line in numbered if line and not line.startswith("#")]


def is_text(path: Path) -> bool:
    return path.suffix.lower() not in (".xlsx", ".parquet")


def headed_sheet(path: Path, wanted: Collection[str]) -> Sheet | None:
    """The table, or None where the file is a bare list, with none of the `wanted` columns."""
    if is_text(path) and not lines(path):
        return None
    sheet = open_sheet(path, (*wanted, *FILE_COLUMNS, *ID_COLUMNS))
    return None if column(sheet, wanted) is None else sheet


class Matcher:
    def __init__(self, images: Images) -> None:
        self.images = images
        self._exact = {name: image for image, name in enumerate(images.names or ())}
        paths = [PurePosixPath(fold(name)) for name in images.names or ()]
        self._whole_paths = _index([(str(path), str(path.with_suffix(""))) for path in paths])
        self._path_ends = _index([_tails(str(path)) + _tails(str(path.with_suffix(""))) for path in paths])

    def by_name(self, text: str, place: str) -> int | None:
        """None for a file that the folder does not hold. The text may give more or less of the path, but no other."""
        name = unescape_formula(text.strip()).replace("\\", "/").removeprefix("./")
        readings = [self._exact.get(name), self._whole_paths.get(fold(name)), self._path_ends.get(fold(name))]
        readings += [self._exact.get(tail, self._whole_paths.get(fold(tail))) for tail in _tails(name)[1:]]
        image = next((image for image in readings if image is not None), None)
        if image == _AMBIGUOUS:
            raise InputError(f"{place}: several images are called '{text}'. Give the path within the folder.")
        return image

    @cached_property
    def _by_number(self) -> dict[str, int]:
        """The files by the last number in their names, as 7 stands for 007.png or img_7.png."""
        runs = (re.findall(r"\d+", PurePosixPath(name).stem) for name in self.images.names or ())
        return _index([[str(int(digits)) for digits in found[-1:]] for found in runs])

    def _numbers_are_names(self, path: Path, numbers: set[int]) -> bool:
        """Settled once for a file: whether its ids are the numbers in the files' names, or places."""
        images = self.images
        if images.names is None or images.stated.ids is not None:
            return images.names is not None and images.stated.ids == "names"
        named = {
            n: image for n in numbers if (image := self._by_number.get(str(n), _AMBIGUOUS)) != _AMBIGUOUS
        }
        if 2 * len(named) <= len(numbers) or all(n == image for n, image in named.items()):
            return False
        if not all(0 <= number < images.count for number in numbers):
            return True
        if len(named) < len(numbers) == images.count:
            return False  # every place, once
        number, image = min((n, image) for n, image in named.items() if n != image)
        raise InputError(
            f"{path}: its ids can mean two things. {number} may stand for {images.name(image)}, by its name, or for "
            f"{images.name(number)}, by its place from 0. Give --ids names or --ids places."
        )

    def all(self, path: Path, cells: Sequence[tuple[int, str]], is_name: bool = False) -> list[int | None]:
        """The image of each line's id or file name; None where the folder holds no such file.

        Cells on line 0 are settings rather than rows, and must all be found.
        """
        for line, text in cells:
            if is_blank(text):
                raise InputError(f"{path}, line {line}: names no image. Fill in its id or file name.")
        numbers = [whole(text) for _, text in cells]
        as_names = is_name or self._numbers_are_names(path, {n for n in numbers if n is not None})
        found = [
            self._image(text, number, as_names, f"{path}, line {line}" if line else str(path))
            for (line, text), number in zip(cells, numbers, strict=True)
        ]
        strangers = [cell for cell, image in zip(cells, found, strict=True) if image is None]
        if strangers:
            line, text = strangers[0]
            cause = f"{path}{f', line {line}' if line else ''}: {self.images.path} holds no image '{text}'."
            if len(strangers) == len(cells) or not line:
                raise InputError(f"{cause} {suggestion(text, (self.images.names or [])[:2000])}")
            log.warning("%s Rows left out for that reason: %d.", cause, len(strangers))
        return found

    def _image(self, text: str, number: int | None, as_name: bool, place: str) -> int | None:
        if self.images.names is not None and (as_name or number is None):
            if (image := self.by_name(text, place)) is None:
                image = self._by_number.get(str(number))
            if image == _AMBIGUOUS:
                raise InputError(f"{place}: several files have the number {number}. Give their names.")
            return image
        if number is not None and 0 <= number < self.images.count:
            return number
        raise InputError(
            f"{place}: '{text}' is not an id of {self.images.path}, whose ids run from 0 to "
            f"{self.images.count - 1}. Check that both files are about the same images."
            + " If the ids are the numbers in the files' names, give --ids names."
            * bool(self.images.names)
        )

    def key_column(self, sheet: Sheet, rows: Sequence[Row]) -> tuple[int | None, bool]:
        """The column that tells the images apart, and whether it holds file names."""
        by_name, by_id = column(sheet, FILE_COLUMNS), column(sheet, ID_COLUMNS)
        columns = list(zip(*(cells for _, cells in rows[:_ROWS_SEARCHED_FOR_NAMES]), strict=True))
        numbered = by_name is not None and all(whole(cells[by_name]) is not None for _, cells in rows)
        if (
            by_name is not None
            and numbered
            and by_id is None
            and column_key(sheet.header[by_name]) == "image"
        ):
            return by_name, False
        if self.images.names is None:
            return by_name if by_id is None and numbered else by_id, False
        naming = [at for at, cells in enumerate(columns) if self._names_files(cells)]
        if by_name is None or (naming and by_name not in naming):
            by_name = naming[0] if naming else None
        return (by_id, False) if by_name is None else (by_name, True)

    def _names_files(self, cells: Sequence[str]) -> bool:
        """Whatever its title. A column of classes may repeat a file's name, but one of files does not."""
        names = {fold(cell).replace("\\", "/").rpartition("/")[2] for cell in cells}
        fitting = [name for name in names if whole(name) is None and name in self._path_ends]
        return 2 * len(set(cells)) > len(cells) and 2 * len(fitting) > len(names)

    def rows(self, sheet: Sheet, rows: list[Row], key: tuple[int | None, bool]) -> Iterator[tuple[int, Row]]:
        """Each row with its image. Without a key column there must be a row for every image, in order."""
        position, is_name = key
        if position is None:
            yield from zip(self.in_order(sheet.path, len(rows)), rows, strict=True)
            return
        cells = [(line, row[position]) for line, row in rows]
        for image, row in zip(self.all(sheet.path, cells, is_name), rows, strict=True):
            if image is not None:
                yield image, row

    def in_order(self, path: Path, rows: int) -> list[int]:
        """The image of each row, in a file that names none."""
        images, ids = self.images, list(range(self.images.count))
        if rows != images.count:
            unreadable = images.count - len(images.readable)
            raise InputError(
                f"{path}: has {rows:,} rows, but {images.path} has {images.count:,} images"
                + (f", counting {unreadable} that cannot be read" if unreadable else "")
                + ". Give one row for each image, or a CSV file with a column 'file' or 'id'."
            )
        if images.names is None or images.stated.order == "text":
            return ids
        parts = [name.split("/") for name in images.names]
        if images.stated.order == "natural":
            return sorted(ids, key=lambda image: list(map(_as_people_sort, parts[image])))
        if images.stated.order == "folders":
            return sorted(ids, key=lambda image: (parts[image][:-1], parts[image][-1]))
        # Data loaders agree on sorting class folders as text, but scripts differ on the files in them.
        other = sorted(ids, key=lambda image: [*parts[image][:-1], _as_people_sort(parts[image][-1])])
        if other != ids:
            row = next(row for row in ids if other[row] != row)
            raise InputError(
                f"{path}: names no files, and their order is open: row {row + 1:,} may be {images.name(row)} or "
                f"{images.name(other[row])}. Give --order text (whole paths as text: 10 before 2, B before a), "
                "--order folders (as text, folder by folder) or --order natural (2 before 10); "
                "or use a CSV file with a column 'file'."
            )
        if images.names != sorted(images.names, key=_as_people_sort):
            log.warning(
                "%s names no files, so its rows follow the folders as data loaders sort them: 10 before 2, and B "
                "before a. For the other way, give --order natural.",
                path,
            )
        return ids


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _index(spellings: Sequence[Sequence[str]]) -> dict[str, int]:
    """From each image's spellings to each spelling's image."""
    index: dict[str, int] = {}
    for image, texts in enumerate(spellings):
        for text in texts:
            index[text] = image if index.get(text, image) == image else _AMBIGUOUS
    return index


def _as_people_sort(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
