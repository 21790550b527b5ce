"""`export`: the counted tests of an output folder, in a format that other tools read."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ...scenarios.errors import unknown_name
from ...scenarios.files import replacing
from ...scenarios.space_file import space_to_dict
from ..report.record import Record, load_record
from ..writing import json_text, output_path, write_csv
from .setup import PathLike

_ROWS_PER_CHUNK = 20_000


def export(folder: PathLike, out: PathLike, *, format: str | None = None) -> pd.DataFrame:
    """Write one entry per test, and return them. Without a `format`, the file's ending decides."""
    ending = Path(out).suffix.removeprefix(".").lower()
    name = format.lower() if format else ending if ending in _WRITERS else "csv"
    if name not in _WRITERS:
        raise unknown_name("format", name, _WRITERS, "--format")
    record = load_record(folder)
    _WRITERS[name](record, output_path(out, record.source))
    return record.tests


def _write_json(record: Record, path: Path) -> None:
    plan = record.plan
    opening = {
        "space": space_to_dict(record.space),
        "backend": plan and plan.rig.backend.use,
        "label": plan and plan.label,
    }
    names = set(record.space.names)
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(json_text(opening).removesuffix("}") + ', "tests": [')
        separator = "\n"
        for start in range(0, len(record.tests), _ROWS_PER_CHUNK):
            rows, details = (
                part.iloc[start : start + _ROWS_PER_CHUNK] for part in (record.tests, record.details)
            )
            for row, detail in zip(rows.to_dict("records"), details.to_dict("records"), strict=True):
                test = {
                    key: row.pop(key) for key in ("test", "generator", "repetition", "status", "duration_s")
                }
                test["scenario"] = {name: value for name, value in row.items() if name in names}
                test["measures"] = {
                    name: value for name, value in row.items() if name not in names and pd.notna(value)
                }
                file.write(separator + json_text(test | {"seed": detail["seed"], "error": detail["error"]}))
                separator = ",\n"
        file.write("\n]}\n")


_WRITERS: dict[str, Callable[[Record, Path], None]] = {
    "csv": lambda record, path: write_csv(record.tests, path),
    "json": _write_json,
}
