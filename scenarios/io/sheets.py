"""Rows of text cells from a CSV, TSV, .xlsx or Parquet file, wherever in it the header stands."""

import csv
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from .. import limits
from ..errors import InputError
from .binary_tables import Row as Row
from .binary_tables import check_extent, parquet_rows, worksheets
from .spelling import title_keys
from .text import decode, read_bytes

log = logging.getLogger(__name__)

_DELIMITERS = (",", ";", "\t", "|")
_LINES_SEARCHED_FOR_HEADER = 100
_ZIP_MAGIC, _PARQUET_MAGIC, _OLD_EXCEL_MAGIC = b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"
_LINE = re.compile(r"[^\r\n]*+(?:\r\r?\n|[\r\n])|[^\r\n]++")
_MARKDOWN_RULE = re.compile(r"\s*(:?-{3,}:?)?\s*")


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    header_line: int
    rows: Iterator[Row]  # each as long as the header
    delimiter: str | None  # None where the file is not text


def open_sheet(path: Path, expected: Collection[str]) -> Sheet:
    """Open a table whose header is the early row that holds most of the `expected` column names."""
    keys = {key for name in expected for key in title_keys(name)[:1]}
    candidates: list[tuple[tuple[int, int], Sheet]] = []
    failures = []
    for delimiter, rows in _readings(path):
        start, failure = _early_rows(rows)
        failures += [failure] if failure else []
        fits = [_fit(cells, keys) for _, cells in start]
        if fits and max(fits) > (0, 0):
            position = fits.index(max(fits))
            line, header = start[position]
            rest = chain(start[position + 1 :], _raising(failure) if failure else rows)
            candidates.append(
                (max(fits), Sheet(path, header, line, _body(rest, header, delimiter, path), delimiter))
            )
    if not candidates:
        empty = InputError(f"{path}: holds no table. It needs a header row, then one row per test.")
        raise failures[0] if failures else empty
    fit, sheet = max(candidates, key=lambda candidate: candidate[0])
    if sheet.delimiter is None and fit[0] and [other for other, _ in candidates].count(fit) > 1:
        log.warning("%s: several sheets hold such a table. Only the first of them is read.", path)
    return sheet


def _readings(path: Path) -> list[tuple[str | None, Iterator[Row]]]:
    """Each way in which the file might hold a table."""
    data = read_bytes(path)
    if data.startswith(_OLD_EXCEL_MAGIC):
        raise InputError(f"{path}: is an old or encrypted Excel file. Save it as plain .xlsx or CSV.")
    if data.startswith(_ZIP_MAGIC):
        return [(None, rows) for rows in worksheets(data, path)]
    if data.startswith(_PARQUET_MAGIC):
        return [(None, parquet_rows(data, path))]
    text = decode(data, path)
    check_extent(max(text.count("\n"), text.count("\r") // (2 if "\r\r\n" in text else 1)) - 1, 1, path)
    return [(delimiter, _text_rows(text, delimiter, path)) for delimiter in _DELIMITERS]


def _fit(cells: list[str], keys: set[str]) -> tuple[int, int]:
    """How many expected names a row holds, and how many columns it names."""
    named = [cell for cell in cells if cell.strip()]
    words = (cell for cell in set(named) if cell.strip("-.,0123456789") or cell in keys)  # for speed alone
    known = keys.intersection(key for cell in words for key in title_keys(cell))
    # pandas and R leave the title of their first column empty, and the rows below must not outdo that.
    untitled_index = len(cells) > 1 and not cells[0].strip() and bool(cells[1].strip())
    return len(known), len(named) + untitled_index


def _early_rows(rows: Iterator[Row]) -> tuple[list[Row], InputError | None]:
    """A wrong delimiter may trip on quotes, so an error has to wait."""
    start: list[Row] = []
    try:
        for row in islice(rows, _LINES_SEARCHED_FOR_HEADER):
            start.append(row)
    except InputError as error:
        return start, error
    return start, None


def _raising(error: InputError) -> Iterator[Row]:
    yield from ()
    raise error


def _text_rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    ended = False

    def lines() -> Iterator[str]:
        """One by one, without a second copy of a large text."""
        nonlocal ended
        for found in _LINE.finditer(text):
            if len(whole := found[0]) >= limits.TABLE_COLUMNS:
                check_extent(1, whole.count(delimiter) + 1, path)
            yield whole
        ended = True

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # A stray quote would silently swallow the rows after it.
            if ended:
                raise csv.Error("a quote is never closed")
            if reader.line_num > line and any(cell.count(delimiter) + 1 >= len(cells) > 2 for cell in cells):
                log.warning(
                    "%s: quotes make one row of lines %d to %d. If they are several, remove the stray quote.",
                    *(path, line, reader.line_num),
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotes in that row.") from None


def _body(rows: Iterable[Row], header: list[str], delimiter: str | None, path: Path) -> Iterator[Row]:
    width = len(header)
    last_line = min(limits.TABLE_ROWS, limits.TABLE_CELLS // width)
    for line, cells in rows:
        if line > last_line:
            check_extent(line - 1, width, path)
        if not any(map(str.strip, cells)):
            continue
        first = cells[0].lstrip("\ufeff")  # files that were joined each bring their header and their mark
        if first == header[0] and cells[1:] == header[1:]:
            continue
        if first.startswith("#") and width > 1 and (len(cells) < width or not any(cells[1:])):
            continue
        if delimiter == "|" and all(map(_MARKDOWN_RULE.fullmatch, cells)):
            continue
        if delimiter and len(cells) > width and any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}, line {line}: has {len(cells)} cells, but the header has {width}. "
                "Put quotes around a cell that holds the separator, such as a decimal comma."
            )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
