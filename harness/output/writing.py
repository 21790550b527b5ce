"""Tables and JSON as Hairpin writes them."""

import json
import math
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...scenarios.errors import InputError
from ...scenarios.io.spelling import escape_formula
from ...scenarios.io.text import replacing
from ..store.store import FILE_NAME

REPORT_NAME = "report.html"
_CELLS_PER_CHUNK = 500_000
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')


def plain_json(value: Any) -> Any:
    """Strict JSON has no NaN and no infinity: they become null and the largest float."""
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, Mapping):
        return {str(key): plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


def json_text(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain_json(value), indent=indent, allow_nan=False)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Floats keep every digit. Text that a spreadsheet would run as a formula is escaped; numbers never are."""
    step = max(_CELLS_PER_CHUNK // max(frame.shape[1], 1), 1)
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(_text_cell(str(name)) for name in frame.columns) + "\n")
        columns = [column.array for _, column in frame.items()]
        for start in range(0, len(frame), step):
            rows = zip(*(_cells(column[start : start + step]) for column in columns), strict=True)
            file.writelines((",".join(row) or '""') + "\n" for row in rows)


def _cells(column: Any) -> list[str]:
    values = np.where(column.isna(), "", np.asarray(column.astype(object))).tolist()
    if pd.api.types.is_numeric_dtype(column.dtype):
        return list(map(str, values))
    return [_text_cell(value) if isinstance(value, str) else str(value) for value in values]


@lru_cache(maxsize=4096)
def _text_cell(text: str) -> str:
    """The csv module would leave a carriage return bare, and the separators of other countries."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def output_path(out: str | Path, *inputs: Path) -> Path:
    """Refuses a path at which writing would destroy results or the command's own input."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise InputError(f"--out {path}: is a folder. Name a file.")
    if path.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(
            f"--out {path}: Hairpin writes no workbooks. Name a .csv file, which spreadsheets open."
        )
    is_report = path.name == REPORT_NAME and (path.parent / FILE_NAME).exists()
    if (
        is_report
        or path.name.startswith(FILE_NAME)
        or (path.exists() and any(i.exists() and path.samefile(i) for i in inputs))
    ):
        raise InputError(f"--out {path}: would overwrite results. Name another file.")
    return path
