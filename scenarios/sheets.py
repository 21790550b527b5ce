"""Rows of text cells from a CSV, TSV or .xlsx file, wherever in it the header stands."""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from .errors import InputError
from .files import decode, read_bytes
from .spelling import column_key

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

_DELIMITERS = (",", ";", "\t", "|")
_LINES_SEARCHED_FOR_HEADER = 50
_ZIP_MAGIC = b"PK\x03\x04"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    header_line: int
    rows: Iterator[Row]  # each as long as the header
    delimiter: str | None  # None for a workbook


def open_sheet(path: Path, expected: Collection[str]) -> Sheet:
    """Open a table whose header is the early row that holds most of the `expected` column names."""
    data = read_bytes(path)
    if data.startswith(_OLD_EXCEL_MAGIC):
        raise InputError(f"{path}: is an old or encrypted Excel file. Save it as plain .xlsx or CSV.")
    readings: list[tuple[str | None, Iterator[Row]]]
    if data.startswith(_ZIP_MAGIC):
        readings = [(None, rows) for rows in _worksheets(data, path)]
    else:
        text = decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
        readings = [(delimiter, _text_rows(text, delimiter, path)) for delimiter in _DELIMITERS]

    keys = {column_key(name) for name in expected}
    best: tuple[tuple[int, int], Sheet] | None = None
    for delimiter, rows in readings:
        start, rest = _early_rows(rows)
        for position, (line, cells) in enumerate(start):
            named = [column_key(cell) for cell in cells if cell.strip()]
            fit = (len(keys.intersection(named)), len(named))
            if named and (best is None or fit > best[0]):
                body = _body(chain(start[position + 1 :], rest), cells, path)
                best = fit, Sheet(path, cells, line, body, delimiter)
    if best is None:
        raise InputError(f"{path}: holds no table. It needs a header row, then one row per test.")
    return best[1]


def _early_rows(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows and the rest. A wrong delimiter may trip on quotes, so that error has to wait."""
    start: list[Row] = []
    try:
        for row in islice(rows, _LINES_SEARCHED_FOR_HEADER):
            start.append(row)
    except InputError as error:
        return start, _raising(error)
    return start, rows


def _raising(error: InputError) -> Iterator[Row]:
    yield from ()
    raise error


def _lines(text: str) -> Iterator[str]:
    """The lines one by one, without a second copy of a large text."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _text_rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # A quote that is never closed would silently swallow every row after it.
            if reader.line_num > line and cells[-1].endswith("\n") and text.endswith(cells[-1][-50:]):
                raise csv.Error("a quote is never closed")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotes in that row.") from None


def _worksheets(data: bytes, path: Path) -> list[Iterator[Row]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [iter(list(_worksheet_rows(sheet.values))) for sheet in workbook.worksheets]
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError):
        raise InputError(f"{path}: is not a readable .xlsx workbook. Save it as .xlsx or CSV.") from None


def _worksheet_rows(rows: Iterable[tuple[object, ...]]) -> Iterator[Row]:
    for line, values in enumerate(rows, start=1):
        yield line, ["" if value is None else str(value) for value in values]


def _body(rows: Iterable[Row], header: list[str], path: Path) -> Iterator[Row]:
    width = len(header)
    for line, cells in rows:
        if not any(map(str.strip, cells)) or cells == header:
            continue
        if cells[0].startswith("#") and not any(cells[1:]) and width > 1:
            continue
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}, line {line}: has {len(cells)} cells, but the header has {width}. "
                "Put quotes around a cell that holds the separator, such as a decimal comma."
            )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
