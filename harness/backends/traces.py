"""The traces that a user's rig returns: read into its runs, and kept, so that a report can play them without it."""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...scenarios import limits
from ...scenarios.errors import InputError
from ...scenarios.plugin import Backend, BackendSetup, Run
from ...scenarios.trace import Trace
from ...scenarios.traces.plain import read_trace
from ...scenarios.variables import Floats, Scenario
from .logs import kept_folder, kept_folders, new_folder

_FILE, _MEASURES = "trace.bin", "measures.json"
#: A quick rig can run millions of tests. So many of them keep their traces, in each process.
_MOST_PASSES, _MOST_BYTES = 300, 256 * limits.MB


def run_of(fields: Mapping[str, Any], directory: Path) -> Run:
    """From `fields_of_answer`. A trace that cannot be read spoils only a run whose formulas need it."""
    trace, notes = None, list(fields.get("unused", ()))
    if fields.get("trace") is not None:
        try:
            trace, more = read_trace(fields["trace"], directory)
        except InputError as error:
            more = [str(error)]
        notes += more
    return Run(**{**fields, "trace": trace, "unused": tuple(notes)})


class TraceKeeper(Backend):
    """A backend whose every run may have a trace."""

    keeps_traces = True

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self._traces_folder, self._passes_kept, self._bytes_kept = setup.folder, 0, 0

    def keep_trace(self, scenario: Scenario, seed: int, run: Run) -> None:
        root, violates = self._traces_folder, bool(self.space.broken(run.measures))
        is_wanted = violates or (run.error is None and self._passes_kept < _MOST_PASSES)
        if not (self.keeps_traces and root and is_wanted and self._bytes_kept < _MOST_BYTES):
            return
        self._passes_kept += not violates
        self._bytes_kept += write_trace(root, scenario, seed, run)

    @classmethod
    def kept_trace(cls, kept: Path) -> Trace | None:
        try:
            packed = zlib.decompressobj().decompress((kept / _FILE).read_bytes(), limits.GB)
            return msgspec.msgpack.decode(packed, type=Trace, dec_hook=_unpacked)
        except (OSError, zlib.error, msgspec.DecodeError, ValueError, TypeError):
            return None


def write_trace(root: Path, scenario: Scenario, seed: int, run: Run) -> int:
    """Returns the bytes that it took."""
    packed = zlib.compress(msgspec.msgpack.encode(run.trace, enc_hook=_packed), 1)
    with suppress(OSError, InputError):  # a full disk must not cost the verdict
        folder = kept_folder(root, scenario, seed)  # where this try may have left its logs
        if folder is None or (folder / _FILE).exists():
            folder = new_folder(root, scenario, seed)
        (folder / _FILE).write_bytes(packed)
        (folder / _MEASURES).write_text(_as_text(run.measures))
    return len(packed)


def folder_of_run(root: Path, scenario: Scenario, seed: int, measures: Mapping[str, float]) -> Path | None:
    """Of the last try, short of those that are known to have gone otherwise, as on a flaky rig or another one."""
    folders = kept_folders(root, scenario, seed)
    if measures and (told := [folder for folder in folders if (folder / _MEASURES).is_file()]):
        folders = [
            folder for folder in told if (folder / _MEASURES).read_bytes() == _as_text(measures).encode()
        ]
    return folders[-1] if folders else None


def _as_text(measures: Mapping[str, float]) -> str:
    return json.dumps({name: float(value) for name, value in measures.items()}, sort_keys=True)


def _packed(values: Any) -> Any:
    """Series stay exact. The outlines of a town would be most of the file, and need only centimetres."""
    if values.ndim == 2:
        return np.diff((values * 100).round().astype(np.int64), axis=0, prepend=0).ravel().tolist()
    return values.astype("<f8").tobytes() if values.ndim else values.item()


def _unpacked(_: type, packed: Any) -> Floats:
    if isinstance(packed, list):
        return np.array(packed, dtype=float).reshape(-1, 2).cumsum(axis=0) / 100
    return np.frombuffer(bytearray(packed), "<f8")
