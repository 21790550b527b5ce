"""Rows of text cells from workbooks and Parquet files. Both are packed, so a small file may hide a huge table."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import InputError
from .spelling import escape_formula

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

_WORKBOOK = "is not a readable .xlsx workbook. Save it as .xlsx or CSV"
_PARQUET = "is not a readable Parquet file. Write or copy it again"
_WORKBOOK_ROWS_AT_ONCE = 100
_PARQUET_CELLS_AT_ONCE = 500_000


def check_extent(rows: int, columns: int, path: Path) -> None:
    limits.check_count(rows, limits.TABLE_ROWS, "rows", path, "Split it, or take a sample.")
    limits.check_count(columns, limits.TABLE_COLUMNS, "columns", path, "Remove those that play no part.")
    limits.check_count(rows * columns, limits.TABLE_CELLS, "cells", path, "Split it, or take a sample.")


def _check_unpacked(size: int, most: int, path: Path) -> None:
    if size > most:
        raise InputError(
            f"{path}: unpacks to more than {limits.size_text(most)}, which is the limit for a file of its size. "
            "Split it, or save it as CSV."
        )


@contextmanager
def _reading(path: Path, complaint: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like, which play no part
            yield
    except InputError:
        raise
    except Exception:  # on a damaged file, these libraries raise nearly every kind
        raise InputError(f"{path}: {complaint}.") from None


def worksheets(data: bytes, path: Path) -> list[Iterator[Row]]:
    import openpyxl

    with _reading(path, _WORKBOOK):
        # zipfile never unpacks more than a member says it holds.
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        plausible = max(limits.PACKING_RATIO * len(data), limits.ANY_RATIO_BYTES)
        _check_unpacked(unpacked, min(plausible, limits.TABLE_BYTES), path)
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        return [_worksheet_rows(sheet, path) for sheet in workbook.worksheets]


def _worksheet_rows(sheet: Any, path: Path) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too few rows, which would silently be all that is read
    rows = enumerate(sheet.values, start=1)
    while True:
        with _reading(path, _WORKBOOK):
            chunk = list(islice(rows, _WORKBOOK_ROWS_AT_ONCE))
        if not chunk:
            return
        check_extent(chunk[-1][0] - 1, max(len(values) for _, values in chunk), path)
        for line, values in chunk:
            yield line, ["" if value is None else str(value) for value in values]


def parquet_rows(data: bytes, path: Path) -> Iterator[Row]:
    """Numbered as the lines of a CSV file would be."""
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f"{path}: reading Parquet needs pyarrow. In Hairpin's folder, run: pip install '.[export]'"
        ) from None
    with _reading(path, _PARQUET):
        facts = parquet.read_metadata(io.BytesIO(data))
        check_extent(facts.num_rows, facts.num_columns, path)
        groups = map(facts.row_group, range(facts.num_row_groups))
        _check_unpacked(sum(group.total_byte_size for group in groups), limits.TABLE_BYTES, path)
        # As dictionaries, a long text that stands in every row is unpacked once.
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=list(range(facts.num_columns)))
        header = [escape_formula(name) for name in file.schema_arrow.names]
        batches = file.iter_batches(max(_PARQUET_CELLS_AT_ONCE // facts.num_columns, 1), use_threads=False)
    yield 1, header
    line = 2
    while True:
        with _reading(path, _PARQUET):
            columns = [_texts(column) for column in getattr(next(batches, None), "columns", ())]
        if not columns:
            return
        yield from enumerate(map(list, zip(*columns, strict=True)), start=line)
        line += len(columns[0])


def _texts(column: Any) -> list[str]:
    """Spelt as in our CSV files. A float keeps its shortest digits, so 0.1 stays 0.1 also from 32 bits."""
    import pyarrow as arrow

    if arrow.types.is_dictionary(column.type):
        texts = [*_texts(column.dictionary), ""]
        return [
            texts[position] for position in column.indices.cast("int64").fill_null(-1).to_numpy().tolist()
        ]
    try:
        texts = column.cast("large_string").fill_null("").to_pylist()
    except arrow.ArrowException:  # lists or pictures, in a column that is none of ours
        return ["(not text)"] * len(column)
    is_number = arrow.types.is_floating(column.type) or arrow.types.is_integer(column.type)
    return list(texts) if is_number else [escape_formula(text) for text in texts]
