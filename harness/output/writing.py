"""Tables and JSON as Hairpin writes them, and the guard that keeps `--out` from destroying a file."""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from ...scenarios.errors import InputError
from ...scenarios.io.spelling import escape_formula
from ...scenarios.io.text import cache_folder, replacing, unwritable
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


@contextmanager
def guarded_file(out: str | Path, *job: object) -> Iterator[Path]:
    """The path to write, which no other command can take meanwhile. Enter it before the work begins.

    `job` says what is written: the command, its source as a `Path`, and whatever makes it another export.
    A file is replaced only if the same job wrote it, and nobody has changed it since.
    """
    path = output_path(out, *(part for part in job if isinstance(part, Path)))
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device holds nothing
        return
    real = Path(os.path.realpath(path))
    with _locked(real.with_name(f".{real.name[-100:]}.lock"), path), _vouched(real, {"": path}, job):
        yield path


@contextmanager
def guarded_folder(out: str | Path, names: Iterable[str], *job: object) -> Iterator[Path]:
    """As `guarded_file`, for the files that the job may write in a folder. `names` are relative to it."""
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder}: is a file. Name a folder.")
    files = {name: folder / name for name in names}
    with _locked(folder / ".out.lock", folder), _vouched(Path(os.path.realpath(folder)), files, job):
        yield folder


@contextmanager
def _locked(file: Path, target: Path) -> Iterator[None]:
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"--out {target}: another Hairpin is writing there. Wait for it, or stop it."
        ) from None
    except OSError as error:
        raise unwritable(target, error) from None
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        lock.release()


@contextmanager
def _vouched(place: Path, files: Mapping[str, Path], job: tuple[object, ...]) -> Iterator[None]:
    """Each file's receipt is a hash of its job and its content. They are kept out of the user's folders."""
    maker = repr([os.path.realpath(part) if isinstance(part, Path) else part for part in job]).encode()
    cache = cache_folder()
    ledger = cache / "written" / hashlib.sha256(os.fsencode(place)).hexdigest()

    def present() -> Iterator[tuple[str, str]]:
        for name, path in files.items():
            try:
                if path.is_file() and path.stat().st_size:
                    with path.open("rb") as file:
                        yield name, hashlib.file_digest(file, lambda: hashlib.sha256(maker)).hexdigest()
            except OSError as error:
                raise unwritable(path, error) from None

    try:
        receipts = json.loads(ledger.read_bytes())
    except (OSError, ValueError):
        receipts = {}
    for name, receipt in present():
        if receipts.get(name) != receipt:
            raise InputError(
                f"--out: would overwrite {files[name]}, which is not what this same command last wrote there. "
                "Name another place, or remove the file."
            )
    try:
        yield
    finally:
        with suppress(InputError), replacing(ledger) as draft:  # without a receipt, the file is merely kept
            draft.write_text(json.dumps(receipts | dict(present())))
