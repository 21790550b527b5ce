"""Which image a row of the user's table means: by file name where there is one, else by id."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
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
ID_COLUMNS = ("id", "index", "image_id")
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


def headed_sheet(path: Path, wanted: Collection[str]) -> Sheet | None:
    """The table, or None where the file is a bare list, with none of the `wanted` columns."""
    if path.suffix.lower() not in (".xlsx", ".parquet") and not lines(path):
        return None
    sheet = open_sheet(path, (*wanted, *FILE_COLUMNS, *ID_COLUMNS))
    return None if column(sheet, wanted) is None else sheet


class Matcher:
    def __init__(self, images: Images) -> None:
        self.images = images
        self._exact = {name: image for image, name in enumerate(images.names or ())}
        spellings: dict[str, set[int]] = defaultdict(set)
        for image, name in enumerate(images.names or ()):
            path = PurePosixPath(fold(name))
            for spelling in (str(path), path.name, path.stem, str(path.with_suffix(""))):
                spellings[spelling].add(image)
        self._loose = {text: ids.pop() if len(ids) == 1 else _AMBIGUOUS for text, ids in spellings.items()}

    def _by_name(self, text: str, place: str) -> int | None:
        parts = unescape_formula(text.strip()).replace("\\", "/").split("/")
        # The table may give more of the path than the folder holds.
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            image = self._exact.get(tail, self._loose.get(fold(tail)))
            if image == _AMBIGUOUS:
                raise InputError(
                    f"{place}: several images are called '{text}'. Give the path within the folder."
                )
            if image is not None:
                return image
        return None

    def image(self, text: str, place: str, is_name: bool = False) -> int | None:
        """The image that an id or a file name means. None for a file that the folder does not hold."""
        number = None if is_name else whole(text)
        if number is not None and 0 <= number < self.images.count:
            return number
        if number is None and self.images.names is not None:
            return self._by_name(text, place)
        raise InputError(
            f"{place}: '{text}' is not an id of {self.images.path}, whose ids run from 0 to "
            f"{self.images.count - 1}. Check that both files are about the same images."
        )

    def key_column(self, sheet: Sheet) -> tuple[int | None, bool]:
        """The column that tells the images apart, and whether it holds file names."""
        by_name = None if self.images.names is None else column(sheet, FILE_COLUMNS)
        return (column(sheet, ID_COLUMNS), False) if by_name is None else (by_name, True)

    def rows(self, sheet: Sheet, rows: list[Row], key: tuple[int | None, bool]) -> Iterator[tuple[int, Row]]:
        """Each row with its image. Without a key column there must be a row for every image, in order."""
        position, is_name = key
        if position is None:
            self.check_count(sheet.path, len(rows))
            yield from enumerate(rows)
            return
        cells = [(line, row[position]) for line, row in rows]
        for image, row in zip(self.all(sheet.path, cells, is_name), rows, strict=True):
            if image is not None:
                yield image, row

    def all(self, path: Path, cells: list[tuple[int, str]], is_name: bool = False) -> list[int | None]:
        for line, text in cells:
            if is_blank(text):
                raise InputError(f"{path}, line {line}: names no image. Fill in its id or file name.")
        found = [self.image(text, f"{path}, line {line}", is_name) for line, text in cells]
        strangers = [cell for cell, image in zip(cells, found, strict=True) if image is None]
        if strangers:
            line, text = strangers[0]
            cause = f"{path}, line {line}: {self.images.path} holds no image '{text}'."
            if len(strangers) == len(cells):
                raise InputError(f"{cause} {suggestion(text, (self.images.names or [])[:2000])}")
            log.warning("%s Rows left out for that reason: %d.", cause, len(strangers))
        return found

    def check_count(self, path: Path, rows: int) -> None:
        """For a file that matches the images by order alone."""
        images = self.images
        if rows != images.count:
            unreadable = images.count - len(images.readable)
            raise InputError(
                f"{path}: has {rows:,} rows, but {images.path} has {images.count:,} images"
                + (f", counting {unreadable} that cannot be read" if unreadable else "")
                + ". Give one row for each image, or a CSV file with a column 'file' or 'id'."
            )
        if images.names and images.names != sorted(images.names, key=_as_people_sort):
            log.warning(
                "%s names no files, so its rows go to the images in the order of their names as text, where "
                "10 comes before 2, and B before a. If that is wrong, use a CSV file with a column 'file'.",
                path,
            )


def _as_people_sort(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
