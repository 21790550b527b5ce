"""Tables and JSON as Hairpin writes them."""

import csv
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..scenarios.errors import InputError
from ..scenarios.files import replacing
from ..scenarios.spelling import escape_formula
from .sessions.store import FILE_NAME

REPORT_NAME = "report.html"
_ROWS_PER_CHUNK = 20_000


def plain_json(value: Any) -> Any:
    """Strict JSON has no NaN and no infinity: they become null and the largest float."""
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
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([escape_formula(str(name)) for name in frame.columns])
        for start in range(0, len(frame), _ROWS_PER_CHUNK):
            chunk = frame.iloc[start : start + _ROWS_PER_CHUNK]
            writer.writerows(zip(*(_cells(column) for _, column in chunk.items()), strict=True))


def _cells(column: pd.Series) -> list[Any]:
    values = column.astype(object).where(column.notna(), None).tolist()
    if pd.api.types.is_numeric_dtype(column):
        return values
    return [escape_formula(value) if isinstance(value, str) else value for value in values]


def output_path(out: str | Path, *inputs: Path) -> Path:
    """Refuses a path at which writing would destroy results or the command's own input."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise InputError(f"--out {path}: is a folder. Name a file.")
    is_report = path.name == REPORT_NAME and (path.parent / FILE_NAME).exists()
    if (
        is_report
        or path.name.startswith(FILE_NAME)
        or (path.exists() and any(i.exists() and path.samefile(i) for i in inputs))
    ):
        raise InputError(f"--out {path}: would overwrite results. Name another file.")
    return path
