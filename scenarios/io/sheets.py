"""The text cells of a CSV, TSV, .xlsx, Parquet or JSON table, wherever in the file its header stands."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as arrow
import pyarrow.compute as compute
import pyarrow.csv

from .. import limits
from ..errors import InputError
from .json_records import find_records, is_json
from .spelling import column_key, escape_formula, known_names
from .text import decode, read_bytes

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

_SEPARATORS = "\t;|,"  # where several fit, the comma is a decimal mark
_ROWS_SEARCHED_FOR_HEADER = 100
_CELLS_AT_ONCE = 100_000
_NO_TABLE = "holds no table. It needs a header row, then one row per test."
_QUOTE_IT = "Put quotes around a cell that holds the separator, such as a decimal comma"
_ZIP_MAGIC, _PARQUET_MAGIC, _OLD_EXCEL_MAGIC = b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"
_GROUPS = {"params", "state"}
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n|[\r\n])|[^\r\n]++")
_BLANK_OR_RULE = re.compile(r"\s*(:?-{3,}:?)?\s*")


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    header_line: int
    cells: arrow.Table  # a column of text for each cell of the header
    lines: np.ndarray  # where each row starts
    delimiter: str | None = None  # None where the file is no CSV
    from_json: bool = False  # then `lines` counts records, and a title may be a path such as scores.room

    @property
    def rows(self) -> Iterator[Row]:
        step = max(_CELLS_AT_ONCE // self.cells.num_columns, 1)
        for start in range(0, len(self.lines), step):
            rows = zip(*(column.to_pylist() for column in self.cells.slice(start, step).columns), strict=True)
            yield from zip(self.lines[start : start + step].tolist(), map(list, rows), strict=True)

    def where(self, keep: np.ndarray) -> "Sheet":
        kept = np.flatnonzero(keep)
        is_stretch = len(kept) and kept[-1] - kept[0] < len(kept)  # which needs no copy
        cells = self.cells.slice(kept[0], len(kept)) if is_stretch else self.cells.filter(keep)
        return replace(self, cells=cells, lines=self.lines[keep])


def open_sheet(path: Path, expected: Collection[str]) -> Sheet:
    """Open a table whose header is the early row that holds most of the `expected` column names."""
    keys = set(map(column_key, expected))
    data = read_bytes(path)
    if data.startswith(_OLD_EXCEL_MAGIC):
        raise InputError(f"{path}: is an old or encrypted Excel file. Save it as plain .xlsx or CSV.")
    if data.startswith(_ZIP_MAGIC):
        with _reading(path, "is not a readable .xlsx workbook. Save it as .xlsx or CSV"):
            return _without_fillers(_from_workbook(data, keys, path))
    if data.startswith(_PARQUET_MAGIC):
        with _reading(path, "is not a readable Parquet file. Write or copy it again"):
            return _from_parquet(data, path)
    text = decode(data, path)
    if is_json(text):
        titles, records = find_records(text, keys, path)
        cells, numbers = _as_columns(enumerate(records, start=1), len(titles))
        return Sheet(path, list(map(escape_formula, titles)), 0, cells, numbers, from_json=True)
    if not (text.isascii() and len(text) == len(data)):  # else these are the same bytes
        data = text.encode()
    del text
    return _without_fillers(_from_csv(data, keys, path))


@contextmanager
def _reading(path: Path, complaint: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like, which play no part
            yield
    except InputError:
        raise
    except Exception:  # on a damaged file, these libraries raise nearly every kind
        raise InputError(f"{path}: {complaint}.") from None


def _header_among(rows: Sequence[Row], keys: set[str], path: Path) -> Row:
    def fit(row: Row) -> tuple[int, int]:
        cells = row[1]
        # pandas and R leave the title of their first column empty, and the rows below must not outdo that.
        untitled_index = len(cells) > 1 and not cells[0].strip() and bool(cells[1].strip())
        return known_names(cells, keys), sum(bool(cell.strip()) for cell in cells) + untitled_index

    line, header = max(rows, key=fit, default=(0, []))
    if not "".join(header).strip():
        raise InputError(f"{path}: {_NO_TABLE}")
    # Optuna's header of two rows is read from the upper one, or its trials would lose their states.
    return next((row for row in rows if row[0] == line - 1 and set(row[1]) >= _GROUPS), (line, header))


def _as_columns(rows: Iterator[Row], width: int) -> tuple[arrow.Table, np.ndarray]:
    """The cells, with each row cut or filled up to that width, and the rows' lines."""
    lines: list[int] = []
    parts: list[list[arrow.Array]] = [[] for _ in range(width)]
    while chunk := list(islice(rows, max(_CELLS_AT_ONCE // width, 100))):
        lines += [line for line, _ in chunk]
        filled = ((cells + [""] * width)[:width] for _, cells in chunk)
        for part, texts in zip(parts, zip(*filled, strict=True), strict=True):
            part.append(arrow.array(texts, arrow.string()))
    columns = {str(at): arrow.chunked_array(part, arrow.string()) for at, part in enumerate(parts)}
    return arrow.table(columns), np.array(lines, dtype=int)


def _without_fillers(sheet: Sheet) -> Sheet:
    """Without empty rows, Markdown's rules, comments, and the headers of files that were joined."""
    header = sheet.header
    has_words = bool(re.search(r"[^\d\s.,eE+-]", "".join(header)))  # else it may be a row like any other
    # One column rules out nearly every row, which spares a look at the others.
    at = next((at for at, title in enumerate(header) if title.strip()), 0)
    odd = compute.match_substring_regex(sheet.cells[at], r"^[\s\pZ:-]*$|^#")
    odd = compute.or_(odd, compute.ends_with(sheet.cells[at], header[at])).to_numpy()
    fillers = [
        line
        for line, (first, *rest) in sheet.where(odd).rows
        if all(map(_BLANK_OR_RULE.fullmatch, (first, *rest)))
        or (has_words and [first.lstrip("\ufeff"), *rest] == header)
        or (first.startswith("#") and rest and not any(rest))
    ]
    sheet = sheet.where(~np.isin(sheet.lines, fillers))
    if set(header) >= _GROUPS and (lower := next(sheet.rows, None)) and not lower[1][header.index("state")]:
        joined = ["_".join(filter(None, parts)) for parts in zip(header, lower[1], strict=True)]
        return replace(sheet.where(sheet.lines > lower[0]), header=joined)
    return sheet


def _from_csv(data: bytes, keys: set[str], path: Path) -> Sheet:
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\r\n")
    breaks = data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
    start = [found[0].decode() for found in islice(_LINE.finditer(data), 2 * _ROWS_SEARCHED_FOR_HEADER)]
    widest = max((line.count(mark) + 1 for line in start for mark in _SEPARATORS), default=1)
    limits.check_table(1, widest, path)
    # The header is found at any separator first, as a title above it would mislead the search for the true one.
    alike = str.maketrans(_SEPARATORS, "," * len(_SEPARATORS))
    plain = (re.sub(r"(?<=\d),(?=\d)", ".", line) if re.search(r"\d[;\t]", line) else line for line in start)
    early = _early_rows([line.translate(alike) for line in plain], ",")
    first, _ = _header_among(early, {column_key(key.translate(alike)) for key in keys}, path)
    delimiter = _separator(start[first - 1 :])
    _, header = _header_among(_early_rows(start[first - 1 :], delimiter)[:1], keys, path)
    limits.check_table(breaks - 1, len(header), path)

    data = data[len("".join(start[: first - 1]).encode()) :]
    if padded := (b'"' in data or not data.endswith(b"\n")):
        data += b"\n\n"  # the last row is then empty, unless a quote is still open
    cells, too_long = _csv_cells(data, delimiter, len(header), path)
    lines = np.arange(len(cells)) + first
    faults = {
        row: f"has {count} cells, but the header has {len(header)}. {_QUOTE_IT}" for row, count in too_long
    }
    if padded and lines[-1] < breaks + 2:  # some cells hold line breaks
        inner = np.zeros(len(cells), dtype=int)
        for column in cells.columns:
            inner += (own := compute.count_substring_regex(column, r"\r\n?|\n").to_numpy())
            for row in np.flatnonzero(own).tolist():
                if _holds_rows(column[row].as_py(), delimiter, len(header)):
                    faults[row] = (
                        "a quote joins several rows into one. Remove it, or the line break in that cell"
                    )
        lines += np.cumsum(inner) - inner
    if padded and any(column[-1].as_py() for column in cells.columns):
        faults[len(cells) - 1] = "a quote is never closed. Check the quotes in that row"
    if faults:
        raise InputError(f"{path}, line {lines[min(faults)]}: {faults[min(faults)]}.")
    return Sheet(path, header, first, cells.slice(1), lines[1:], delimiter)


def _early_rows(lines: list[str], delimiter: str) -> list[Row]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    rows = []
    with suppress(csv.Error):  # a cell too long to be a title
        for cells in islice(reader, _ROWS_SEARCHED_FOR_HEADER):
            rows.append((line, cells))
            line = reader.line_num + 1
    return rows


def _separator(lines: list[str]) -> str:
    """Of a table that starts with its header."""
    sniffer = csv.Sniffer()
    header = "".join(lines[: 1 + lines[0].count('"') % 2])  # a title may run over two lines
    sniffer.preferred = [mark for mark in _SEPARATORS if mark in header] or [","]
    with suppress(csv.Error):
        return sniffer.sniff("".join(lines[:10])[:2000], "".join(sniffer.preferred)).delimiter
    return max(sniffer.preferred, key=header.count)  # one column, or rows of different lengths


def _csv_cells(
    data: bytes, delimiter: str, width: int, path: Path
) -> tuple[arrow.Table, list[tuple[int, int]]]:
    """Every row, empty ones too; and those that have more cells than `width`, with how many."""
    mark, names = delimiter.encode(), [str(at) for at in range(width)]
    if b" " in data and mark + b" " in data:  # pyarrow would take a quote after a space for text
        data = re.sub(rb'(?<![^%b\r\n])(?: *+("(?:[^"]++|"")*+")| ++)' % mark, rb"\1", data)
    uneven: dict[int, str] = {}
    too_long, block_size = [], limits.ROW_BYTES * math.ceil(width / 1000)

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    def split(row: int, text: str) -> Row:
        is_comment = re.fullmatch(r"#(?!\w)[^\r\n]*", text)
        cells = [""] * width if is_comment else next(csv.reader([text], delimiter=delimiter))
        if "".join(cells[width:]).strip():
            too_long.append((row, len(cells)))
        return row, cells

    with _reading(
        path, f"has a row of over {limits.size_text(block_size)}, which is the limit. Check its quotes"
    ):
        table = pyarrow.csv.read_csv(
            arrow.py_buffer(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, arrow.string())),
        )
        evened, rows = _as_columns(starmap(split, uneven.items()), width)
    if uneven:
        order = np.concatenate([np.delete(np.arange(len(table) + len(rows)), rows), rows]).argsort()
        table = arrow.concat_tables([table, evened]).take(order)
    return table, too_long


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a cell of several lines has a whole row's separators, and numbers among them as no prose has."""
    return cell.count(delimiter) >= width - 1 > 0 and bool(
        re.search(rf"[{delimiter}]-?\d|\d[{delimiter}]\S", cell)
    )


def _from_workbook(data: bytes, keys: set[str], path: Path) -> Sheet:
    import openpyxl

    # zipfile never unpacks more than a member says it holds.
    unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    limits.check_unpacked(unpacked, path, max(limits.PACKING_RATIO * len(data), limits.ANY_RATIO_BYTES))
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    found = []
    for worksheet in workbook.worksheets:
        rows = _worksheet_rows(worksheet, path)
        start = list(islice(rows, _ROWS_SEARCHED_FOR_HEADER))
        with suppress(InputError):
            line, header = _header_among(start, keys, path)
            found.append(
                (known_names(header, keys), worksheet.title, line, header, chain(start[line:], rows))
            )
    if not found:
        raise InputError(f"{path}: {_NO_TABLE}")
    known, title, line, header, body = max(found, key=lambda table: (table[0], len(table[3])))
    if known and (rivals := [table[1] for table in found if table[0] == known and table[1] != title]):
        raise InputError(
            f"{path}: the sheets '{title}' and '{rivals[0]}' both hold such a table. Join them, or keep one."
        )
    return Sheet(path, header, line, *_as_columns(body, len(header)))


def _worksheet_rows(worksheet: Any, path: Path) -> Iterator[Row]:
    worksheet.reset_dimensions()  # some programs state too few rows, which would silently be all that is read
    widest = 1
    for line, values in enumerate(worksheet.values, start=1):
        limits.check_table(line - 1, widest := max(widest, len(values)), path)
        yield line, ["" if value is None else str(value) for value in values]


def _from_parquet(data: bytes, path: Path) -> Sheet:
    """Numbered as the lines of a CSV file would be."""
    from pyarrow import parquet

    facts = parquet.read_metadata(io.BytesIO(data))
    limits.check_table(facts.num_rows, facts.num_columns, path)
    limits.check_unpacked(
        sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups)), path
    )
    # As dictionaries, a long text that stands in every row is unpacked once.
    file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=list(range(facts.num_columns)))
    table = file.read(use_threads=False).flatten()
    table.validate(full=True)
    cells = arrow.table({str(at): _texts(column.combine_chunks()) for at, column in enumerate(table.columns)})
    sheet = Sheet(path, list(map(escape_formula, table.column_names)), 1, cells, np.arange(len(table)) + 2)
    return sheet.where(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))


def _texts(column: arrow.Array) -> arrow.Array:
    """Spelt as in our CSV files. A float keeps its shortest digits, so 0.1 stays 0.1 also from 32 bits."""
    if arrow.types.is_dictionary(column.type):
        texts = arrow.concat_arrays([_texts(column.dictionary), arrow.array([""])])
        return arrow.DictionaryArray.from_arrays(
            column.indices.cast("int32").fill_null(len(texts) - 1), texts
        )
    if arrow.types.is_duration(column.type):
        column = arrow.array(column.to_pandas().astype(str))
    try:
        texts = column.cast("string").fill_null("")
    except arrow.ArrowException:  # lists or pictures, in a column that is none of ours
        return arrow.repeat("(not text)", len(column))
    if arrow.types.is_floating(column.type) or arrow.types.is_integer(column.type):
        return texts
    return arrow.array(map(escape_formula, texts.to_pylist()), arrow.string())
